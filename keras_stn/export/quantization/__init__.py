"""Quantizes the convolutions and dense layers of a converted TFLite model, and nothing else.

The converter's own quantization modes would also round the sampling grid and the transforms. Here
a layer computes in int8 only if it is a hidden layer, which its fused ReLU identifies: no geometry
op has one, and neither has a head that outputs a pose or a score.
"""

from keras_stn.export.quantization.calibration import ActivationRanges, measure_activation_ranges
from keras_stn.export.quantization.quantizer import quantize_to_float16, quantize_to_int8

__all__ = [
    "ActivationRanges",
    "measure_activation_ranges",
    "quantize_to_float16",
    "quantize_to_int8",
]
