"""What the exports of all models that search have in common."""

import dataclasses

from keras_stn.models.export_spec import ExportSpec

_TOLERANCE_SCALE = 10
"""Rounding can change which of two poses with nearly equal scores the search selects."""
_PROBE_COUNT = 16


def adapt_export_spec_to_search(spec: ExportSpec) -> ExportSpec:
    """Returns `spec` with the tolerances and the batching that a search needs."""
    return dataclasses.replace(
        spec,
        tolerance_scale=_TOLERANCE_SCALE,
        probe_count=_PROBE_COUNT,
        requires_static_batch_size=True,
    )
