"""The structures of inputs and targets that an `AlignedModel` accepts."""

from typing import Any

from keras_stn.layers.base import is_pair
from keras_stn.validation import Tensor

_INPUT_KEYS = {"images", "initial_warp"}
_TARGET_KEYS = {"labels", "perturbation"}


def split_inputs(inputs: Any) -> tuple[Tensor, Tensor | None]:
    """Splits a model's inputs into the images and the initial warp.

    Args:
        inputs: `images`, `[images]`, `[images, initial_warp]`, or a dict with those keys.

    Returns:
        The images, and the initial warp or `None`.

    Raises:
        ValueError: If a dict lacks `images` or has an unknown key.
    """
    if isinstance(inputs, dict):
        if "images" not in inputs or set(inputs) - _INPUT_KEYS:
            raise ValueError(
                f"the input has the keys {sorted(inputs)}, expected images and, optionally, "
                "initial_warp"
            )
        return inputs["images"], inputs.get("initial_warp")
    if is_pair(inputs):
        return inputs[0], inputs[1]
    if isinstance(inputs, list | tuple) and len(inputs) == 1:
        return inputs[0], None
    return inputs, None


def split_targets(targets: Any) -> tuple[Any, Tensor | None]:
    """Splits a model's targets into the labels and the perturbation.

    Args:
        targets: `labels`, or a dict of `labels` and `perturbation`. A dict with neither key is the
            labels of a model with named outputs.

    Returns:
        The labels, and the perturbation or `None`.

    Raises:
        ValueError: If a dict has one of the two keys, but not exactly both.
    """
    if not isinstance(targets, dict) or not _TARGET_KEYS & set(targets):
        return targets, None
    if set(targets) != _TARGET_KEYS:
        raise ValueError(
            f"the target has the keys {sorted(targets)}, expected labels and perturbation"
        )
    return targets["labels"], targets["perturbation"]


def get_labels(targets: Any) -> Any:
    """Returns the `labels` entry of targets, or of sample weights, which Keras structures alike."""
    labels, _ = split_targets(targets)
    return labels
