import numpy as np
import pytest

from keras_stn.models.deformable.reference_pose import estimate_reference_pose


def test_estimate_reference_pose_ignores_outliers():
    angles = np.array([178.0, -174.0, -178.0, 90.0, 170.0])
    mirrored = np.array([True, True, True, True, False])
    angle, is_mirrored = estimate_reference_pose(angles, mirrored)
    assert np.degrees(angle) == pytest.approx(-178, abs=0.01)
    assert is_mirrored
