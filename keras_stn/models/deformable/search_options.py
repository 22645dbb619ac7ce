"""The options that a `DeformableClassifier` passes to its `LatentTransformSearch`."""

from collections.abc import Iterable
from typing import Any, TypedDict

import keras

from keras_stn.geometry.registry import FamilyLike
from keras_stn.models.deformable.class_stn import ClassSTN
from keras_stn.models.deformable.search_config import BeamSizes, Starts
from keras_stn.models.deformable.search_layer import LatentTransformSearch
from keras_stn.models.network_notation import (
    AUTO,
    resolve_classifier,
    resolve_network,
    resolve_normalization,
    resolve_view_size,
)
from keras_stn.validation import Shape, Size, validate_integer

_DEFAULT_VIEW_SIZE = 32


class SearchOptions(TypedDict, total=False):
    """Any of `LatentTransformSearch`'s arguments except `classifier`."""

    family: FamilyLike
    proposer: ClassSTN | None
    starts: Starts | None
    mirror: bool
    steps: int
    refine: str
    step_size: float | None
    decay: float
    penalty: float
    keep: BeamSizes | None
    output_size: Size | None
    normalization: str | None
    round_view: bool
    fill_mode: str
    fill_value: float
    chunk_size: int | None


SEARCH_OPTIONS = SearchOptions.__optional_keys__


def validate_option_names(names: Iterable[str]) -> None:
    """Raises `ValueError` if any of `names` is not in `SEARCH_OPTIONS`."""
    if unknown_names := set(names) - SEARCH_OPTIONS:
        raise ValueError(
            f"the search has no option {', '.join(sorted(unknown_names))}, expected any of "
            f"{', '.join(sorted(SEARCH_OPTIONS))}"
        )


def build_search(
    input_shape: Shape,
    num_classes: int | None,
    classifier: str | keras.Layer,
    options: dict[str, Any],
) -> LatentTransformSearch:
    """Builds the search layer from `DeformableClassifier`'s arguments.

    Args:
        input_shape: `(height, width, channels)`.
        num_classes: The number of classes, or `None` if `classifier` has its own last layer.
        classifier: A network, or its notation.
        options: A value for each of `SEARCH_OPTIONS`. `proposer` may be the notation of a trunk,
            and `output_size`, `normalization` and `round_view` may be `AUTO`.

    Returns:
        The layer, not yet built.
    """
    options = dict(options)
    networks = [resolve_classifier(classifier, num_classes)]
    if options["output_size"] == AUTO:
        options["output_size"] = resolve_view_size(
            input_shape[:2], classifier, networks[0], _DEFAULT_VIEW_SIZE
        )
    if isinstance(options["proposer"], str):
        validate_integer("num_classes", num_classes, minimum=2)
        networks.append(resolve_network(options["proposer"]))
    (network, *trunks), normalization = resolve_normalization(networks, options["normalization"])
    options["normalization"] = normalization
    if trunks and num_classes:
        options["proposer"] = ClassSTN(trunks[0], num_classes, options["family"], normalization)

    search = LatentTransformSearch(network, **options, name="search")
    if search.round_view == AUTO:  # It depends on `starts`, whose default the layer resolves.
        height, width, _ = input_shape
        is_square = height is not None and height == width
        search.round_view = search.search_config.has_rotation_starts and is_square
    return search
