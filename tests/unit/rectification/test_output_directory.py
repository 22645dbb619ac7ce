"""`align_photos` destroys no file and no row that it cannot write again."""

import csv
import json
import logging
import threading
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn import align_photos
from keras_stn.annotations.corner_labels import read_corner_labels
from keras_stn.io.locks import lock_directory
from keras_stn.io.manifest import MANIFEST_FILE

from support.annotation_files import CORNER_HEADER
from support.document_images import (
    DOCUMENT_CORNERS,
    DOCUMENT_IMAGE,
    PAGE_ASPECT_RATIO,
    project_page_corners,
    render_document_image,
)

OTHER_CORNERS = project_page_corners(PAGE_ASPECT_RATIO, (-10, 15, 30))
OTHER_IMAGE = render_document_image(OTHER_CORNERS)
TABLE = Path("pages/corners.csv")
CORRECTION = "0,0,300,0,300,100,0,100"
COUNTERCLOCKWISE_CORRECTION = "0,0,0,100,300,100,300,0"
CORRECTED_PAGE_SIZE = 300, 100


def read_rows(path=TABLE):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def read_image_names(path=TABLE):
    return [row[0] for row in read_rows(path)[1:]]


def correct_first_row(cells=CORRECTION):
    header, (name, *_, confidence), *other_rows = read_rows()
    rows = header, [name, cells, confidence], *other_rows
    TABLE.write_text("".join(",".join(row) + "\n" for row in rows))


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("pages").glob("[!.]*")}


def read_page_size(results):
    with Image.open(results[0].page) as page:
        return page.size


@pytest.fixture
def colliding_inputs(input_directory):
    """The content of three inputs whose preferred page names collide, ignoring case."""
    DOCUMENT_IMAGE.save(input_directory / "a.png")
    DOCUMENT_IMAGE.save(input_directory / "A-2.jpg")
    return {path.resolve(): path.read_bytes() for path in input_directory.iterdir()}


@pytest.mark.parametrize("output_directory", ["inputs", "inputs/pages", "pages"])
def test_pages_overwrite_neither_inputs_nor_each_other(aligner, colliding_inputs, output_directory):
    for _ in range(2):
        pages = [result.page for result in align_photos(aligner, "inputs", output_directory)]
        assert len({str(path).lower() for path in [*pages, *colliding_inputs]}) == 6
    assert all(path.read_bytes() == content for path, content in colliding_inputs.items())


@pytest.mark.parametrize("output_directory", ["inputs", "inputs/pages", "pages"])
def test_second_run_adds_no_file(aligner, colliding_inputs, output_directory):
    pages = [result.page for result in align_photos(aligner, "inputs", output_directory)]
    files = set(Path().rglob("*"))
    assert [result.page for result in align_photos(aligner, "inputs", output_directory)] == pages
    assert set(Path().rglob("*")) == files


def test_image_with_same_name_keeps_earlier_page_and_row(aligner, align_inputs):
    DOCUMENT_IMAGE.save("a.jpg")
    (first,) = align_inputs()
    (second,) = align_photos(aligner, "a.jpg", "pages")
    assert first.page != second.page
    assert read_image_names() == ["../inputs/a.jpg", "../a.jpg"]


def test_new_content_at_same_path_keeps_earlier_page_and_correction(align_inputs):
    (first,) = align_inputs()
    correct_first_row()
    outputs = read_outputs()
    OTHER_IMAGE.save("inputs/a.jpg")
    (second,) = align_inputs()
    assert_allclose(second.corners, OTHER_CORNERS, atol=3)
    assert second.page != first.page and first.page.read_bytes() == outputs["a.jpg"]
    assert read_outputs()["corners-old-1.csv"] == outputs["corners.csv"]


@pytest.fixture
def edited_page(align_inputs):
    (result,) = align_inputs()
    with Image.open(result.page) as page:
        page.rotate(180).save(result.page, exif=page.getexif())
    return result.page


def test_same_settings_keep_edited_page(align_inputs, edited_page, caplog):
    outputs = read_outputs()
    assert align_inputs()[0].page == edited_page and read_outputs() == outputs
    assert caplog.messages == [f"kept: {edited_page} was edited"]


def test_new_settings_write_next_to_edited_page(align_inputs, edited_page):
    content = edited_page.read_bytes()
    assert align_inputs(size="50x60")[0].page.name == "a-2.jpg"
    assert edited_page.read_bytes() == content


def test_new_settings_replace_unedited_page(align_inputs):
    align_inputs()
    assert read_page_size(align_inputs(size="50x60")) == (50, 60)
    assert set(read_outputs()) == {"a.jpg", "corners.csv"}


def test_missing_manifest_causes_no_duplicate_page(align_inputs):
    align_inputs()
    outputs = read_outputs()
    Path("pages", MANIFEST_FILE).unlink()
    assert align_inputs()[0].confidence < 1 and read_outputs() == outputs


