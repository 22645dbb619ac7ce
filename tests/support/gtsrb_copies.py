"""Miniature copies of GTSRB in each supported layout."""

import io
import zipfile

import numpy as np
from PIL import Image

from keras_stn import load_dataset

TRAINING_SIGNS = [
    (label, track, frame) for label in (0, 42) for track in (0, 1) for frame in (0, 1)
]
TRAINING_LABELS = [label for label, _, _ in TRAINING_SIGNS]
TEST_LABELS = [42, 0, 7]
_OFFICIAL_HEADER = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\r\n"


def _encode_sign(index, image_format):
    """Returns an image file whose red value and width identify `index`."""
    file = io.BytesIO()
    Image.new("RGB", (30 + index, 28), (index, 100, 200)).save(file, image_format)
    return file.getvalue()


def make_kaggle_files():
    """Returns the content of each file by its path."""
    training_paths = [
        f"Train/{label}/{label:05d}_{track:05d}_{frame:05d}.png"
        for label, track, frame in TRAINING_SIGNS
    ]
    test_paths = [f"Test/{index:05d}.png" for index in range(len(TEST_LABELS))]
    files = {}
    for split, paths, labels in (
        ("Train", training_paths, TRAINING_LABELS),
        ("Test", test_paths, TEST_LABELS),
    ):
        files |= {path: _encode_sign(index, "PNG") for index, path in enumerate(paths)}
        rows = [f"30,{label},{path}" for path, label in zip(paths, labels, strict=True)]
        files[f"{split}.csv"] = "\n".join(["Width,ClassId,Path", *reversed(rows)]).encode()
    return files


def make_official_archives():
    """Returns the files of each official archive by its name."""
    training_files = {}
    for index, (label, track, frame) in enumerate(TRAINING_SIGNS):
        directory = f"GTSRB/Final_Training/Images/{label:05d}"
        filename = f"{track:05d}_{frame:05d}.ppm"
        training_files[f"{directory}/{filename}"] = _encode_sign(index, "PPM")
        table_path = f"{directory}/GT-{label:05d}.csv"
        training_files.setdefault(table_path, _OFFICIAL_HEADER.encode())
        training_files[table_path] += f"{filename};3;2;5;5;2;2;{label}\r\n".encode()
    test_files = {
        "GTSRB/Final_Test/Images/GT-final_test.test.csv": b"Filename;Width\r\n00000.ppm;3"
    }
    test_table = _OFFICIAL_HEADER
    for index, label in enumerate(TEST_LABELS):
        test_files[f"GTSRB/Final_Test/Images/{index:05d}.ppm"] = _encode_sign(index, "PPM")
        test_table += f"{index:05d}.ppm;3;2;5;5;2;2;{label}\r\n"
    return {
        "GTSRB_Final_Training_Images.zip": training_files,
        "GTSRB_Final_Test_Images.zip": test_files,
        "GTSRB_Final_Test_GT.zip": {"GT-final_test.csv": test_table.encode()},
    }


def write_files(path, files):
    """Writes `files` into a directory, or into an archive if `path` ends in `.zip`."""
    if path.suffix == ".zip":
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def assert_loads_miniature_gtsrb(source):
    train, test = load_dataset("gtsrb", source, "train"), load_dataset("gtsrb", source, "test")
    assert train.images.shape == (8, 50, 50, 3)
    assert train.images[:, 9, 9].tolist() == [[index, 100, 200] for index in range(8)]
    assert train.labels.tolist() == TRAINING_LABELS
    assert np.unique(train.groups, return_inverse=True)[1].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert test.labels.tolist() == TEST_LABELS
    assert test.images[:, 0, 0, 0].tolist() == [0, 1, 2]
