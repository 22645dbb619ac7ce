import numpy as np
import pytest

from keras_stn import SceneGenerator, rectify

QUADRANT_COLORS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 0], [0, 0, 255]]], "uint8")
QUADRANT_IMAGE = QUADRANT_COLORS.repeat(60, axis=0).repeat(90, axis=1)
COLORED_QUADRANTS = [0, 1, 3]
"""The flat indices of the red, the green and the blue quadrant."""


@pytest.fixture(scope="module")
def scene_corners():
    """The corners of 150 scenes that are 80 pixels wide and 60 high."""
    generator = SceneGenerator(empty=0.2)
    return np.array([generator.scene(index, (60, 80)).corners for index in range(150)])


@pytest.fixture(scope="module")
def document_corners(scene_corners):
    return scene_corners[~np.isnan(scene_corners).all(axis=(1, 2))]


def measure_full_background_rate(easy):
    """Returns the fraction of empty scenes that have the background's primary colors at corners."""
    generator = SceneGenerator(backgrounds=[QUADRANT_IMAGE], empty=1, easy=easy)
    matches = []
    for index in range(60):
        corner_colors = generator.scene(index, (40, 40)).image[4::31, 4::31].astype(int)
        is_saturated = np.ptp(corner_colors, axis=2) > 0.8 * corner_colors.max(axis=2)
        matches.append(is_saturated.ravel()[COLORED_QUADRANTS].all())
    return np.mean(matches)


@pytest.mark.parametrize("backgrounds", [[], [np.full((50, 50, 3), 128, "uint8")]])
def test_scene_corners_rectify_to_template(backgrounds):
    generator, matches = SceneGenerator([QUADRANT_IMAGE], backgrounds, empty=0), []
    for index in range(40):
        page = rectify(*generator.scene(index, (150, 200)), size="8x8").astype(float)
        colors = np.median(page.reshape(2, 4, 2, 4, 3), axis=(1, 3))
        matches.append(colors.argmax(axis=2).ravel()[COLORED_QUADRANTS].tolist() == [0, 1, 2])
    assert np.mean(matches) >= 0.85  # The others are occluded, truncated or in grayscale.


def test_empty_sets_fraction_of_scenes_without_document(scene_corners):
    assert 0.1 < np.isnan(scene_corners).all(axis=(1, 2)).mean() < 0.3


def test_documents_appear_at_all_rotations(document_corners):
    x, y = (document_corners[:, 1] - document_corners[:, 0]).T
    octants = np.round(np.arctan2(y, x) / np.pi * 4) % 8
    assert len(set(octants)) == 8


def test_some_documents_have_corners_outside_image(document_corners):
    is_outside = (document_corners < 0) | (document_corners > (80, 60))
    assert 0.05 < is_outside.any(axis=(1, 2)).mean() < 0.5


def test_empty_scenes_are_often_full_backgrounds():
    assert measure_full_background_rate(easy=False) > 0.35


def test_easy_scenes_are_not_full_backgrounds():
    assert measure_full_background_rate(easy=True) < 0.1


def test_scene_generator_rejects_probability_above_one():
    with pytest.raises(ValueError, match="empty is 2, expected a probability"):
        SceneGenerator(empty=2)
