import pytest

from support.annotation_files import write_blank_image


@pytest.fixture
def data_directory(tmp_path):
    """A directory with `images/a.jpg` and `images/b.jpg`, and no annotations."""
    for name in "a.jpg", "b.jpg":
        write_blank_image(tmp_path / "data" / "images" / name)
    return tmp_path / "data"
