"""The interface to the Muon optimizer for convolutions."""

from keras_stn.backend.selection import is_tensorflow_backend

if is_tensorflow_backend():
    from keras_stn.backend.tensorflow.muon import ConvolutionMuon
else:
    from keras_stn.backend.portable.muon import ConvolutionMuon  # type: ignore[assignment]

__all__ = ["ConvolutionMuon"]
