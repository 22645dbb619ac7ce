"""Signatures, and arguments whose shape or rank is unknown in a graph."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import addons

from support.graphs import trace_graph
from support.markers import mark_slow
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(2, 15, 20).astype("float32")
TRANSFORM = np.float32([0.93, 0.41, -30.3, -0.37, 1.21, 8.1, 0.011, 0.003])
POINTS = np.float32([[[2, 2], [3, 17], [12, 4], [9, 11]], [[1, 5], [4, 14], [13, 9], [7, 7]]])


# The signatures of tensorflow-addons 0.23. A slow integration test compares with that package.
FILL_OPTIONS = "interpolation='nearest', fill_mode='constant'"
ADDONS_SIGNATURES = {
    "angles_to_projective_transforms": "angles, image_height, image_width, name=None",
    "compose_transforms": "transforms, name=None",
    "dense_image_warp": "image, flow, name=None",
    "interpolate_bilinear": "grid, query_points, indexing='ij', name=None",
    "interpolate_spline": (
        "train_points, train_values, query_points, order, regularization_weight=0.0, "
        "name='interpolate_spline'"
    ),
    "resampler": "data, warp, name=None",
    "rotate": f"images, angles, {FILL_OPTIONS}, name=None, fill_value=0.0",
    "shear_x": "image, level, replace",
    "shear_y": "image, level, replace",
    "sparse_image_warp": (
        "image, source_control_point_locations, dest_control_point_locations, "
        "interpolation_order=2, regularization_weight=0.0, num_boundary_points=0, "
        "name='sparse_image_warp'"
    ),
    "transform": (
        f"images, transforms, {FILL_OPTIONS}, output_shape=None, name=None, fill_value=0.0"
    ),
    "translate": f"images, translations, {FILL_OPTIONS}, name=None, fill_value=0.0",
    "translate_xy": "image, translate_to, replace",
    "translations_to_projective_transforms": "translations, name=None",
}
UNKNOWN_SHAPE_CALLS = {
    "transform": (
        lambda images, transforms, size, fill_value: addons.transform(
            images, transforms, "bilinear", "constant", size, None, fill_value
        ),
        (IMAGES, TRANSFORM, [30, 45], 9.0),
    ),
    "rotate": (addons.rotate, (IMAGES, [0.3, -2.0])),
    "translate": (addons.translate, (IMAGES[0, ..., 0], [2.0, -3.0])),
    "translate_xy": (addons.translate_xy, (IMAGES[0], [2, -3], 5)),
    "shear_x": (addons.shear_x, (IMAGES[0], 0.4, [5])),
    "shear_y": (addons.shear_y, (IMAGES[0], 0.4, 5)),
    "compose_transforms": (
        lambda *transforms: addons.compose_transforms(transforms),
        (TRANSFORM, np.stack([TRANSFORM, -TRANSFORM])),
    ),
    "angles": (addons.angles_to_projective_transforms, (0.3, 15.0, [20.0])),
    "translations": (addons.translations_to_projective_transforms, (POINTS[0],)),
    "resampler": (addons.resampler, (IMAGES, POINTS.reshape(2, 2, 2, 2) + 0.3)),
    "interpolate_bilinear": (addons.interpolate_bilinear, (IMAGES, POINTS[:1] + 0.3)),
    "dense_image_warp": (addons.dense_image_warp, (IMAGES, np.sin(IMAGES[..., [0, -1]]))),
    "sparse_image_warp": (
        lambda image, sources, targets: addons.sparse_image_warp(image, sources, targets, 2, 0, 2),
        (IMAGES[0], POINTS[:1], POINTS[1:]),
    ),
    "interpolate_spline": (
        lambda points, values, queries, weight: addons.interpolate_spline(
            points, values, queries, 3, weight
        ),
        (POINTS, POINTS[::-1], POINTS + 1, 0.1),
    ),
}


def trace_with_unknown_shapes(function, tensors, is_rank_known=False):
    specs = [
        tf.TensorSpec([None] * tensor.shape.rank if is_rank_known else None, tensor.dtype)
        for tensor in tensors
    ]
    return trace_graph(function, *specs)


@pytest.mark.parametrize("name", addons.__all__)
def test_signature_matches_recorded_addons_signature(name):
    parameters = inspect.signature(getattr(addons, name)).parameters.values()
    actual = [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]
    assert ", ".join(actual) == ADDONS_SIGNATURES[name]


@pytest.mark.parametrize("is_rank_known", [False, mark_slow(True)])
@pytest.mark.parametrize("name", UNKNOWN_SHAPE_CALLS)
def test_function_accepts_unknown_shapes(name, is_rank_known):
    function, arguments = UNKNOWN_SHAPE_CALLS[name]
    tensors = [tf.constant(argument) for argument in arguments]
    results = trace_with_unknown_shapes(function, tensors, is_rank_known)(*tensors)
    for result, expected in zip(*map(tf.nest.flatten, (results, function(*tensors))), strict=True):
        assert_allclose(result, expected, rtol=1e-5, atol=1e-4, strict=True)


def test_rotate_accepts_decoded_image_in_dataset():
    image = np.arange(75, dtype="uint8").reshape(5, 5, 3)
    files = tf.data.Dataset.from_tensors(tf.io.encode_png(image))
    rotated = files.map(lambda contents: addons.rotate(tf.io.decode_image(contents), np.pi / 2))
    assert_array_equal(rotated.get_single_element(), np.rot90(image))


def test_graph_with_unknown_rank_preserves_rank():
    image = np.arange(75, dtype="uint8").reshape(5, 5, 3)
    rotate = trace_graph(lambda images: addons.rotate(images, np.pi), tf.TensorSpec(None, "uint8"))
    assert_array_equal(rotate(image[..., 0]), image[::-1, ::-1, 0], strict=True)
    assert_array_equal(rotate(image[None]), image[None, ::-1, ::-1], strict=True)


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (addons.rotate, [(1, 4, 4, 1, 1), ()], "images must have a rank of 2, 3 or 4"),
        (addons.rotate, [(2, 4, 4, 1), (2, 1)], "angles"),
        (addons.transform, [(4, 4), (16,)], "transforms"),
        (addons.transform, [(2, 4, 4, 1), (3, 8)], "[Ii]ncompatible shapes|broadcast"),
        (addons.resampler, [(2, 4, 4, 1), (1, 6, 2)], "reshape"),
        (addons.resampler, [(2, 4, 4, 1), (2, 6, 4)], "reshape"),
        (addons.dense_image_warp, [(1, 4, 4, 1), (1, 4, 4, 1)], "flow"),
    ],
)
def test_graph_rejects_invalid_shapes_at_run_time(function, shapes, message):
    tensors = [tf.zeros(shape) for shape in shapes]
    traced = trace_with_unknown_shapes(function, tensors)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        traced(*tensors)


def test_dense_image_warp_keeps_static_shape_in_lambda_layer():
    inputs = keras.Input(IMAGES.shape[1:])
    flow = np.ones((1, 15, 20, 2), "float32")
    outputs = keras.layers.Lambda(lambda images: addons.dense_image_warp(images, flow))(inputs)
    assert outputs.shape == inputs.shape


def test_interpolate_bilinear_infers_static_dimensions():
    specs = tf.TensorSpec((2, None, None, 3)), tf.TensorSpec(None)
    assert trace_graph(addons.interpolate_bilinear, *specs).output_shapes.as_list() == [2, None, 3]
