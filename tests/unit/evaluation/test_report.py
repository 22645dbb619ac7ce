import base64
import html.parser
import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from keras_stn.data import LabelledImages
from keras_stn.evaluation import AngleScore, ClassScore, CornerScore, Score, report
from keras_stn.evaluation.report import REPORT_FILES, write_report

MARKUP = '<script>"&'
MODEL = SimpleNamespace(class_names=[MARKUP, "dog"])
DATA = LabelledImages(
    images=np.arange(50, dtype="uint8").reshape(50, 1, 1, 1) * np.ones((4, 4, 1), "uint8"),
    labels=np.zeros(50, int),
    groups=np.arange(50),
    names=np.array([f"data/train/cats/{MARKUP}{index}.png" for index in range(50)]),
)
CLASS_SCORE = ClassScore.from_predictions("clean", np.repeat([0, 1], [10, 40]), DATA, MODEL)
METADATA = {
    "recipe": {"name": MARKUP, "network": {"stages": 2}, "seen": {"digest": "derived"}},
    "generated_data": True,
    "history": [{"step": 1, "loss": 2.0}],
    "data": {"skipped": [f"{MARKUP}\udcff{index}" for index in range(120)]},
    "precision": "float32",
}


class ParsedReport(html.parser.HTMLParser):
    """The tags, the embedded images, the headings and the table rows of `report.html`."""

    def __init__(self, directory):
        super().__init__()
        self.tags, self.images, self.headings, self.rows = set(), [], [], []
        self.text, self._last_text = "", ""
        self.feed((directory / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._last_text = ""
        if tag == "img":
            self.images.append(dict(attributes))
        elif tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        if tag in ("h1", "h2"):
            self.headings.append(self._last_text)
        elif tag == "td":
            self.rows[-1].append(self._last_text)

    def handle_data(self, data):
        self.text += data
        self._last_text += data


@pytest.fixture(scope="module")
def full_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    Image.new("L", (2, 2)).save(directory / "stages.png")
    scores = [CLASS_SCORE, AngleScore("angle", 3.5, 50)]
    paths = write_report(directory, "Test split", scores, MODEL, DATA, ["stages.png"], METADATA)
    return SimpleNamespace(directory=directory, figure_paths=paths, page=ParsedReport(directory))


def decode_data_url(url):
    assert url.startswith("data:image/png;base64,")
    return base64.b64decode(url.partition(",")[2])


def test_write_report_writes_all_report_files(full_report):
    assert {path.name for path in full_report.directory.iterdir()} == {*REPORT_FILES, "stages.png"}


def test_report_embeds_returned_figures(full_report):
    paths = full_report.figure_paths
    assert [path.name for path in paths] == ["confusion.png", "history.png", "stages.png"]
    embedded = [decode_data_url(image["src"]) for image in full_report.page.images[-3:]]
    assert embedded == [path.read_bytes() for path in paths]


def test_report_has_all_sections(full_report):
    assert full_report.page.headings == [
        MARKUP,
        "Test split",
        "Recall of each class: 20.00% on average",
        "Misclassified images: 36 of 40",
        "Figures",
        "Skipped inputs: 120",
        "Settings and versions",
    ]
    assert "GENERATED" in full_report.page.text


def test_report_escapes_names(full_report):
    assert "script" not in full_report.page.tags
    assert [MARKUP, "20.0%", "10", "50", "dog"] in full_report.page.rows
    assert f"dog, not {MARKUP}" in full_report.page.text


def test_report_lists_each_score(full_report):
    assert full_report.page.rows[:2] == [
        ["clean", "80.00%  (40 of 50; 95% interval 66.96% to 88.76%)"],
        ["angle", "3.50°  (mean of 50)"],
    ]


def test_report_shows_misclassified_images_under_their_file_names(full_report):
    thumbnails = full_report.page.images[: -len(full_report.figure_paths)]
    assert len(thumbnails) == 36
    for image in thumbnails:
        index = int(image["alt"].removeprefix(f"cats/{MARKUP}").removesuffix(".png"))
        assert index >= 10
        pixels = Image.open(io.BytesIO(decode_data_url(image["src"])))
        assert_array_equal(pixels, DATA.images[index, ..., 0])


def test_report_lists_first_100_skipped_inputs(full_report):
    skipped_rows = [row for row in full_report.page.rows if len(row) == 1]
    assert skipped_rows == [[f"{MARKUP}?{index}"] for index in range(100)]


def test_report_lists_settings_without_derived_fields(full_report):
    expected = [["name", MARKUP], ["network", '{"stages": 2}'], ["precision", "float32"]]
    assert full_report.page.rows[-3:] == expected


def test_report_omits_misclassified_images_without_file_names(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "save_figures", lambda *_: (tmp_path / "confusion.png").touch())
    write_report(tmp_path, "Test split", [CLASS_SCORE], MODEL, replace(DATA, names=None), [], {})
    assert "figure" not in ParsedReport(tmp_path).tags


@pytest.mark.parametrize(
    "score",
    [Score("clean", 1, 2), AngleScore("angle", 1, 2), CornerScore("desk", 2, 0, 0, 1, 1, 0, 0, 0)],
    ids=lambda score: type(score).__name__,
)
def test_report_without_class_results_or_metadata_has_only_scores(score, tmp_path):
    assert write_report(tmp_path, "Test split", [score], MODEL, None, [], {}) == []
    page = ParsedReport(tmp_path)
    assert page.headings == ["SimpleNamespace", "Test split"]
    assert page.rows == [[score.condition, score.format_result().strip()]]
    assert "GENERATED" not in page.text
