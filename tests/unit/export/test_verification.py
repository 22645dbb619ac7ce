from types import SimpleNamespace

import keras
import numpy as np
import pytest

from keras_stn.export import ExportError
from keras_stn.export.signatures import SignatureSet
from keras_stn.export.verification import verify_export, verify_quantized_export
from keras_stn.models.export_spec import ExportSpec

from support.export_cases import SEARCH_IMAGES, build_search_model

IMAGES = SEARCH_IMAGES.repeat(2, axis=0)[:8]
FLOAT32_OUTPUTS = {
    "probabilities": np.full((8, 2), 0.5),
    "confidence": np.full(8, 0.5),
    "corners": np.zeros((8, 4, 2)),
    "outputs": np.linspace(0, 100, 8),
    "aligned": np.zeros((8, 4, 4, 1)),
}


@pytest.fixture(scope="module")
def signatures():
    keras.utils.set_random_seed(0)
    return SignatureSet(build_search_model(starts=2, steps=0), aligner_only=True)


def verify_with_angle_offsets(signatures, get_offsets):
    """Verifies a fake export that adds `get_offsets(images)` to the model's angles."""

    def run(_, images):
        outputs = signatures.model.align(images)
        return {**outputs, "angle": outputs["angle"] + get_offsets(images)}

    verify_export(signatures, run, IMAGES)


def is_last_image_without_noise(images):
    return (images == IMAGES[-1]).all(axis=(1, 2, 3))


def test_verify_export_accepts_mismatch_that_noise_removes(signatures):
    verify_with_angle_offsets(signatures, lambda images: 5 * is_last_image_without_noise(images))


def test_verify_export_rejects_persistent_mismatch_of_one_image(signatures):
    with pytest.raises(ExportError, match=r"angle differs .* by up to 5, expected at most 0\.5 "):
        verify_with_angle_offsets(signatures, lambda images: 5 * (np.arange(len(images)) == 6))


def test_verify_export_enforces_max_mismatch_rate(signatures):
    rng = np.random.default_rng(0)
    with pytest.raises(ExportError, match=r"angle differs .* by up to 5"):
        verify_with_angle_offsets(signatures, lambda images: 5 * (rng.random(len(images)) < 0.6))


def test_verify_export_rejects_nan_without_retrying(signatures):
    with pytest.raises(ExportError, match="angle is not finite"):
        verify_with_angle_offsets(
            signatures, lambda images: np.where(is_last_image_without_noise(images), np.nan, 0)
        )


def test_verify_export_wraps_runtime_error(signatures):
    def run(_, images):
        raise RuntimeError("node 3 failed")

    with pytest.raises(ExportError, match="does not run: node 3 failed"):
        verify_export(signatures, run, IMAGES)


def test_verify_export_scales_size_dependent_tolerance():
    def make_outputs(images, offset=0.0):
        return {"corners": np.full((len(images), 4, 2), offset)}

    def run(_, images):
        return make_outputs(images, offset=0.03)

    spec = ExportSpec(
        compute_outputs=None,
        compute_reference_outputs=make_outputs,
        tracked_layer=None,
        size_dependent_outputs=("corners",),
    )
    signatures = SimpleNamespace(spec=spec, extra_endpoints={})
    verify_export(signatures, run, np.zeros((2, 8, 640, 1), "uint8"))
    with pytest.raises(ExportError, match=r"corners differs .* expected at most 0\.02 "):
        verify_export(signatures, run, np.zeros((2, 8, 320, 1), "uint8"))


def verify_quantized_with_offset(name, offset, row_count):
    """Verifies fake quantized outputs, in which the first rows of output `name` are shifted."""
    shifted = FLOAT32_OUTPUTS[name].copy()
    shifted[:row_count] += offset
    verify_quantized_export(
        lambda _, images: {**FLOAT32_OUTPUTS, name: shifted},
        lambda _, images: FLOAT32_OUTPUTS,
        IMAGES,
        "int8",
    )


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("probabilities", 0.15), ("confidence", 0.15), ("corners", 0.05 * 24), ("outputs", 15)],
)
def test_verify_quantized_export_enforces_tolerance(name, tolerance):
    verify_quantized_with_offset(name, 0.99 * tolerance, row_count=8)
    with pytest.raises(ExportError, match=f"{name} differs between precision='int8' and float32"):
        verify_quantized_with_offset(name, 1.01 * tolerance, row_count=5)


def test_verify_quantized_export_accepts_minority_of_outliers():
    verify_quantized_with_offset("probabilities", 0.5, row_count=3)


def test_verify_quantized_export_rejects_nan_in_any_output():
    with pytest.raises(ExportError, match="aligned is not finite at precision='int8'"):
        verify_quantized_with_offset("aligned", np.nan, row_count=1)
