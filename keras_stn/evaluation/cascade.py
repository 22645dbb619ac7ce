"""The error rate of a cascade under fixed random perturbations."""

import numpy as np
import tensorflow as tf

from keras_stn import backend
from keras_stn.data import LabelledImages, perturb
from keras_stn.evaluation.classification import (
    TEST_BATCH_SIZE,
    TEST_SEED,
    ClassScore,
    Score,
    validate_evaluation_data,
)
from keras_stn.models import Cascade
from keras_stn.validation import Size, Tensor


def evaluate(
    model: Cascade,
    data: LabelledImages,
    sigma: float = 0.1,
    window: Size | None = None,
    protocol: str = "baked",
) -> list[Score]:
    """Measures the error rate of a cascade on perturbed and on unperturbed images.

    The perturbations have a fixed seed, so every model is evaluated on the same inputs. In a
    pre-warped image, the seams of the reflected border leak the perturbation to the model, so
    `protocol="baked"` is also evaluated with a constant fill.

    Args:
        model: A cascade, such as a `DeSTNet`.
        data: Unperturbed images at the model's input size, from `load_dataset` or `load_images`.
        sigma: The standard deviation of the perturbation, as in `perturb`.
        window: The `(height, width)` of the central window that the perturbation is defined on.
            Defaults to the model's window.
        protocol: How the perturbation is applied, as in `perturb`: `"baked"` pre-warps the images,
            and `"source"` passes it as the initial warp.

    Returns:
        A `ClassScore` for each perturbed condition, and then one for `"unperturbed"`.

    Raises:
        TypeError: If `model` is not a cascade.
        ValueError: If `data` is empty, is not in 0..255, or has a class that the model lacks.
    """
    if not isinstance(model, Cascade):
        raise TypeError(
            f"model is a {type(model).__name__}, expected a cascade: use evaluate_search or "
            "evaluate_clutter"
        )
    validate_evaluation_data(model, data)
    conditions = _build_conditions(data, sigma, window or model.aligner.window, protocol)

    @backend.trace_with_xla_sampler
    def predict_classes(inputs: Tensor) -> Tensor:
        return tf.argmax(model(inputs, training=False), axis=1)

    scores: list[Score] = []
    for condition, batches in conditions.items():
        predictions = [predict_classes(_cast_to_float32(inputs)) for inputs, _ in batches]
        scores.append(
            ClassScore.from_predictions(condition, np.concatenate(predictions), data, model)
        )
    return scores


def build_perturbed_batches(
    data: LabelledImages, sigma: float, window: Size | None, protocol: str, fill: str = "reflect"
) -> tf.data.Dataset:
    """Returns `(inputs, labels)` batches under the fixed test perturbations. See `perturb`."""
    return perturb(data.batches(TEST_BATCH_SIZE), sigma, window, protocol, fill, TEST_SEED)


def _build_conditions(
    data: LabelledImages, sigma: float, window: Size | None, protocol: str
) -> dict[str, tf.data.Dataset]:
    """Returns the batches of each test condition. The names are storage keys in trial results."""
    name = f"{protocol}, sigma {sigma * 100:g}%"
    if protocol == "baked":
        conditions = {
            f"{name}, {fill} fill": build_perturbed_batches(data, sigma, window, protocol, fill)
            for fill in ("reflect", "constant")
        }
    else:
        conditions = {name: build_perturbed_batches(data, sigma, window, protocol)}
    return conditions | {"unperturbed": data.batches(TEST_BATCH_SIZE)}


def _cast_to_float32(inputs: Tensor | dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
    """Gives unperturbed uint8 batches the dtype of perturbed ones, so that they share a trace."""
    return tf.nest.map_structure(lambda tensor: tf.cast(tensor, "float32"), inputs)
