import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from keras_stn import load_images

from support.image_files import save_frames
from support.smooth_images import make_smooth_images

FRAMES = make_smooth_images(3, 24, 24)


@pytest.fixture
def data_directory(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        save_frames(tmp_path / label / "x.tif", [Image.fromarray(frame) for frame in FRAMES])
    return tmp_path


def test_load_images_reads_each_frame(data_directory):
    assert_array_equal(load_images(data_directory).splits["train"].images[3:], FRAMES)


def test_load_images_labels_frames_from_table(data_directory):
    table = data_directory / "labels.csv"
    table.write_text("image,label\na/x.tif,a\na/x.tif#2,b\n")
    assert sorted(load_images(table).splits["train"].labels) == [0, 0, 1]
