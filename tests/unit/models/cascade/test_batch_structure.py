import pytest

from keras_stn.models.cascade.batch_structure import split_targets


def test_split_targets_keeps_named_outputs_together():
    targets = {"text": 1, "length": 2}
    assert split_targets(targets) == (targets, None)


def test_split_targets_rejects_an_incomplete_dict():
    with pytest.raises(ValueError, match=r"keys \['labels'\], expected labels and perturbation"):
        split_targets({"labels": 1})
