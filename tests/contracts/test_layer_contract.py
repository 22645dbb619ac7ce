"""The Keras behavior that every public layer must have. This module uses public names only."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_stn
from keras_stn.geometry import ThinPlateSpline

from support.factories import randomize_weights
from support.smooth_images import make_smooth_images
from support.subprocesses import run_python

IMAGES = make_smooth_images().astype("float32")
CLASS_VIEWS = np.stack([IMAGES, IMAGES[::-1]], axis=1)


class LayerCase(NamedTuple):
    """One configuration of a layer.

    Attributes:
        build_layer: Returns a new layer.
        inputs: An array, or a list of arrays.
        accepts_any_image_size: Whether the images' height and width may be unknown.
        follows_dtype_policy: Whether the output has the policy's compute dtype. Geometry and scores
            are float32 under every policy.
        weight_noise: The standard deviation of the noise that is added to the initial weights.
    """

    build_layer: Callable[[], keras.Layer]
    inputs: np.ndarray | list[np.ndarray]
    accepts_any_image_size: bool = True
    follows_dtype_policy: bool = False
    weight_noise: float = 0.05


def sample_params(param_count):
    return np.random.default_rng(param_count).normal(0, 0.1, (3, param_count)).astype("float32")


def build_localizer():
    return keras_stn.build_network("block3-4/2 GAP")


def build_search():
    layers = [keras.layers.AveragePooling2D(4), keras.layers.Flatten(), keras.layers.Dense(2)]
    return keras_stn.LatentTransformSearch(
        keras.Sequential(layers), "rotation", starts=2, steps=1, mirror=True
    )


def build_support_mask():
    mask = keras_stn.SupportMask(threshold=0.5, grow=1)
    mask.adapt(IMAGES[:2])
    return mask


CASES = {
    "warp": LayerCase(
        lambda: keras_stn.Warp(ThinPlateSpline((2, 3)), (5, 7), "wrap"),
        [IMAGES, sample_params(12)],
        follows_dtype_policy=True,
    ),
    "perspective_warp": LayerCase(
        lambda: keras_stn.PerspectiveWarp(fill_value=9, antialias=2),
        [IMAGES, sample_params(8)],
        follows_dtype_policy=True,
    ),
    "pstn": LayerCase(lambda: keras_stn.PSTN(build_localizer(), "affine"), IMAGES / 255),
    "pstn_with_params": LayerCase(
        lambda: keras_stn.PSTN(build_localizer(), view_size=6), [IMAGES / 255, sample_params(8)]
    ),
    "dense_fusion": LayerCase(
        lambda: keras_stn.DenseFusion(3, dropout=0.1), [sample_params(4), 2 * sample_params(4)]
    ),
    "bottleneck_fusion": LayerCase(
        lambda: keras_stn.DenseFusion(None), [sample_params(4), 2 * sample_params(4)]
    ),
    "aligner": LayerCase(
        lambda: keras_stn.Aligner([build_localizer()], fusion={"residual": True}, repeats=2),
        IMAGES,
        follows_dtype_policy=True,
    ),
    "class_stn": LayerCase(lambda: keras_stn.ClassSTN(build_localizer(), 2, "affine"), IMAGES),
    "search": LayerCase(build_search, IMAGES, accepts_any_image_size=False),
    "support_mask": LayerCase(build_support_mask, CLASS_VIEWS, accepts_any_image_size=False),
    "corner_cascade": LayerCase(
        lambda: keras_stn.CornerCascade(["page"]), IMAGES, weight_noise=0.01
    ),
}
parametrize_cases = pytest.mark.parametrize("case_name", CASES)


def build_functional_model(case):
    """Wraps a new layer in a model with an unknown batch size and, if allowed, image size."""

    def make_input(array):
        has_unknown_size = array.ndim == 4 and case.accepts_any_image_size
        return keras.Input((None, None, 3) if has_unknown_size else array.shape[1:])

    inputs = keras.tree.map_structure(make_input, case.inputs)
    return keras.Model(inputs, case.build_layer()(inputs))


def assert_outputs_close(actual, expected, atol):
    keras.tree.map_structure(lambda *arrays: assert_allclose(*arrays, atol=atol), actual, expected)


def assert_outputs_match_specs(outputs, specs):
    def assert_output_matches_spec(output, spec):
        assert output.dtype.name == spec.dtype
        assert output.shape.is_compatible_with(spec.shape)

    keras.tree.map_structure(assert_output_matches_spec, outputs, specs)


@pytest.fixture(scope="module")
def models():
    """Each case's functional model, with random weights."""
    keras.utils.set_random_seed(0)
    return {
        name: randomize_weights(build_functional_model(case), case.weight_noise)
        for name, case in CASES.items()
    }


