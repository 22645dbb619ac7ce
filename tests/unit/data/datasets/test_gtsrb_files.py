import pytest

from keras_stn import load_dataset
from keras_stn.data.datasets.gtsrb_files import list_signs

from support.gtsrb_copies import (
    assert_loads_miniature_gtsrb,
    make_kaggle_files,
    make_official_archives,
    write_files,
)

pytestmark = pytest.mark.usefixtures("offline")


@pytest.mark.parametrize(
    ("name", "prefix"), [("kaggle.zip", ""), ("kaggle", ""), ("nested.zip", "archive/")]
)
def test_gtsrb_reads_kaggle_layout(name, prefix, tmp_path):
    files = {prefix + path: content for path, content in make_kaggle_files().items()}
    assert_loads_miniature_gtsrb(write_files(tmp_path / name, files))


@pytest.mark.parametrize(
    "destinations",
    [
        pytest.param(["{stem}.zip"], id="zipped"),
        pytest.param([""], id="extracted_together"),
        pytest.param(["{stem}"], id="extracted_separately"),
        pytest.param(["{stem}.zip", "{stem}"], id="zipped_and_extracted"),
    ],
)
def test_gtsrb_reads_official_layout(destinations, tmp_path):
    for name, files in make_official_archives().items():
        for destination in destinations:
            write_files(tmp_path / destination.format(stem=name.removesuffix(".zip")), files)
    assert_loads_miniature_gtsrb(tmp_path)


def test_gtsrb_ignores_hidden_archive(tmp_path):
    write_files(tmp_path, {**make_kaggle_files(), "._copy.zip": b"resource fork"})
    assert_loads_miniature_gtsrb(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("Test/00001.png", None, r'Test.csv row 3: the image "Test/00001.png" is missing'),
        ("Test/00001.png", b"text", r"Test/00001.png is not a readable image"),
        ("Test.csv", None, "has no GTSRB test split"),
        ("Test.csv", b"Path\nTest/00001.png", "no header with the columns Path and ClassId"),
        ("Test.csv", b"ClassId,Path\nn/a,Test/00001.png", 'row 2: ClassId is "n/a"'),
        ("Test.csv", b"ClassId,Path\n43,Test/00001.png", "from 0 to 42"),
        ("Train.csv", b"ClassId,Path\n0,Test/00001.png", "00001.png has no track index"),
    ],
)
def test_gtsrb_rejects_invalid_file(name, content, message, tmp_path):
    files = make_kaggle_files()
    if content is None:
        del files[name]
    else:
        files[name] = content
    with pytest.raises(ValueError, match=message):
        load_dataset("gtsrb", write_files(tmp_path / "copy.zip", files), "test")


def test_gtsrb_rejects_truncated_archive(tmp_path):
    path = write_files(tmp_path / "copy.zip", make_kaggle_files())
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"copy\.zip is truncated"):
        load_dataset("gtsrb", path, "test")


def test_gtsrb_rejects_member_with_wrong_checksum(tmp_path):
    path = write_files(tmp_path / "copy.zip", make_kaggle_files())
    path.write_bytes(path.read_bytes().replace(b"30,7,Test", b"30,8,Test"))
    with pytest.raises(ValueError, match=r"copy\.zip is damaged at Test\.csv"):
        load_dataset("gtsrb", path, "test")


def test_list_signs_finds_all_images_and_tracks_of_real_gtsrb(shared_data):
    signs = list_signs(shared_data / "gtsrb.zip")
    assert (len(signs["train"]), len(signs["test"])) == (39_209, 12_630)
    assert len({sign.track for sign in signs["train"]}) == 1307
