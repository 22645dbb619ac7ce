import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage

from keras_stn.data import flanking_digits, random_patches
from keras_stn.data.clutter import mask_to_center

for_any_clutter = given(
    add_clutter=st.sampled_from([flanking_digits, random_patches]),
    strength=st.floats(1, 6),
    seed=st.integers(0, 99),
)


def make_rectangle_images(count, seed):
    rng, images = np.random.default_rng(seed), np.zeros((count, 28, 28, 1), "uint8")
    for image in images:
        top, left, height, width = rng.integers((6, 10, 5, 3), (12, 14, 12, 6))
        image[top : top + height, left : left + width] = rng.integers(100, 256)
    return images


@for_any_clutter
def test_clutter_is_deterministic_for_seed(add_clutter, strength, seed):
    clean = make_rectangle_images(12, seed)
    cluttered = add_clutter(clean, strength, seed=seed)
    assert (cluttered != clean).any()
    assert_array_equal(cluttered, add_clutter(clean, strength, seed=seed))


@for_any_clutter
def test_clutter_never_touches_object(add_clutter, strength, seed):
    clean = make_rectangle_images(12, seed)
    cluttered = add_clutter(clean, strength, seed=seed)
    for before, after in zip(clean[..., 0], cluttered[..., 0], strict=True):
        components, _ = ndimage.label(after, np.ones((3, 3)))
        object_component = components[before > 0][0]
        assert_array_equal(np.where(components == object_component, after, 0), before)


def test_flanking_digits_leaves_gap_on_both_sides():
    clean = make_rectangle_images(20, 0)
    for before, after in zip(clean, flanking_digits(clean, gap=2), strict=True):
        left, right = np.flatnonzero(before.any(axis=(0, 2)))[[0, -1]]
        has_foreground = after.any(axis=(0, 2)).tolist()
        assert has_foreground[left - 3 : left] == [True, False, False]
        assert has_foreground[right + 1 : right + 4] == [False, False, True]


def test_flanking_digits_rejects_single_image():
    with pytest.raises(ValueError, match="clutter each other"):
        flanking_digits(make_rectangle_images(1, 0))


def test_mask_to_center_keeps_central_20_pixels():
    expected = np.pad(np.ones((20, 20)), 4)
    assert_array_equal(mask_to_center(np.ones((1, 28, 28, 1)))[0, :, :, 0], expected)
