import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn.evaluation import Confusion, save_figures
from keras_stn.evaluation.plots.common import create_figure, truncate_label
from keras_stn.evaluation.plots.history import plot_history


@pytest.mark.parametrize(
    ("name", "expected"),
    [("abcdef", "abcdef"), ("abcdefg", "ab…efg"), ("a\nb", "a b")],
)
def test_truncate_label_fits_max_length(name, expected):
    assert truncate_label(name, 6) == expected


def test_save_figures_appends_note_to_title(tmp_path):
    figure = create_figure("Title", width=2, height=1)
    save_figures({"figure.png": figure}, tmp_path / "new", " (note)")
    assert figure.get_suptitle() == "Title (note)"
    with Image.open(tmp_path / "new" / "figure.png") as image:
        assert image.size == (220, 110)


@pytest.mark.filterwarnings("error")
def test_save_figures_suppresses_missing_glyph_warning(tmp_path):
    save_figures({"figure.png": create_figure("猫", width=2, height=1)}, tmp_path)


def test_confusion_figure_normalizes_each_row():
    (axes,) = Confusion([0, 0, 0, 0], [0, 0, 0, 1], ["cat", "dog"]).figure().axes
    assert_allclose(axes.images[0].get_array() ** 2, [[0.75, 0.25], [0, 0]])


def test_confusion_figure_annotates_nonzero_cells():
    (axes,) = Confusion([0, 0, 0, 0], [0, 0, 0, 1], ["cat", "dog"]).figure().axes
    annotations = [(text.get_position(), text.get_text(), text.get_color()) for text in axes.texts]
    assert annotations == [((0, 0), "3", "white"), ((1, 0), "1", "black")]


def test_confusion_figure_shows_first_400_classes_without_annotations():
    figure = Confusion([0], [0], [str(index) for index in range(401)]).figure()
    assert figure.get_suptitle() == "Confusion matrix of the first 400 classes"
    assert figure.axes[0].images[0].get_array().shape == (400, 400)
    assert not figure.axes[0].texts


def test_plot_history_skips_records_without_metric():
    history = [{"step": 1, "loss": 4.0}, {"step": 2, "loss": 3.0, "pose_error": 0.5}]
    figure = plot_history(history)
    curves = {axes.get_title(): axes.lines[0].get_xydata().tolist() for axes in figure.axes}
    assert curves == {"loss": [[1, 4], [2, 3]], "pose error": [[2, 0.5]]}
