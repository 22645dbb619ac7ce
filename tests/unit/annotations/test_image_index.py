import pytest
from PIL import ExifTags, Image

from keras_stn.annotations.image_index import ImageIndex
from keras_stn.io.image_metadata import SOURCE_DIGEST_PREFIX

from support.annotation_files import write_blank_image


@pytest.fixture
def table(tmp_path):
    return tmp_path / "corners.csv"


@pytest.fixture
def same_name_files(tmp_path):
    files = [tmp_path / "first" / "a.jpg", tmp_path / "second" / "a.jpg"]
    for file in files:
        write_blank_image(file)
    return files


@pytest.fixture
def rectified_page(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SOURCE_DIGEST_PREFIX + "0123"
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    return tmp_path / "a.jpg"


def test_locate_image_selects_longest_common_suffix(table, same_name_files):
    index = ImageIndex(same_name_files)
    assert index.locate_image(table, "D:\\Scans\\Second\\A.JPG") == same_name_files[1]


@pytest.mark.parametrize("method", [ImageIndex.locate_image, ImageIndex.find_original_image])
def test_index_rejects_ambiguous_name(table, same_name_files, method):
    with pytest.raises(ValueError, match=r'"a\.jpg" may be .*first.* or .*second'):
        method(ImageIndex(same_name_files), table, "a.jpg")


def test_find_original_image_prefers_original_to_page(table, same_name_files, rectified_page):
    index = ImageIndex([rectified_page, same_name_files[0]])
    assert index.find_original_image(table, "a.jpg")[0] == same_name_files[0]


def test_find_original_image_accepts_page_only_at_exact_path(table, rectified_page):
    index = ImageIndex([rectified_page])
    assert index.find_original_image(table, "a.jpg")[0] == rectified_page
    with pytest.raises(ValueError, match="was not found"):
        index.find_original_image(table, "moved/a.jpg")
