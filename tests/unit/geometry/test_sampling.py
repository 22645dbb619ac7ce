import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy.ndimage import map_coordinates

from keras_stn.geometry import FAMILIES, Perspective, sample, warp

from support import numpy_reference
from support.graphs import (
    assert_structures_close,
    compute_weighted_gradients,
    parametrize_sampler_paths,
    run_eagerly,
    run_with_xla_sampler,
)
from support.markers import mark_slow
from support.smooth_images import make_smooth_images

SCIPY_MODES = {
    "constant": "grid-constant",
    "nearest": "nearest",
    "reflect": "reflect",
    "wrap": "grid-wrap",
}
parametrize_fill_modes = pytest.mark.parametrize("fill_mode", SCIPY_MODES)


@parametrize_fill_modes
@given(
    height=st.integers(1, 7),
    width=st.integers(1, 7),
    channel_count=st.integers(1, 5),
    max_coordinate=st.sampled_from([1, 2, 25]),
)
def test_sample_matches_reference(fill_mode, height, width, channel_count, max_coordinate):
    random = np.random.default_rng(height * width)
    images = random.random((2, height, width, channel_count), "float32")
    points = random.uniform(-max_coordinate, max_coordinate, (2, 3, 4, 2)).astype("float32")
    expected = [
        numpy_reference.sample_bilinear(image, image_points, fill_mode, 0.3)
        for image, image_points in zip(images, points, strict=True)
    ]
    assert_allclose(sample(images, points, fill_mode, 0.3), expected, atol=5e-5)


@parametrize_fill_modes
def test_sample_matches_scipy(fill_mode):
    random = np.random.default_rng(0)
    image, points = random.random((5, 7)), random.uniform(-4, 4, (1, 9, 9, 2))
    pixels = (points[0, ..., ::-1] + 1) * [2.5, 3.5] - 0.5
    expected = map_coordinates(image, pixels.T, order=1, mode=SCIPY_MODES[fill_mode], cval=2).T
    actual = sample(image[None, ..., None], points, fill_mode, fill_value=2)
    assert_allclose(actual[0, ..., 0], expected, rtol=0, atol=1e-5)


def test_sample_blends_with_fill_value_on_image_edge():
    edge_points = np.array([[[[1.0, 0.0], [-1.0, -1.0]]]])
    values = sample(np.full((1, 4, 4, 1), 8.0), edge_points, fill_value=2.0)
    assert_allclose(values.numpy().ravel(), [5.0, 3.5])


