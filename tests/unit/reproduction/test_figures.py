import numpy as np
import pytest

from keras_stn import Recipe
from keras_stn.reproduction.figures import plot_class_means, plot_error_curves
from keras_stn.reproduction.table_spec import Row, RowOutcomes, Trial

TRIAL = Trial(Recipe("destnet", "gtsrb", sigma=0.1))
ROW = Row("GTSRB, DeSTNet-4", "source", None, TRIAL)
DIFFERENCE_ROW = ROW._replace(name="GTSRB, difference", baseline_trial=TRIAL)


@pytest.mark.parametrize(
    ("class_count", "channel_count", "tile_count"),
    [pytest.param(43, 3, 22, id="every second mean"), pytest.param(10, 1, 20, id="with variances")],
)
def test_class_means_have_one_strip_per_model(class_count, channel_count, tile_count):
    outcomes = {
        "means": np.zeros((2, class_count, 4, 4, channel_count)),
        "variances": np.zeros((2, class_count, 4, 4, 1)),
    }
    figures = plot_class_means([RowOutcomes(ROW, outcomes), RowOutcomes(DIFFERENCE_ROW, outcomes)])
    (axes,) = figures["gtsrb_class_means.png"].axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["Initial, σ=10%", "DeSTNet-4, σ=10%"]
    assert [image.get_array().shape[:2] for image in axes.images] == [(4, 4 * tile_count)] * 2


def test_error_curves_omit_difference_rows():
    outcomes = {"error": np.array([0.01, 0.03])}
    assert plot_error_curves([RowOutcomes(DIFFERENCE_ROW, outcomes)]) == {}
    assert list(plot_error_curves([RowOutcomes(ROW, outcomes)])) == ["error_curves.png"]
