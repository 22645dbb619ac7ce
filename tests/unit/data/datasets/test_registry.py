import pytest

from keras_stn import load_dataset

from support.gtsrb_copies import make_kaggle_files, write_files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("svhn",), "dataset is 'svhn', expected one of gtsrb, mnist"),
        (("gtsrb",), "GTSRB needs data"),
        (("mnist",), "MNIST needs data"),
        (("mnist", "mnist.npz", "upright"), "split is 'upright', expected train or test"),
        (("drawn_signs", "signs.zip"), "signs.zip, expected none because drawn_signs is generated"),
    ],
)
def test_load_dataset_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(*arguments)


@pytest.mark.parametrize("name", ["gtsrb", "mnist"])
def test_load_dataset_rejects_missing_path(name, tmp_path):
    with pytest.raises(FileNotFoundError, match="typo"):
        load_dataset(name, tmp_path / "typo")


@pytest.mark.parametrize(("split", "labels"), [("train", [0]), ("upright", [0]), ("test", [0, 1])])
def test_gtsrb_triangles_derives_from_matching_gtsrb_split(split, labels, tmp_path):
    files = make_kaggle_files()
    files["Test.csv"] = files["Test.csv"].replace(b"30,7,", b"30,18,")
    data = load_dataset("gtsrb_triangles", write_files(tmp_path / "copy.zip", files), split)
    assert data.labels.tolist() == labels
