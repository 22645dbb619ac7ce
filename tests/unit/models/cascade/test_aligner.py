import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import CSTN, STN, Aligner
from keras_stn.geometry import invert_homography, transform_points
from keras_stn.geometry.homography import IMAGE_CORNERS

from support.cascade_variants import WINDOW_CORNERS, align_eagerly, build_variant
from support.factories import build_small_model, randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.numpy_reference import (
    SQUARE,
    fit_homography,
    make_grid,
    project_points,
    sample_bilinear,
)
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images()
HALF_IMAGE_SIZE, HALF_WINDOW_SIZE = np.array([12, 10]), np.array([8, 7])
FIRST_OFFSETS, SECOND_OFFSETS = np.random.default_rng(0).normal(0, 0.15, (2, 4, 2))


def set_stage_biases(model, *updates):
    """Makes each stage of an untrained model predict a constant update."""
    for pstn, update in zip(model.aligner.pstns, updates, strict=True):
        pstn.head.bias.assign(np.ravel(update))
    return model


@pytest.mark.parametrize(
    ("update", "expected_corners"),
    [
        ("add", SQUARE + FIRST_OFFSETS + SECOND_OFFSETS),
        (
            "compose",
            project_points(fit_homography(SQUARE, SQUARE + FIRST_OFFSETS), SQUARE + SECOND_OFFSETS),
        ),
    ],
)
def test_update_rule_combines_the_stages(update, expected_corners):
    model = set_stage_biases(build_small_model(CSTN, update=update), FIRST_OFFSETS, SECOND_OFFSETS)
    corners = align_eagerly(model, IMAGES)["corners"][0]
    assert_allclose(corners, expected_corners * HALF_WINDOW_SIZE + HALF_IMAGE_SIZE, atol=1e-3)


def test_resampling_loses_the_pixels_that_composition_keeps():
    opposite_shifts = [0.5, 0], [-0.5, 0]
    options = {"family": "translation", "fill_mode": "constant"}
    cstn = set_stage_biases(build_small_model(CSTN, **options), *opposite_shifts)
    stn = set_stage_biases(build_small_model(STN, **options), *opposite_shifts)
    composed, resampled = align_eagerly(cstn, IMAGES), align_eagerly(stn, IMAGES)
    assert_allclose(resampled["corners"], composed["corners"], atol=1e-4)
    assert_allclose(composed["aligned"], IMAGES[:, 3:17, 4:20], atol=0.01)
    assert_allclose(resampled["aligned"][:, :, :4], 0, atol=0.01)
    assert_allclose(resampled["aligned"][:, :, 4:], composed["aligned"][:, :, 4:], atol=0.01)


@pytest.fixture(scope="module", params=["destnet", "paper", "rotation", "affine"])
def alignment(request):
    """The outputs of `align`, 6 by 10 pixels, for poses that differ from the window."""
    keras.utils.set_random_seed(0)
    model = build_variant(request.param, output_size=(6, 10), fill_mode="constant")
    outputs = align_eagerly(randomize_weights(model, 0.02), IMAGES)
    assert np.abs(outputs["corners"] - WINDOW_CORNERS).max() > 0.3
    return outputs


def test_homography_maps_between_the_output_corners_and_corners(alignment):
    output_corners = np.array([[[0, 0], [10, 0], [10, 6], [0, 6]]])
    homography, corners = alignment["homography"], alignment["corners"]
    assert_allclose(transform_points(homography, output_corners), corners, atol=1e-3)
    restored_corners = transform_points(invert_homography(homography), corners)
    assert_allclose(restored_corners, np.tile(output_corners, (3, 1, 1)), atol=1e-3)


def test_aligned_image_is_sampled_through_the_homography(alignment):
    input_pixels = project_points(alignment["homography"][0], (make_grid(6, 10) + 1) * [5, 3])
    expected = sample_bilinear(IMAGES[0], input_pixels / HALF_IMAGE_SIZE - 1)
    assert_allclose(alignment["aligned"][0], expected, atol=0.05)


def test_spline_outputs_control_points_and_no_homography():
    outputs = build_variant("thin_plate_spline").align(IMAGES)
    assert set(outputs) == {"aligned", "corners", "control_points"}
    assert_allclose(outputs["control_points"][0, [0, 3, 15, 12]], WINDOW_CORNERS, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["stn", "destnet", "paper", "margin", "similarity", "thin_plate_spline"]
)
def test_initial_warp_reaches_only_the_sampler(name):
    """Shifting the images and the initial warp by the same pixels leaves the output unchanged."""
    model = randomize_weights(build_variant(name, fill_mode="wrap"), 0.02)
    initial_warp = np.random.default_rng(0).normal(0, 0.1, (3, 8)).astype("float32")
    shifted_warp = initial_warp + np.tile(np.float32([5, -3] / HALF_WINDOW_SIZE), 4)
    shifted_images = np.roll(IMAGES, (-3, 5), axis=(1, 2))
    expected = model({"images": IMAGES, "initial_warp": initial_warp})
    actual = model({"images": shifted_images, "initial_warp": shifted_warp})
    assert_allclose(actual, expected, atol=1e-4)
    assert np.abs(model(shifted_images) - expected).max() > 1e-2


def test_glimpse_margin_widens_the_glimpses_but_not_the_output():
    glimpses = []

    class GlimpseRecorder(keras.layers.Identity):
        def call(self, inputs):
            glimpses.append(inputs.numpy())
            return inputs

    aligner = Aligner(
        [GlimpseRecorder()], update="add", repeats=3, window=4, normalization=None, glimpse_margin=3
    )
    folded_corners = np.float32([[11, 9], [10.3, 8.1], [14, 12], [10, 13]])
    aligned = aligner([IMAGES[:1], folded_corners[None]])
    for view, margin_pixels in zip([*glimpses, aligned], [6, 3, 0, 0], strict=True):
        homography = fit_homography(IMAGE_CORNERS, folded_corners + margin_pixels * IMAGE_CORNERS)
        points = project_points(homography, make_grid(4, 4))
        expected = sample_bilinear(IMAGES[0], points / HALF_IMAGE_SIZE - 1, "nearest")
        assert_allclose(view[0], expected, atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update": "multiply"}, "update is 'multiply'"),
        ({"update": "compose", "family": "thin_plate_spline"}, "do not compose"),
        ({"glimpse_extent": 0}, "glimpse_extent is 0"),
        ({"glimpse_margin": 1}, "expected update='add'"),
        ({"update": "add", "glimpse_margin": -1}, "glimpse_margin is -1"),
        ({"window": (21, 8)}, r"window is \(21, 8\), expected it to fit"),
    ],
)
def test_aligner_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        build_small_model(**options)
