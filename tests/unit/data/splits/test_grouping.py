import numpy as np
import pytest

from keras_stn.data.fingerprints import compute_fingerprints
from keras_stn.data.splits import group_images, select_held_out

from support.smooth_images import make_smooth_images


@pytest.fixture(scope="module")
def random_splits():
    """30 cases of `(labels, groups, is_held_out)`, with very unequal groups that span classes."""
    rng, cases = np.random.default_rng(0), []
    for _ in range(30):
        labels, groups = rng.integers(0, 3, 80), rng.zipf(1.5, 80) % 20
        cases.append((labels, groups, select_held_out(labels, groups, 0.15)))
    return cases


def test_select_held_out_keeps_groups_on_one_side(random_splits):
    for _, groups, is_held_out in random_splits:
        assert not set(groups[is_held_out]) & set(groups[~is_held_out])


def test_select_held_out_leaves_training_images_of_every_class(random_splits):
    for labels, _, is_held_out in random_splits:
        assert set(labels[~is_held_out]) == set(labels)


def test_select_held_out_selects_minority_of_images(random_splits):
    for _, _, is_held_out in random_splits:
        assert 0 < is_held_out.mean() < 0.5


def test_select_held_out_rejects_one_group_per_class():
    with pytest.raises(ValueError, match="no images can be held out"):
        select_held_out(np.array([0, 0, 1]), np.array([0, 0, 1]), 0.15)


def test_group_images_identifies_videos_by_filename():
    # Each video has a cut in the middle, across which only the names link its frames.
    shots = make_smooth_images(8, 40, 60)
    frames = [shot[:, x : x + 40] for shot in shots for x in range(10)]
    names = [f"clip{index // 20}_{index % 20:04d}.jpg" for index in range(80)]
    grouping = group_images(compute_fingerprints(frames), np.zeros(80, int), np.arange(80), names)
    assert grouping.groups.tolist() == (np.arange(80) // 20).tolist()


def test_group_images_falls_back_to_exact_duplicates():
    image = make_smooth_images(1, 40, 40)[0] // 2
    fingerprints = compute_fingerprints([image, image, image + 1, image + 2])
    grouping = group_images(fingerprints, np.zeros(4, int), np.arange(4), list("abcd"))
    assert grouping.groups.tolist() == [0, 0, 1, 2]
    assert not grouping.is_complete
