from pathlib import Path

import pytest
from PIL import ExifTags, Image

from keras_stn.io import image_files
from keras_stn.io.image_files import find_images, is_image_file
from keras_stn.io.images import read_pixels
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

from support.image_files import save_frames
from support.smooth_images import make_smooth_images

IMAGE = Image.fromarray(make_smooth_images(1, 20, 30)[0])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def list_names(root=".", skipped=None):
    images = find_images([root], skipped or SkippedInputs())
    return [Path(str(image)).as_posix() for image in images]


def test_find_images_ignores_suffix_case_and_other_files():
    Path("nested").mkdir()
    for name in "a.JPG", "nested/b.png", ".DS_Store", "._a.JPG", "notes.txt":
        Path(name).touch()
    assert list_names() == ["a.JPG", "nested/b.png"]


def test_find_images_lists_every_decodable_format():
    formats = {"a.avif": "AVIF", "b.JFIF": "JPEG", "c.hif": "HEIF", "d.jp2": "JPEG2000", "e": "PNG"}
    for name, image_format in formats.items():
        IMAGE.save(name, image_format)
    save_frames("f.mpo", [IMAGE] * 2)
    names = list_names()
    assert names == [*formats, "f.mpo"]
    assert {read_pixels(Path(name)).shape for name in names} == {(20, 30, 3)}


def test_find_images_follows_links_and_skips_cycles():
    for directory in "root/a", "root/b", "external":
        Path(directory).mkdir(parents=True)
        IMAGE.save(f"{directory}/x.png")
    links = {
        "root/a/linked": "../../external",
        "root/a/up": "..",
        "external/back": "../root",
        "root/a/broken.png": "missing",
        "root/a/self": "self",
    }
    for link, target in links.items():
        Path(link).symlink_to(target)
    skipped = SkippedInputs()
    assert list_names("root/a", skipped) == ["root/a/linked/x.png", "root/a/x.png"]
    assert skipped.count(SkipReason.REPEATED_DIRECTORY) == 2
    assert skipped.count(SkipReason.BROKEN_LINK) == 2


def test_find_images_rejects_directory_without_images():
    Path("notes.txt").touch()
    with pytest.raises(FileNotFoundError, match=r"holds no images; .* 1 \(notes\.txt\)"):
        list_names()


def test_find_images_rejects_file_over_page_limit(monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PAGE_COUNT", 2)
    save_frames("scan.tif", [IMAGE] * 3)
    with pytest.raises(ValueError, match=r"scan\.tif has over 2 pages"):
        list_names()


def test_find_images_omits_tiff_thumbnail():
    thumbnail = IMAGE.reduce(2)
    thumbnail.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    save_frames("scan.tif", [IMAGE, thumbnail, IMAGE])
    assert list_names() == ["scan.tif", "scan.tif#3"]


@pytest.mark.parametrize(
    ("name", "image_format", "expected"),
    [("scan.001", "TIFF", True), ("camera.dng", "TIFF", False), ("unsigned", "TGA", False)],
)
def test_is_image_file_requires_signature_for_unknown_suffix(name, image_format, expected):
    IMAGE.save(name, image_format)
    assert is_image_file(Path(name)) == expected


def test_find_images_lists_corrupt_page_so_that_decoding_reports_it():
    path = Path("scan.tif")
    save_frames(path, [IMAGE] * 2)
    with Image.open(path) as image:
        second_page_offset = image.tag_v2.next
    path.write_bytes(path.read_bytes()[:second_page_offset] + bytes(6))
    assert list_names() == ["scan.tif", "scan.tif#2"]
