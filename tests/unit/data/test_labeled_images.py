import numpy as np
import pytest

from keras_stn.data import LabelledImages

TRACKS = np.arange(600) // 30
DATA = LabelledImages(np.arange(600).reshape(600, 1, 1, 1), labels=TRACKS % 4, groups=TRACKS)


def test_hold_out_keeps_groups_on_one_side():
    training, held_out = DATA.hold_out(0.2)
    assert not set(training.groups) & set(held_out.groups)


def test_hold_out_takes_fraction_of_every_class():
    training, held_out = DATA.hold_out(0.2)
    assert np.bincount(held_out.labels).tolist() == [30] * 4
    assert len(training) == 480


def test_hold_out_rejects_one_group_per_class():
    with pytest.raises(ValueError, match="no images can be held out"):
        DATA.take(slice(120)).hold_out(0.2)


@pytest.mark.parametrize(("every_class", "expected_count"), [(False, 1), (True, 4)])
def test_sample_adds_missing_classes_on_request(every_class, expected_count):
    subset = DATA.sample(1, every_class=every_class)
    assert len(subset) == len(set(subset.labels)) == expected_count


def test_shuffled_batches_permute_images_with_their_labels():
    images, labels = next(DATA.batches(600, shuffle=True).as_numpy_iterator())
    indices = images.ravel()
    assert indices.tolist() != sorted(indices) == list(range(600))
    assert labels.tolist() == DATA.labels[indices].tolist()