@parametrize_sampler_paths
@parametrize_fill_modes
def test_warp_of_non_square_images_matches_reference(run, fill_mode):
    random = np.random.default_rng(0)
    images = random.random((3, 6, 11, 2), "float32")
    params = random.normal(0, 0.3, (3, 8)).astype("float32")
    warp_images = functools.partial(warp, output_size=(9, 4), fill_mode=fill_mode, fill_value=0.5)
    expected = [
        numpy_reference.warp_perspective(image, image_params, (9, 4), fill_mode, 0.5)
        for image, image_params in zip(images, params, strict=True)
    ]
    assert_allclose(run(warp_images, images, params), expected, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_warp_with_zero_params_is_identity(family):
    images = np.random.default_rng(0).integers(0, 256, (2, 7, 13, 3), "uint8")
    params = np.zeros((2, FAMILIES[family]().num_params))
    assert_allclose(warp(images, params, family), images, atol=2e-3)


def test_warp_undoes_pillow_rotation_of_wide_image():
    upright = make_smooth_images(1, 40, 80, 1)[0, ..., 0]
    rotated = np.asarray(Image.fromarray(upright).rotate(30, Image.Resampling.BILINEAR))
    restored = warp(rotated[None, ..., None], [[np.radians(30)]], "rotation")[0, ..., 0]
    assert_allclose(restored[12:28, 28:52], upright[12:28, 28:52], atol=6)


@pytest.mark.parametrize("family_name", ["similarity", "thin_plate_spline"])
def test_warp_applies_extent_then_transform_then_frame(family_name):
    random = np.random.default_rng(0)
    family, images = FAMILIES[family_name](), random.random((1, 6, 9, 2))
    params = random.normal(0, 0.2, (1, family.num_params))
    frame = Perspective().to_matrix(random.normal(0, 0.2, (1, 8))).numpy()
    grid = 1.5 * numpy_reference.make_grid(4, 5).reshape(1, -1, 2)
    points = numpy_reference.project_points(frame[0], family.map_points(params, grid, 0.5))
    expected = numpy_reference.sample_bilinear(images[0], points.reshape(1, 4, 5, 2))
    actual = warp(images, params, family, (4, 5), frame=frame, aspect=0.5, extent=1.5)
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("image_shape", [(None, None, None, 1), mark_slow((2, 6, 8, 1))])
def test_warp_runs_under_autograph(image_shape):
    def compute_gradients(images, params):
        with tf.GradientTape() as tape:
            tape.watch(params)
            warped = warp(images, params, "translation", output_size=(3, 4), antialias=True)
        return warped, tape.gradient(warped, params)

    specs = [tf.TensorSpec(image_shape), tf.TensorSpec((None, 2))]
    inputs = tf.random.uniform((2, 6, 8, 1)), tf.fill((2, 2), 0.1)
    actual = tf.function(compute_gradients, input_signature=specs, autograph=True)(*inputs)
    assert_structures_close(actual, compute_gradients(*inputs), atol=1e-5)


@pytest.mark.parametrize("antialias", [True, 5])
def test_antialiased_warp_averages_covered_pixels(antialias):
    images = np.random.default_rng(0).random((2, 10, 15, 2))
    downscaled = warp(images, np.zeros((2, 8)), output_size=(2, 3), antialias=antialias)
    assert_allclose(downscaled, images.reshape(2, 2, 5, 3, 5, 2).mean(axis=(2, 4)), atol=1e-5)


@parametrize_sampler_paths
@parametrize_fill_modes
def test_degenerate_transform_gives_finite_pixels_for_only_its_sample(run, fill_mode):
    folded, collapsed = [2, 0, -2, 0, 0, 0, 0, 0], -numpy_reference.SQUARE.ravel()
    extreme_params = [np.full(8, value) for value in (np.nan, np.inf, -np.inf, 1e30, -3e9)]
    params = np.float32([np.full(8, 0.1), folded, collapsed, *extreme_params])
    images = make_smooth_images(len(params))
    warp_images = functools.partial(warp, fill_mode=fill_mode)
    warped = run(warp_images, images, params).numpy()
    assert np.all((warped >= 0) & (warped <= 255.01))
    assert_allclose(warped[:1], warp_images(images[:1], params[:1]), atol=1e-2)


@pytest.mark.parametrize(
    ("run", "fill_mode"),
    [
        *((run_eagerly, fill_mode) for fill_mode in SCIPY_MODES),
        (run_with_xla_sampler, "reflect"),
        *(
            pytest.param(run_with_xla_sampler, fill_mode, marks=pytest.mark.slow)
            for fill_mode in ("constant", "nearest", "wrap")
        ),
    ],
)
def test_warp_gradients_match_finite_differences(run, fill_mode):
    random = np.random.default_rng(3)
    images, weights = random.random((2, 4, 5, 2)), random.normal(size=(2, 3, 4, 2))
    params = random.normal(0, 0.3, (2, 8))

    def compute_reference_loss(images, params):
        warped = [
            numpy_reference.warp_perspective(image, image_params, (3, 4), fill_mode)
            for image, image_params in zip(images, params, strict=True)
        ]
        return np.sum(warped * weights)

    def compute_gradients(*inputs):
        warp_images = functools.partial(warp, output_size=(3, 4), fill_mode=fill_mode)
        return compute_weighted_gradients(warp_images, inputs, weights)

    inputs = tf.constant(images, "float32"), tf.constant(params, "float32")
    image_gradient, params_gradient = run(compute_gradients, *inputs)
    expected_image_gradient = numpy_reference.compute_finite_differences(
        lambda images: compute_reference_loss(images, params), images
    )
    expected_params_gradient = numpy_reference.compute_finite_differences(
        lambda params: compute_reference_loss(images, params), params
    )
    assert_allclose(image_gradient, expected_image_gradient, rtol=0, atol=1e-4)
    assert_allclose(params_gradient, expected_params_gradient, rtol=0, atol=1e-3)


@parametrize_sampler_paths
@pytest.mark.parametrize("shift", [0.0, 0.25], ids=["identity", "one_pixel"])
def test_warp_gradient_does_not_vanish_at_integer_shift(run, shift):
    ramp = tf.tile(tf.range(8.0)[None, None, :, None], (1, 8, 1, 1))
    center_mask = tf.scatter_nd([[0, 3, 3, 0]], [1.0], (1, 8, 8, 1))

    def compute_gradients(*inputs):
        translate = functools.partial(warp, family="translation")
        return compute_weighted_gradients(translate, inputs, center_mask)

    _, params_gradient = run(compute_gradients, ramp, tf.constant([[shift, 0]]))
    assert_allclose(params_gradient, [[4.0, 0.0]], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"images": np.zeros((4, 4, 3))},
            r"images has shape \(4, 4, 3\), expected \(batch, height",
        ),
        ({"images": np.zeros((2, 0, 4, 3))}, "at least one pixel"),
        ({"params": np.zeros((2, 6))}, r"params has shape \(2, 6\), expected \(batch, 8\)"),
        ({"params": np.zeros((3, 8))}, "params has a batch of 3"),
        ({"fill_mode": "mirror"}, "fill_mode is 'mirror', expected one of constant"),
        ({"family": "fisheye"}, "family is 'fisheye'"),
        ({"output_size": (4, 0)}, r"output_size is \(4, 0\)"),
        ({"output_size": (4.5, 4)}, "output_size"),
        ({"antialias": -2}, "antialias is -2"),
    ],
)
def test_warp_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        warp(**{"images": np.zeros((2, 4, 4, 3)), "params": np.zeros((2, 8)), **arguments})


@pytest.mark.parametrize(
    ("images", "dtype_name"),
    [(np.zeros((2, 4, 4, 3), "complex64"), "complex64"), (tf.fill((2, 4, 4, 3), "a"), "string")],
)
def test_warp_rejects_invalid_dtype(images, dtype_name):
    with pytest.raises(TypeError, match=f"images has dtype {dtype_name}"):
        warp(images, np.zeros((2, 8)))
