from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

from keras_stn import align_photos
from keras_stn.annotations.corner_labels import read_corner_labels
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.io.images import read_pixels
from keras_stn.io.manifest import MANIFEST_FILE
from keras_stn.rectification.pipeline import open_aligner

from support.annotation_files import CORNER_HEADER
from support.document_images import (
    DOCUMENT_CORNERS,
    DOCUMENT_IMAGE,
    PAGE_ASPECT_RATIO,
    make_background,
    project_page_corners,
    render_document_image,
)
from support.image_files import STORED_FOR_ORIENTATION, save_frames

MODES = {
    "x/y/b.PNG": "RGBA",
    "c.webp": "RGB",
    "d.TIFF": "CMYK",
    "e.HEIC": "RGB",
    "f.png": "P",
    "g.JPG": "L",
    "h.jpeg": "CMYK",
}
ORIENTED_FILES = [
    *((orientation, "jpg") for orientation in STORED_FOR_ORIENTATION),
    *((orientation, suffix) for orientation in (6, 7) for suffix in ("png", "webp", "tif", "heic")),
]


def assert_documents_detected(results, expected_count):
    assert len(results) == len(read_corner_labels(Path("pages"))) == expected_count
    for result in results:
        assert_allclose(result.corners, DOCUMENT_CORNERS, atol=2, err_msg=str(result))
        with Image.open(result.page) as page:
            assert page.width / page.height == pytest.approx(PAGE_ASPECT_RATIO, rel=0.02)


def test_align_photos_reads_every_format_and_mode(align_inputs, input_directory):
    (input_directory / "x" / "y").mkdir(parents=True)
    for name, mode in MODES.items():
        DOCUMENT_IMAGE.convert(mode).save(input_directory / name)
    gray_16_bit = np.asarray(DOCUMENT_IMAGE.convert("L")).astype("uint16") * 257
    Image.fromarray(gray_16_bit).save(input_directory / "i.png")
    assert_documents_detected(align_inputs(), expected_count=9)


def test_align_photos_applies_every_orientation(align_inputs, input_directory):
    for orientation, suffix in ORIENTED_FILES:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        stored = Image.fromarray(STORED_FOR_ORIENTATION[orientation](np.asarray(DOCUMENT_IMAGE)))
        stored.save(input_directory / f"{orientation}.{suffix}", exif=exif.tobytes())
    assert_documents_detected(align_inputs(), expected_count=17)


def test_align_photos_mirrors_subdirectories(align_inputs, input_directory):
    (input_directory / "x" / "y").mkdir(parents=True)
    (input_directory / "a.jpg").rename(input_directory / "x" / "y" / "b.JPEG")
    align_inputs()
    assert Path("pages/x/y/b.jpg").is_file()


@pytest.mark.parametrize("name", ["scan.tif", "scan.heic"])
def test_align_photos_writes_page_and_label_for_each_frame(aligner, input_directory, name):
    rotated_corners = project_page_corners(PAGE_ASPECT_RATIO, (-10, 15, 30))
    corners = [DOCUMENT_CORNERS, rotated_corners, DOCUMENT_CORNERS + 30]
    frames = [render_document_image(frame_corners) for frame_corners in corners]
    save_frames(name, frames)
    results = align_photos(aligner, name, "pages")
    assert [result.page.name for result in results] == ["scan-p1.jpg", "scan-p2.jpg", "scan-p3.jpg"]
    labels = read_corner_labels(Path("pages"))
    assert_allclose([label.corners for label in labels], corners, atol=3)
    last_frame = read_pixels(labels[2].image_source)
    assert_allclose(last_frame.mean(axis=0), np.mean(frames[2], axis=0), atol=5)


def test_align_photos_reports_truncated_frame(aligner, input_directory):
    path = Path("scan.tif")
    save_frames(path, [DOCUMENT_IMAGE] * 3)
    path.write_bytes(path.read_bytes()[:-500_000])
    results = align_photos(aligner, path, "pages")
    assert [bool(result.page) for result in results] == [True, True, False]
    assert "scan.tif#3" in results[2].error


def test_align_photos_logs_second_path_to_file(align_inputs, input_directory, caplog):
    (input_directory / "b.jpg").symlink_to("a.jpg")
    assert len(align_inputs()) == 1
    assert f"further paths to one file: 1 ({input_directory / 'b.jpg'})" in caplog.text


def test_align_photos_reports_unreadable_file_in_output_directory(aligner, input_directory):
    (input_directory / "a.jpg").write_text("text")
    (result,) = align_photos(aligner, input_directory, input_directory)
    assert "is not a readable image" in result.error


def test_align_photos_logs_image_without_document(align_inputs, caplog):
    make_background().save("inputs/a.jpg")
    (result,) = align_inputs()
    assert result.page is None and result.error is None
    assert caplog.messages == [f"no document: {result.photo} (confidence {result.confidence:.2f})"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_confidence": 2}, "min_confidence is 2, expected a number from 0 to 1"),
        ({"file_type": "gif"}, "file_type is 'gif', expected one of jpg"),
        ({"quality": 0}, "quality is 0, expected an integer from 1 to 100"),
        ({"corners": "labels.csv"}, "has corners for none of the input images"),
    ],
)
def test_align_photos_rejects_invalid_arguments(align_inputs, arguments, message):
    Path("labels.csv").write_text(CORNER_HEADER)
    with pytest.raises(ValueError, match=message):
        align_inputs(**arguments)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_align_photos_rejects_directory_of_earlier_pages(aligner, align_inputs, has_manifest):
    align_inputs()
    if not has_manifest:
        Path("pages", MANIFEST_FILE).unlink()
    with pytest.raises(ValueError, match="no images to align, other than the pages"):
        align_photos(aligner, "pages", "pages")


@pytest.mark.parametrize("model", ["destnet_mnist", object()], ids=["preset", "object"])
def test_open_aligner_rejects_other_models(model):
    with pytest.raises(ValueError, match="expected a document aligner"):
        open_aligner(model)


def test_open_aligner_rejects_fixed_size_export(monkeypatch):
    monkeypatch.setattr(TFLiteModel, "get_input_shape", lambda *_: (1, 300, 400, 3))
    with pytest.raises(ValueError, match="takes images of one size, 400×300"):
        open_aligner("document_aligner")
