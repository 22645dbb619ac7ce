import keras
import pytest
from keras import layers

from keras_stn import Aligner, WithAligner

from support.smooth_images import make_smooth_images


def test_nested_outputs_are_exported_under_their_paths():
    views = keras.Input((20, 24, 3))
    pooled = layers.GlobalAveragePooling2D()(views)
    network = keras.Model(views, {"color": pooled, "pair": [pooled, layers.Dense(1)(pooled)]})
    outputs = WithAligner((20, 24, 3), Aligner([]), network).compute_serving_outputs(
        make_smooth_images()
    )
    names = {name for name in outputs if name.startswith("outputs")}
    assert names == {"outputs_color", "outputs_pair_0", "outputs_pair_1"}


def test_with_aligner_rejects_an_aligner_of_another_type():
    with pytest.raises(TypeError, match="aligner is a Identity, expected an Aligner"):
        WithAligner((20, 24, 3), layers.Identity(), layers.Identity())


def test_with_aligner_rejects_a_model_that_is_not_a_layer():
    with pytest.raises(TypeError, match="model is a function, expected a Keras layer"):
        WithAligner((20, 24, 3), Aligner([]), lambda views: views)