@pytest.fixture(scope="module")
def eager_outputs(models):
    return {name: models[name](case.inputs) for name, case in CASES.items()}


def test_cases_cover_every_public_layer(models):
    public_objects = [getattr(keras_stn, name) for name in keras_stn.__all__]
    public_layer_classes = {
        item
        for item in public_objects
        if isinstance(item, type)
        and issubclass(item, keras.Layer)
        and not issubclass(item, keras.Model)
    }
    assert {type(model.layers[-1]) for model in models.values()} == public_layer_classes


@parametrize_cases
def test_symbolic_outputs_match_real_outputs(case_name, models, eager_outputs):
    assert_outputs_match_specs(eager_outputs[case_name], models[case_name].output)


@parametrize_cases
def test_compute_output_spec_is_exact_for_static_shapes(case_name, models, eager_outputs):
    input_specs = keras.tree.map_structure(
        lambda array: keras.KerasTensor(array.shape), CASES[case_name].inputs
    )
    output_specs = models[case_name].layers[-1].compute_output_spec(input_specs)
    assert all(None not in spec.shape for spec in keras.tree.flatten(output_specs))
    assert_outputs_match_specs(eager_outputs[case_name], output_specs)


@parametrize_cases
def test_layer_runs_in_graph_with_unknown_shapes(case_name, models, eager_outputs):
    model = models[case_name]
    specs = keras.tree.map_structure(lambda tensor: tf.TensorSpec(tensor.shape), model.input)
    graph = tf.function(lambda inputs: model(inputs), input_signature=[specs], autograph=False)
    assert_outputs_close(graph(CASES[case_name].inputs), eager_outputs[case_name], atol=2e-3)


@parametrize_cases
def test_config_round_trip(case_name, models, eager_outputs):
    model = models[case_name]
    clone = keras.Model.from_config(model.get_config())
    clone.set_weights(model.get_weights())
    assert_outputs_close(clone(CASES[case_name].inputs), eager_outputs[case_name], atol=2e-3)


LOAD_PROGRAM = """
import pathlib, pickle, keras, numpy as np, keras_stn
for path in pathlib.Path().glob("*.keras"):
    inputs = pickle.loads(path.with_suffix(".pickle").read_bytes())
    outputs = keras.saving.load_model(path)(inputs)
    np.savez(path.with_suffix(".npz"), *keras.tree.flatten(outputs))
"""


@pytest.fixture(scope="module")
def reloaded_outputs(models, tmp_path_factory):
    """The flattened outputs of each model, after one new process loads all `.keras` files."""
    directory = tmp_path_factory.mktemp("layers")
    for name, model in models.items():
        model.save(directory / f"{name}.keras")
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(CASES[name].inputs))
    run_python("-c", LOAD_PROGRAM, cwd=directory)
    return {name: list(np.load(directory / f"{name}.npz").values()) for name in models}


@parametrize_cases
def test_keras_file_round_trip(case_name, reloaded_outputs, eager_outputs):
    expected = keras.tree.flatten(eager_outputs[case_name])
    assert_outputs_close(reloaded_outputs[case_name], expected, atol=1e-4)


@pytest.mark.parametrize("compute_dtype", ["float16", "bfloat16"])
@parametrize_cases
def test_mixed_precision_matches_float32(case_name, compute_dtype, models, eager_outputs, policy):
    case = CASES[case_name]
    policy(f"mixed_{compute_dtype}")
    model = build_functional_model(case)
    model.set_weights(models[case_name].get_weights())
    outputs = model(case.inputs)
    assert_outputs_match_specs(outputs, model.output)

    def assert_output_close(actual, expected):
        expected_dtype = compute_dtype if case.follows_dtype_policy else expected.dtype.name
        assert actual.dtype.name == expected_dtype
        expected = np.float32(expected)
        assert_allclose(np.float32(actual), expected, atol=0.02 * np.abs(expected).max())

    keras.tree.map_structure(assert_output_close, outputs, eager_outputs[case_name])
