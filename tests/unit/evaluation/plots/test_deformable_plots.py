from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from keras_stn.evaluation import class_view_grid, template_sheet

CLASS_COUNT = 14
IMAGES = np.random.default_rng(0).uniform(0, 255, (CLASS_COUNT, 8, 8, 1)).astype("float32")
SCORES = np.roll(np.arange(CLASS_COUNT, dtype=float), 3)[None]
"""Class 2 has the highest score, and classes 3 and 4 have the lowest."""
STUB_MODEL = SimpleNamespace(
    num_classes=CLASS_COUNT,
    class_names=[str(index) for index in range(CLASS_COUNT)],
    class_views=lambda images: {"views": IMAGES[None] / 2, "scores": SCORES},
    templates=lambda images, labels: images[:, ::-1],
)


def list_colored_captions(figure):
    captions = [(axes.get_title(), axes.title.get_color()) for axes in figure.axes]
    return [(caption, color) for caption, color in captions if color != "black"]


def test_class_view_grid_shows_12_best_classes_in_index_order():
    _, *class_axes = class_view_grid(STUB_MODEL, IMAGES[:1], [2]).axes
    expected_classes = [0, 1, 2, *range(5, CLASS_COUNT)]
    for axes, class_index in zip(class_axes, expected_classes, strict=True):
        expected = IMAGES[class_index, ..., 0] / 2 / IMAGES[0].max()
        assert_allclose(axes.images[0].get_array(), expected, atol=1e-6)


def test_class_view_grid_colors_prediction_by_correctness():
    correct, incorrect = (class_view_grid(STUB_MODEL, IMAGES[:1], [label]) for label in (2, 5))
    assert list_colored_captions(correct) == [("2\n13.00", "green")]
    assert list_colored_captions(incorrect) == [("2\n13.00", "red")]


def test_template_sheet_wraps_after_12_classes():
    grid = np.reshape(template_sheet(STUB_MODEL, IMAGES, np.arange(CLASS_COUNT)).axes, (6, 12))
    assert [axes.get_title() for axes in grid[3] if axes.get_visible()] == ["12", "13"]
    expected_template = IMAGES[13, ::-1, :, 0] / IMAGES[13].max()
    assert_allclose(grid[4, 1].images[0].get_array(), expected_template, atol=1e-6)
