"""Evaluates a stored model of any family."""

from keras_stn.io.paths import PathArg
from keras_stn.models.loading import from_preset
from keras_stn.training.registry import find_task_class
from keras_stn.training.tasks.base import Evaluation


def evaluate_stored_model(
    model_path: PathArg,
    data: PathArg | None = None,
    *,
    sigma: float | None = None,
    protocol: str | None = None,
) -> Evaluation:
    """Loads a model and evaluates it by the protocol of its family and recipe.

    Args:
        model_path: A preset, a run directory or a `.keras` file.
        data: A copy of the model's public dataset, whose test split is used, or the user's own
            labeled images. Images that the model was trained on are excluded.
        sigma: The perspective noise for a cascade, instead of its recipe's.
        protocol: The noise protocol for a cascade, instead of its recipe's.

    Returns:
        The scores, their summary, and a method that writes the report or the figures.

    Raises:
        ValueError: If the model predicts neither classes nor documents, or if `sigma` or
            `protocol` is given for a model that is not a cascade.
    """
    model = from_preset(model_path)
    task_class = find_task_class(model)
    if task_class is None:
        raise ValueError(f"the model is a {type(model).__name__}, which has no classes to score")
    options = {"sigma": sigma, "protocol": protocol}
    noise_settings = {name: value for name, value in options.items() if value is not None}
    if noise_settings and not task_class.accepts_noise_settings:
        option_name = next(iter(noise_settings))
        raise ValueError(f"--{option_name} is for cascades: this model is scored without noise")
    return task_class.evaluate_stored_model(model, model_path, data, noise_settings)
