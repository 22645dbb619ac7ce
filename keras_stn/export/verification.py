"""Compares the outputs of an export with those of its Keras model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from keras_stn.backend.training import trace_with_signature
from keras_stn.export.probe_images import add_noise, compute_size_factor
from keras_stn.export.signatures import DEFAULT_SIGNATURE, SignatureSet
from keras_stn.inference.tflite_model import map_fixed_batches
from keras_stn.models.export_spec import Endpoint, ExportSpec
from keras_stn.validation import Tensor

type _Outputs = Mapping[str, Tensor]

_RELATIVE_TOLERANCE = 1e-3
_DEFAULT_ABSOLUTE_TOLERANCE = 1e-3
_ABSOLUTE_TOLERANCES = {
    "aligned": 0.5,  # gray levels
    "corners": 0.02,  # pixels
    "control_points": 0.02,  # pixels
    "homography": 0.02,
    "angle": 0.05,  # degrees
}

# These three apply to models that amplify rounding errors. Others get one attempt and one image.
_MAX_ATTEMPTS = 16
_SINGLE_IMAGE_CALLS = 4
_MAX_MISMATCH_RATE = 1 / 3
"""The limit on the mean over all attempts. It rejects an export that is only sometimes correct."""

_QUANTIZED_PROBABILITY_TOLERANCE = 0.15
_QUANTIZED_CORNER_TOLERANCE = 0.05
"""As a fraction of the image's longer side."""
_QUANTIZED_CUSTOM_OUTPUT_TOLERANCE = 0.15
"""For the outputs of a `WithAligner`'s downstream model, as a fraction of their range."""


class ExportError(ValueError):
    """A model could not be exported, or its export gave other outputs. No file was written."""


class SignatureRunner(Protocol):
    """Runs one signature of a loaded export, as `TFLiteModel.run` does."""

    def __call__(self, signature: str, **inputs: np.ndarray) -> _Outputs: ...


class _OutputPairs(NamedTuple):
    """The outputs of the export and of the model, for each of several calls."""

    actual: Sequence[_Outputs]
    expected: Sequence[_Outputs]


class _OutputComparison(NamedTuple):
    """The result for one output. `is_mismatch` has one value for each row of all calls."""

    name: str
    is_mismatch: np.ndarray
    max_difference: float
    absolute_tolerance: float


def verify_export(signatures: SignatureSet, run: SignatureRunner, images: np.ndarray) -> None:
    """Checks that every signature of an export gives the outputs of the Keras model.

    The default signature is run on all `images` and on single ones, to cover two batch sizes.

    Args:
        signatures: The signatures that were exported.
        run: Runs the loaded export.
        images: uint8 images, from `select_check_images`.

    Raises:
        ExportError: If the export does not run, or an output is not finite or differs.
    """
    spec = signatures.spec
    _verify_signature(spec, partial(_run_default_signature, spec, run), images)
    for name, endpoint in signatures.extra_endpoints.items():
        # Traced once here, and not again in each attempt.
        traced_function = trace_with_signature(endpoint.function, endpoint.inputs)
        traced_endpoint = endpoint._replace(function=traced_function)
        _verify_signature(spec, partial(_run_endpoint, traced_endpoint, partial(run, name)), images)


def verify_quantized_export(
    run_quantized: SignatureRunner, run_float32: SignatureRunner, images: np.ndarray, precision: str
) -> None:
    """Checks that the median image gets nearly the same outputs as from the float32 export.

    This detects a network that quantization breaks. Only a test set can show a small change in the
    error rate.

    Args:
        run_quantized: Runs the quantized export.
        run_float32: Runs the float32 export.
        images: uint8 images, from `select_check_images`.
        precision: The name of the quantized precision, for the error message.

    Raises:
        ExportError: If an output is not finite, or its median difference is too large.
    """
    actual = run_quantized(DEFAULT_SIGNATURE, images=images)
    expected = run_float32(DEFAULT_SIGNATURE, images=images)
    for name, values in actual.items():
        if not np.isfinite(values).all():
            raise ExportError(
                f"output {name} is not finite at precision={precision!r}. No file was written"
            )
    for name, tolerance in _compute_quantized_tolerances(expected, images).items():
        differences = np.abs(actual[name] - expected[name]).reshape(len(images), -1)
        median_difference = np.median(differences.max(axis=1))
        if not median_difference <= tolerance:
            raise ExportError(
                f"output {name} differs between precision={precision!r} and float32 by a median of "
                f"{median_difference:.3g}, expected at most {tolerance:.3g}. No file was written"
            )


