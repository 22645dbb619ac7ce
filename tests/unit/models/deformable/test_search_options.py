import inspect

import keras
import pytest

from keras_stn import DeformableClassifier, LatentTransformSearch, build_network
from keras_stn.models.deformable.search_options import SEARCH_OPTIONS

from support.deformable_models import INPUT_SHAPE, build_template_model

NON_DEFAULT_OPTIONS = {
    "starts": 3,
    "mirror": True,
    "steps": 1,
    "refine": "probe",
    "step_size": 0.5,
    "decay": 0.25,
    "penalty": 2.0,
    "keep": ((2, 2),),
    "output_size": (6, 8),
    "normalization": "unit",
    "round_view": False,
    "fill_mode": "constant",
    "fill_value": 7.0,
    "chunk_size": 9,
}


def get_search_settings(search):
    config = search.get_config()
    return {name: config[name] for name in NON_DEFAULT_OPTIONS}


def test_search_options_are_the_layer_parameters():
    parameters = inspect.signature(LatentTransformSearch.__init__).parameters
    assert set(parameters) - {"self", "classifier", "kwargs"} == SEARCH_OPTIONS


def test_model_passes_every_option_to_the_search():
    assert {*NON_DEFAULT_OPTIONS, "family", "proposer"} == SEARCH_OPTIONS
    model = DeformableClassifier(INPUT_SHAPE, 3, "GAP", **NON_DEFAULT_OPTIONS)
    assert get_search_settings(model.search) == NON_DEFAULT_OPTIONS


def test_model_defaults_differ_from_the_layer_only_in_the_views():
    layer_settings = get_search_settings(LatentTransformSearch(keras.layers.Flatten()))
    expected = {**layer_settings, "normalization": "standardize", "round_view": True}
    assert get_search_settings(DeformableClassifier(INPUT_SHAPE, 3, "GAP").search) == expected


@pytest.mark.parametrize(
    ("input_shape", "options"),
    [((24, 20, 1), {}), ((None, None, 1), {}), (INPUT_SHAPE, {"starts": 1})],
)
def test_round_view_is_off_unless_square_images_are_rotated(input_shape, options):
    assert DeformableClassifier(input_shape, 3, "GAP", **options).search.round_view is False


@pytest.mark.parametrize(("options", "expected"), [({}, 32), ({"output_size": None}, 40)])
def test_default_classifier_limits_the_view_size(options, expected):
    model = DeformableClassifier((40, 40, 1), 3, **options)
    assert model.search.view_shape == (expected, expected, 1)


def test_constructor_rejects_an_unknown_option():
    with pytest.raises(ValueError, match=r"no option stars, expected any of .*starts"):
        build_template_model(stars=8)


def test_with_search_rejects_an_unknown_option():
    with pytest.raises(ValueError, match="no option name"):
        build_template_model().with_search(name="other")


def test_constructor_rejects_options_beside_a_search_layer():
    search = LatentTransformSearch(build_network("GAP", 3))
    with pytest.raises(ValueError, match="pass steps, normalization to that layer"):
        DeformableClassifier(INPUT_SHAPE, classifier=search, steps=1, normalization=None)
