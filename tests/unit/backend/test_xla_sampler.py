"""When the XLA kernels run, and that they match the portable sampler."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import PerspectiveWarp, backend
from keras_stn.backend.portable import xla_sampler as portable_sampler
from keras_stn.backend.tensorflow import xla_sampler as tensorflow_sampler
from keras_stn.geometry import (
    FAMILIES,
    ThinPlateSpline,
    TransformFamily,
    interpolation,
    sample,
    warp,
)

from support.graphs import (
    assert_structures_close,
    compute_weighted_gradients,
    run_with_xla_sampler,
    trace_graph,
    uses_xla,
)
from support.markers import mark_slow
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images()
PARAMS = np.full((3, 8), 0.1)


@pytest.fixture
def run_portable(monkeypatch):
    """A function that calls another with the portable sampler."""

    def run(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(backend, "run_sampler", portable_sampler.run_sampler)
            return function(*arguments)

    return run


@pytest.fixture
def sampler_traces(monkeypatch):
    """For each execution of the sampler's Python code, whether it was being traced."""
    traces, pad_images = [], interpolation.pad_images

    def record_trace(*arguments):
        traces.append(tf.inside_function())
        return pad_images(*arguments)

    monkeypatch.setattr(interpolation, "pad_images", record_trace)
    return traces


# The matrix families share one kernel structure, and differ only in `to_matrix`.
QUICK_FAMILIES = ("similarity", "thin_plate_spline")


@pytest.mark.parametrize(
    "family", [name if name in QUICK_FAMILIES else mark_slow(name) for name in FAMILIES]
)
def test_warp_gradients_match_portable_twin(family, run_portable):
    images = tf.constant(IMAGES / 255, "float32")
    params = tf.random.normal((3, FAMILIES[family]().num_params), stddev=0.1)
    weights = tf.random.normal((3, 5, 6, 3))
    warp_images = functools.partial(warp, family=family, output_size=(5, 6))

    def compute_gradients(*inputs):
        return compute_weighted_gradients(warp_images, inputs, weights)

    graph = trace_graph(compute_gradients, images, params)
    assert uses_xla(graph)
    expected = run_portable(compute_gradients, images, params)
    assert_structures_close(graph(images, params), expected, atol=2e-4)


def test_sample_with_many_channels_matches_portable_twin(run_portable):
    inputs = tf.random.uniform((2, 4, 5, 9)), tf.random.normal((2, 3, 2, 2))
    weights = tf.random.normal((2, 3, 2, 9))

    def compute_results(*inputs):
        return [sample(*inputs), *compute_weighted_gradients(sample, inputs, weights)]

    actual = run_with_xla_sampler(compute_results, *inputs)
    assert_structures_close(actual, run_portable(compute_results, *inputs), atol=1e-5)


def test_second_derivatives_match_portable_twin(run_portable):
    def compute_penalty_gradients(images, params):
        def compute_penalty(*inputs):
            gradients = compute_weighted_gradients(warp, inputs, weights=images)
            return sum(tf.reduce_sum(gradient**2) for gradient in gradients)

        return compute_weighted_gradients(compute_penalty, [images, params], weights=1.0)

    inputs = tf.random.uniform((2, 5, 6, 2)), tf.random.normal((2, 8), stddev=0.1)
    actual_gradients = trace_graph(compute_penalty_gradients, *inputs)(*inputs)
    expected_gradients = run_portable(compute_penalty_gradients, *inputs)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_kernels_are_consistent_on_pixel_boundaries():
    random = np.random.default_rng(0)
    images = random.random((400, 28, 28, 1), "float32")
    params = random.normal(0, 1e-7, (400, 8)).astype("float32")
    assert_allclose(run_with_xla_sampler(warp, images, params), images, atol=1e-4)


@pytest.mark.parametrize("sampler", [tensorflow_sampler, portable_sampler])
def test_compile_with_xla_preserves_values(sampler):
    assert_allclose(sampler.compile_with_xla(tf.square)(tf.constant([3.0])), [9])