@pytest.mark.parametrize("first_options", [{}, {"corners": TABLE}])
@pytest.mark.parametrize("cells", [CORRECTION, COUNTERCLOCKWISE_CORRECTION])
def test_corrected_row_is_used_by_every_later_run(align_inputs, first_options, cells):
    align_inputs()
    correct_first_row(cells)
    corrected_table = TABLE.read_text()
    for options in first_options, {}, {}:
        assert read_page_size(align_inputs(**options)) == CORRECTED_PAGE_SIZE
        assert TABLE.read_text() == corrected_table
        assert set(read_outputs()) == {"a.jpg", "corners.csv"}


def test_correction_to_no_document_removes_page(align_inputs):
    align_inputs()
    correct_first_row("," * 7)
    assert align_inputs()[0].page is None and set(read_outputs()) == {"corners.csv"}


def test_correction_to_no_document_keeps_edited_page(align_inputs, edited_page):
    correct_first_row("," * 7)
    assert align_inputs()[0].page is None and edited_page.is_file()


def test_invalid_correction_is_reported_without_changes(align_inputs):
    align_inputs()
    correct_first_row("x" + CORRECTION[1:])
    outputs = read_outputs()
    assert 'corners.csv row 2: tl_x is "x"' in align_inputs()[0].error
    assert read_outputs() == outputs


@pytest.fixture(params=[(",", "."), (";", ",")], ids=["decimal_point", "decimal_comma"])
def spreadsheet_table(request, align_inputs):
    """The table after a spreadsheet has saved it with a title and a further column."""
    delimiter, decimal_mark = request.param
    align_inputs()
    header, (name, *numbers) = read_rows()
    rows = (
        ["My scans"],
        ["Note", *map(str.upper, header)],
        ["a note", name, *(number.replace(".", decimal_mark) for number in numbers)],
    )
    content = "".join(delimiter.join(row) + "\r\n" for row in rows).encode("utf-8-sig")
    TABLE.write_bytes(content)
    return content


def test_new_row_preserves_spreadsheet_content_and_dialect(aligner, spreadsheet_table):
    OTHER_IMAGE.save("b.jpg")
    align_photos(aligner, "b.jpg", "pages")
    content = TABLE.read_bytes()
    assert content.startswith(spreadsheet_table) and content.endswith(b"\r\n")
    corners = [label.corners for label in read_corner_labels(TABLE)]
    assert_allclose(corners, [DOCUMENT_CORNERS, OTHER_CORNERS], atol=3)


def test_resaving_table_is_not_a_correction(aligner, align_inputs, spreadsheet_table):
    OTHER_IMAGE.save("b.jpg")
    align_photos(aligner, "b.jpg", "pages")
    assert align_inputs()[0].confidence < 1


def test_user_label_table_gets_no_predicted_row(align_inputs):
    labels = f"{CORNER_HEADER}\n../inputs/a.jpg,{CORRECTION}"
    TABLE.parent.mkdir()
    TABLE.write_text(labels)
    OTHER_IMAGE.save("inputs/b.jpg")
    assert read_page_size(align_inputs()) == CORRECTED_PAGE_SIZE and TABLE.read_text() == labels
    assert read_image_names(TABLE.with_name("corners-new-1.csv")) == ["../inputs/b.jpg"]


def test_labelme_file_supersedes_predicted_rows_but_not_corrections(align_inputs):
    for name in "b", "c":
        OTHER_IMAGE.save(f"inputs/{name}.jpg")
    align_inputs()
    correct_first_row()
    shape = {"shape_type": "rectangle", "points": [[5, 5], [50, 60]]}
    Path("inputs/b.json").write_text(json.dumps({"imagePath": "b.jpg", "shapes": [shape]}))
    labels = read_corner_labels(Path())
    bottom_right_corners = {label.image_source.name: label.corners[2].tolist() for label in labels}
    assert bottom_right_corners == {"a.jpg": [300, 100], "b.jpg": [50, 60]}


@pytest.fixture
def waiting_event():
    """An event that is set when a writer logs that it is waiting for a lock."""
    event, logger = threading.Event(), logging.getLogger("keras_stn.io.locks")

    def set_event(record):
        event.set()
        return True

    logger.addFilter(set_event)
    yield event
    logger.removeFilter(set_event)


def test_concurrent_writer_waits_and_keeps_other_rows(align_inputs, waiting_event):
    thread = threading.Thread(target=align_inputs)
    with lock_directory(Path("pages")):
        thread.start()
        assert waiting_event.wait(timeout=60) and not read_outputs()
        TABLE.write_text(f"{CORNER_HEADER},confidence\nb.jpg,,,,,,,,,0\n")
    thread.join()
    assert read_image_names() == ["b.jpg", "../inputs/a.jpg"]
