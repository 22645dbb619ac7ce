"""Comparison with tensorflow-addons, which runs in the interpreter named by `ADDONS_PYTHON`."""

import json
import os
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import addons

from support import addons_cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def addons_recording(tmp_path_factory):
    """The arrays that `addons_cases.py` writes under the real Addons."""
    if "ADDONS_PYTHON" not in os.environ:
        pytest.skip("needs ADDONS_PYTHON, an interpreter with the addons dependency group")
    output_path = tmp_path_factory.mktemp("addons") / "expected.npz"
    command = [os.environ["ADDONS_PYTHON"], "-I", addons_cases.__file__, output_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return dict(np.load(output_path))


def test_signatures_match_addons(addons_recording):
    actual = {name: addons_cases.list_parameters(getattr(addons, name)) for name in addons.__all__}
    assert actual == json.loads(str(addons_recording["signatures"]))


def test_results_match_addons(addons_recording):
    results = addons_cases.compute_results(addons)
    assert ["signatures", *results] == list(addons_recording)
    for case_name, actual in results.items():
        expected = addons_recording[case_name]
        tolerance = 1e-4 * np.abs(expected[np.isfinite(expected)]).max()
        assert_allclose(actual, expected, rtol=1e-5, atol=tolerance, err_msg=case_name, strict=True)
