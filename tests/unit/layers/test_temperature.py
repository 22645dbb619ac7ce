import numpy as np
from numpy.testing import assert_allclose

from keras_stn.layers.temperature import Temperature


def test_temperature_scales_scores_before_softmax():
    layer = Temperature()
    layer.factor.assign(2)
    assert_allclose(layer(np.log([[1.0, 3.0]])), [[0.1, 0.9]], rtol=1e-6)


def test_temperature_preserves_shape():
    assert Temperature().compute_output_shape((None, 5)) == (None, 5)
