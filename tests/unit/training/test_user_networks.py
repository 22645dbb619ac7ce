"""A user's Keras model as the localizer and the classifier of a recipe."""

import keras
import pytest
from keras import layers
from numpy.testing import assert_array_equal

from keras_stn import RECIPES
from keras_stn.training.registry import create_task

from support.smooth_images import make_smooth_images


@pytest.mark.parametrize("is_file", [False, True])
def test_recipe_builds_its_model_from_a_copy_of_the_network(is_file, tmp_path):
    network = keras.Sequential(
        [keras.Input((12, 12, 3)), layers.Rescaling(0.01), layers.Conv2D(2, 3)]
    )
    network.save(tmp_path / "my net.keras")
    source = str(tmp_path / "my net.keras") if is_file else network
    recipe = RECIPES["destnet"].override(
        {"network.classifier": source, "network.localiser": source}
    )
    images = make_smooth_images(4, 32, 32).astype("float32")
    splits = create_task(recipe).load_splits((images, [0, 0, 1, 1]))
    model = create_task(splits.recipe).build_model()
    assert model.aligner.normalize.mode is None
    assert model.aligner.glimpse_size == (12, 12)
    assert_array_equal(model.classifier.weights[0], network.weights[0])
    assert not any(weight is network.weights[0] for weight in model.weights)
