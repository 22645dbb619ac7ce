import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import addons

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(2, 15, 20).astype("float32")
FILL_MODES = "constant", "nearest", "reflect", "wrap"
TRANSFORM = np.float32([0.93, 0.41, -30.3, -0.37, 1.21, 8.1, 0.011, 0.003])


def run_projective_op(images, transforms, interpolation, fill_mode, output_shape, fill_value):
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=np.float32(transforms).reshape(-1, 8),
        output_shape=output_shape,
        fill_value=fill_value,
        interpolation=interpolation.upper(),
        fill_mode=fill_mode.upper(),
    )


@pytest.mark.parametrize("fill_mode", FILL_MODES)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_transform_matches_projective_op_with_unknown_shapes(interpolation, fill_mode):
    @tf.function(input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([2], "int32")])
    def warp_images(images, size):
        return addons.transform(images, TRANSFORM, interpolation, fill_mode, size, fill_value=9)

    expected = run_projective_op(IMAGES, TRANSFORM, interpolation, fill_mode, (40, 70), 9.0)
    assert_allclose(warp_images(IMAGES, (40, 70)), expected, atol=1e-4)


@pytest.mark.parametrize("fill_mode", FILL_MODES)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_non_finite_values_propagate_as_in_projective_op(interpolation, fill_mode):
    images = np.tile(IMAGES, (2, 1, 1, 1))
    images[:, 4, 6], images[:, 0, 0], images[:, 13, 18] = np.nan, np.inf, -np.inf
    transforms = [
        [1, 0, -2, 0, 1, 1, 0, 0],
        [0.5, 0, -3, 0, 0.5, 6, 0, 0],
        [1, 0, 0, 0, 1, 0, -0.25, 0],  # the denominator is 0 in column 4
        [1, 0, 0.49999997, 0, 1, -0.5, 0, 0],
    ]
    for fill_value in 0.0, np.nan, -np.inf:
        arguments = images, transforms, interpolation, fill_mode, (25, 50)
        assert_allclose(
            addons.transform(*arguments, fill_value=fill_value),
            run_projective_op(*arguments, fill_value),
            rtol=0 if interpolation == "nearest" else 1e-6,
        )


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_nan_fill_value_does_not_enter_gradients(interpolation):
    images, translation = tf.Variable(IMAGES), tf.Variable([2.0, -3.0])
    with tf.GradientTape() as tape:
        warped = addons.translate(images, translation, interpolation, fill_value=np.nan)
        loss = tf.reduce_sum(warped[:, :-4, 2:])  # no neighbor of these pixels is padding
    image_gradient, translation_gradient = tape.gradient(loss, [images, translation])
    expected = np.zeros_like(IMAGES)
    expected[:, 3:-1, :-2] = 1
    assert_array_equal(image_gradient, expected)
    x_differences = IMAGES[:, 3:-1, 1:-1] - IMAGES[:, 3:-1, :-2]
    y_differences = np.diff(IMAGES[:, 3:, :-2], axis=1)
    assert_allclose(translation_gradient, [-x_differences.sum(), -y_differences.sum()], rtol=1e-4)


def test_rotate_preserves_64_bit_values():
    random = np.random.default_rng(0)
    labels, images = random.integers(2**62, size=(5, 5)), random.normal(size=(1, 5, 5, 1))
    assert_array_equal(addons.rotate(labels, np.pi / 2), np.rot90(labels))
    assert_array_equal(addons.rotate(images, np.pi / 2)[0], np.rot90(images[0]))


@pytest.mark.parametrize("replace", [7, [7, 8, 9]])
def test_translate_xy_fills_with_replace(replace):
    image = np.arange(60, dtype="uint8").reshape(4, 5, 3)
    expected = np.full_like(image, replace)
    expected[:-1, 2:] = image[1:, :-2]
    assert_array_equal(addons.translate_xy(image, np.int64([2, -1]), replace), expected)


@pytest.mark.parametrize(
    ("shear", "axes"), [(addons.shear_x, (0, 1, 2)), (addons.shear_y, (1, 0, 2))]
)
def test_shear_shifts_each_line_by_its_index(shear, axes):
    image = np.arange(9).reshape(3, 3, 1)
    expected = np.array([[0, 1, 2], [4, 5, -1], [8, -1, -1]])[..., None]
    assert_array_equal(shear(image.transpose(axes), 1.0, replace=-1), expected.transpose(axes))


def test_compose_transforms_equals_sequential_application():
    image = np.arange(25).reshape(5, 5)
    rotation = addons.angles_to_projective_transforms(np.pi / 2, 5, 5)
    translation = addons.translations_to_projective_transforms([2, 0])
    expected = np.pad(np.rot90(image), ((0, 0), (2, 0)))[:, :5]
    composed = addons.compose_transforms([rotation, translation])
    assert_array_equal(addons.transform(image, composed), expected)


def test_compose_transforms_rejects_empty_sequence():
    with pytest.raises(ValueError, match="transforms is empty"):
        addons.compose_transforms([])


@pytest.mark.parametrize(
    ("warp", "value"),
    [
        (addons.rotate, [0.2]),
        (addons.translate, [0.3, -0.4]),
        (addons.transform, [1.02, 0.03, 0.4, -0.02, 0.97, 0.31, 0.001, 0.002]),
    ],
)
def test_transform_gradients_match_finite_differences(warp, value):
    def compute_loss(value, interpolation="bilinear"):
        warped = tf.cast(warp(IMAGES, value, interpolation, "reflect"), "float64")
        return tf.reduce_mean(warped * np.linspace(-1, 2, 20)[:, None] ** 2)

    value = tf.Variable(value)
    with tf.GradientTape(persistent=True) as tape:
        losses = compute_loss(value), compute_loss(value, "nearest")
    steps = np.eye(value.shape[0]) * (1e-5 if warp is addons.transform else 1e-4)
    expected = [
        (compute_loss(value + step) - compute_loss(value - step)) / (2 * step.max())
        for step in steps
    ]
    assert_allclose(tape.gradient(losses[0], value), expected, rtol=0.03, atol=0.03)
    assert np.abs(tape.gradient(losses[1], value)).min() > 0


def test_nan_angle_affects_only_its_sample():
    mask = np.random.default_rng(0).integers(0, 70_000, (2, 301, 301, 1), "int32")
    rotated = addons.rotate(mask, [np.pi / 2, np.nan])
    assert_array_equal(rotated[0], np.rot90(mask[0]))
    assert not np.any(rotated[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES, np.zeros((3, 8))), "transforms has 3 rows, expected 1 or 2"),
        ((IMAGES, np.zeros(6)), r"transforms has shape \(1, 6\)"),
        ((IMAGES, np.zeros(8), "cubic"), "interpolation is 'cubic'"),
        ((IMAGES[0, 0, 0], np.zeros(8)), "rank of 2, 3 or 4"),
        ((IMAGES[:, :0], np.zeros(8)), "expected at least one pixel"),
    ],
)
def test_transform_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        addons.transform(*arguments)


def test_transform_rejects_boolean_images():
    with pytest.raises(TypeError, match="images has dtype bool, expected integers or floats"):
        addons.transform(IMAGES > 0, TRANSFORM)
