import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import SupportMask


def test_mask_keeps_the_dilated_object_on_a_light_background():
    templates = np.full((2, 7, 7, 1), 200.0)
    templates[0, 3, 3] = 0
    templates[1, 1, 1] = 100
    templates[1, 5, 5] = 197  # Below the threshold.
    mask = SupportMask(grow=1)
    mask.adapt(templates)
    expected = np.full((2, 7, 7, 1), 200.0)
    expected[0, 2:5, 2:5] = expected[1, :3, :3] = 9
    assert_array_equal(mask(np.full((1, 2, 7, 7, 1), 9.0))[0], expected)


def test_mask_rejects_a_threshold_of_one():
    with pytest.raises(ValueError, match="threshold is 1, expected a fraction below 1"):
        SupportMask(threshold=1)
