from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from keras_stn.rectification.orientation import estimate_quarter_rotations

from support.document_images import (
    PAGE_ASPECT_RATIO,
    find_marker_corner,
    project_page_corners,
    render_document_image,
)


@pytest.mark.parametrize("angle", [5, 95, 185, 275])
def test_upright_rotates_page_to_reading_orientation(align_inputs, angle):
    corners = project_page_corners(PAGE_ASPECT_RATIO, (10, 10, angle), (1600, 1200))
    render_document_image(corners, size=(1600, 1200)).save("inputs/a.jpg")
    assert find_marker_corner(Image.open(align_inputs()[0].page)) == angle // 90
    assert find_marker_corner(Image.open(align_inputs(upright=True)[0].page)) == 0


def test_estimate_quarter_rotations_rejects_untrained_classifier():
    model = SimpleNamespace(run=lambda signature, tiles: {"turns": np.zeros((len(tiles), 4))})
    with pytest.raises(ValueError, match="requires a trained orientation classifier"):
        estimate_quarter_rotations(np.zeros((90, 60), "uint8"), model)