@pytest.mark.parametrize(
    ("sampler", "expected"), [(tensorflow_sampler, True), (portable_sampler, False)]
)
def test_should_compile_inside_enable_xla_sampler(sampler, expected):
    def should_compile(images):
        with sampler.enable_xla_sampler():
            return sampler.should_compile(images)

    assert bool(backend.trace_function(should_compile)(IMAGES)) == expected


@pytest.mark.parametrize(
    ("image_side", "has_tape", "expected"),
    [(8, True, True), (None, True, False), (8, False, False)],
)
def test_graph_uses_xla_only_for_static_size_under_tape(image_side, has_tape, expected):
    def compute_gradients(*inputs):
        return compute_weighted_gradients(warp, inputs, weights=1.0)

    specs = tf.TensorSpec((None, image_side, image_side, 1)), tf.TensorSpec((None, 8))
    assert uses_xla(trace_graph(compute_gradients if has_tape else warp, *specs)) == expected


def test_eager_calls_with_changing_shapes_are_not_compiled(sampler_traces):
    for width in range(30, 55):
        warp(make_smooth_images(width=width), PARAMS)
    assert sampler_traces == [False] * 25


def test_eager_calls_with_repeated_shape_are_compiled(sampler_traces):
    images = make_smooth_images(width=29)
    first, *_, last = (warp(images, PARAMS, fill_value=7) for _ in range(25))
    assert any(sampler_traces)
    assert_allclose(last, first, atol=2e-3)


def test_eager_kernel_does_not_enter_later_graph():
    images = make_smooth_images(width=29)
    warp_images = functools.partial(warp, fill_value=7)
    for _ in range(25):
        warp_images(images, PARAMS)
    assert not uses_xla(trace_graph(warp_images, images, PARAMS))


def assert_kernel_matches_eager_warp(family, params):
    actual = run_with_xla_sampler(lambda *inputs: warp(*inputs, family), IMAGES, params)
    assert_allclose(actual, warp(IMAGES, params, family), rtol=1e-5, atol=0.01)


def test_splines_with_different_grids_share_no_kernel():
    params = np.linspace(0, 0.3, 36).reshape(3, 12)
    for grid in (2, 3), (3, 2):
        assert_kernel_matches_eager_warp(ThinPlateSpline(grid), params)


def test_custom_family_with_mutable_state_is_not_cached():
    class Shift(TransformFamily):
        num_params = 1

        def map_points(self, params, points, aspect=1.0):
            return points + params[:, None] + self.offset

    family = Shift()
    for offset in 0.0, 0.5:
        family.offset = offset
        assert_kernel_matches_eager_warp(family, np.zeros((3, 1)))


@pytest.fixture(scope="module")
def model_after_predict():
    inputs = [keras.Input(IMAGES.shape[1:]), keras.Input((8,))]
    model = keras.Model(inputs, PerspectiveWarp()(inputs))
    model.predict_on_batch([IMAGES, PARAMS])
    return model


def test_keras_predict_uses_xla(model_after_predict):
    actual = model_after_predict.predict_on_batch([IMAGES, PARAMS])
    assert_allclose(actual, warp(IMAGES, PARAMS), atol=2e-3)
    (graph,) = model_after_predict.predict_function._list_all_concrete_functions()
    assert uses_xla(graph)


def test_keras_export_after_predict_has_no_xla(model_after_predict, tmp_path):
    model_after_predict.export(tmp_path, verbose=False)
    assert b"Xla" not in (tmp_path / "saved_model.pb").read_bytes()


def test_keras_export_after_training_has_no_xla(tmp_path):
    images, params = keras.Input(IMAGES.shape[1:]), keras.Input((8,))
    outputs = PerspectiveWarp()([images, keras.layers.Dense(8)(params)])
    model = keras.Model([images, params], outputs)
    model.compile("sgd", "mse")
    model.train_on_batch([IMAGES, PARAMS], IMAGES.astype("float32"))
    model.export(tmp_path, verbose=False)
    assert b"Xla" not in (tmp_path / "saved_model.pb").read_bytes()
