from unittest import mock

import pytest

from keras_stn import RECIPES, train
from keras_stn.training import run

from support.annotation_files import write_class_dataset


def test_train_prints_classes_with_counts_and_origin(tmp_path, monkeypatch, capsys):
    tables = [("labels.csv", "image,label", range(8))]
    data_directory = write_class_dataset(tmp_path / "data", "{part}", ("train", "test"), tables)
    network = {"stages": 1, "localiser": "conv3-2", "classifier": "conv3-2"}
    recipe = RECIPES["destnet"].override({"network": network})
    # The summary precedes training, so the run can stop there.
    monkeypatch.setattr(run, "fit_model", mock.Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        train(recipe, data_directory, tmp_path / "run")
    origin = data_directory / "labels.csv"
    expected = f"2 classes, from {origin}:\n  even: 2 train, 2 test\n  odd: 2 train"
    assert expected in capsys.readouterr().out