def _compute_quantized_tolerances(expected: _Outputs, images: np.ndarray) -> dict[str, float]:
    """Returns the tolerance of each output that is compared after quantization."""
    tolerances = {}
    for name, values in expected.items():
        if name in ("probabilities", "confidence"):
            tolerances[name] = _QUANTIZED_PROBABILITY_TOLERANCE
        elif name == "corners":
            tolerances[name] = _QUANTIZED_CORNER_TOLERANCE * max(images.shape[1:3])
        elif name.startswith("outputs"):
            tolerances[name] = _QUANTIZED_CUSTOM_OUTPUT_TOLERANCE * np.ptp(values)
    return tolerances


def _run_default_signature(
    spec: ExportSpec, run: SignatureRunner, images: np.ndarray
) -> _OutputPairs:
    expected = spec.compute_reference_outputs(images)
    single_image_count = min(_SINGLE_IMAGE_CALLS if spec.amplifies_rounding else 1, len(images))
    batches = [slice(None), *(slice(index, index + 1) for index in range(single_image_count))]
    return _OutputPairs(
        actual=[run(DEFAULT_SIGNATURE, images=images[rows]) for rows in batches],
        expected=[{name: values[rows] for name, values in expected.items()} for rows in batches],
    )


def _run_endpoint(
    endpoint: Endpoint, run_exported: Callable[..., _Outputs], images: np.ndarray
) -> _OutputPairs:
    calls = endpoint.examples(images)
    (batch_size, *_), _ = next(iter(endpoint.inputs.values()))
    return _OutputPairs(
        actual=[run_exported(**inputs) for inputs in calls],
        expected=[map_fixed_batches(endpoint.function, batch_size, inputs) for inputs in calls],
    )


def _verify_signature(
    spec: ExportSpec, run_both: Callable[[np.ndarray], _OutputPairs], images: np.ndarray
) -> None:
    """Raises unless every row is finite, and matches on `images` or on a noisy copy of them.

    If a model amplifies rounding errors, a mismatch of a correct export depends on the last bits of
    its input, so one gray level of noise removes it. A mismatch of a faulty export persists.
    """
    rng = np.random.default_rng(0)
    size_factor = compute_size_factor(images)
    has_never_matched = np.array(True)
    mismatch_rates = []
    for attempt in range(_MAX_ATTEMPTS if spec.amplifies_rounding else 1):
        try:
            outputs = run_both(add_noise(images, rng) if attempt else images)
        except (RuntimeError, tf.errors.OpError) as error:
            raise ExportError(f"the export does not run: {error}. No file was written") from error
        comparisons = [
            _compare_output(name, outputs, _compute_tolerance(spec, name, size_factor))
            for name in outputs.expected[0]
        ]
        is_mismatch = np.any([comparison.is_mismatch for comparison in comparisons], axis=0)
        has_never_matched = has_never_matched & is_mismatch
        mismatch_rates.append(is_mismatch.mean())
        if not has_never_matched.any() and np.mean(mismatch_rates) <= _MAX_MISMATCH_RATE:
            return
    raise ExportError(_describe_mismatch(comparisons, has_never_matched))


def _compute_tolerance(spec: ExportSpec, output_name: str, size_factor: float) -> float:
    tolerance = _ABSOLUTE_TOLERANCES.get(output_name, _DEFAULT_ABSOLUTE_TOLERANCE)
    tolerance *= spec.tolerance_scale
    if output_name in spec.size_dependent_outputs:
        tolerance *= size_factor
    return tolerance


def _compare_output(name: str, outputs: _OutputPairs, tolerance: float) -> _OutputComparison:
    actual, expected = (
        np.concatenate([np.asarray(call[name], "float32") for call in calls]) for calls in outputs
    )
    if not np.isfinite(actual).all():
        raise ExportError(f"output {name} is not finite in the export. No file was written")
    is_close = np.isclose(actual, expected, rtol=_RELATIVE_TOLERANCE, atol=tolerance)
    is_mismatch = ~is_close.reshape(len(actual), -1).all(axis=1)
    return _OutputComparison(name, is_mismatch, np.abs(actual - expected).max(), tolerance)


def _describe_mismatch(
    comparisons: Sequence[_OutputComparison], has_never_matched: np.ndarray
) -> str:
    """Names the output with the most persistent mismatches, or else with the most mismatches."""

    def count_mismatches(comparison: _OutputComparison) -> tuple[int, int]:
        return (comparison.is_mismatch & has_never_matched).sum(), comparison.is_mismatch.sum()

    worst = max(comparisons, key=count_mismatches)
    return (
        f"output {worst.name} differs between the export and the model by up to "
        f"{worst.max_difference:.3g}, expected at most {worst.absolute_tolerance:.3g} plus "
        f"{_RELATIVE_TOLERANCE:.1%} of its value. No file was written"
    )
