import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

from keras_stn import CornerCascade

from support.smooth_images import make_smooth_images

IMAGES = ops.array(make_smooth_images(1))
INITIAL_CORNERS = np.float32([[[-0.5, -0.4], [0.6, -0.5], [0.5, 0.5], [-0.4, 0.6]]])


@pytest.fixture(scope="module")
def cascade():
    keras.utils.set_random_seed(0)
    return CornerCascade()


def test_only_edge_stages_narrow_their_search_radius(cascade):
    radii = [result.search_radius for result in cascade.run_stages(IMAGES)]
    assert radii == pytest.approx([1, 0.3, 0.3, 0.12, 0.04])


def test_initial_corners_replace_the_find_stage(cascade):
    results = cascade.run_stages(IMAGES, ops.array(INITIAL_CORNERS), stage_indices=[0, 1, 3])
    assert [result.stage.name for result in results] == ["page", "edges"]
    assert_allclose(results[0].input_corners, INITIAL_CORNERS)


@pytest.mark.parametrize("stages", [["find"], ["page", "find"], ["page", "corners"]])
def test_cascade_rejects_invalid_stages(stages):
    with pytest.raises(ValueError, match=r"stages is \[.*with at least one page"):
        CornerCascade(stages)
