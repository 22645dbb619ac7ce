"""The settings that every recipe has: the training budget and the optimizer."""

import dataclasses
import json
import os
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import keras

from keras_stn.geometry import TransformFamily
from keras_stn.validation import validate_integer, validate_keys, validate_non_negative

_OPTIMIZERS = "muon", "adamw", "sgd"
_SCHEDULES = "cosine", "step"
_PRECISIONS = "auto", "float32", "mixed_float16", "mixed_bfloat16"


@dataclass(frozen=True)
class BaseRecipe:
    """The settings that all recipes share.

    A recipe is immutable data. `run.json` and trial keys store its fields by name and in order.

    Attributes:
        name: The name of the default run directory, `runs/<name>`.
        steps: The number of training steps.
        batch_size: The number of images in each step, over all replicas.
        minutes: The time limit of training, or `None` for no limit. If `steps` would exceed it,
            the schedule is shortened to end in time, and the result then depends on the machine.
        optimizer: `"muon"` (Muon for convolution kernels and AdamW for all other weights),
            `"adamw"` or `"sgd"`.
        schedule: `"cosine"` is a short linear warm-up and a cosine decay. `"step"` divides the
            learning rate by 10 after half of the steps.
        learning_rate: The peak learning rate.
        weight_decay: The decoupled weight decay, as in Keras optimizers. 0 disables it.
        validation: The fraction of the training groups to hold out and report on instead of the
            test split. If the dataset has a validation split, any positive value selects that
            split. Use it to tune settings.
        precision: The dtype policy of training: `"float32"`, `"mixed_float16"` or
            `"mixed_bfloat16"`. `"auto"` is `"mixed_bfloat16"` on a CPU with native bfloat16
            instructions and no GPU, and `"float32"` elsewhere.
        seed: The seed of the initial weights, the batch order and the augmentation.
    """

    name: str
    _: KW_ONLY
    steps: int = 4000
    batch_size: int = 128
    minutes: float | None = None
    optimizer: str = "muon"
    schedule: str = "cosine"
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    validation: float = 0.0
    precision: str = "auto"
    seed: int = 0

    # The valid values of a subclass's `model` field, which identify the class of a stored recipe.
    model_names: ClassVar[tuple[str, ...]] = ()
    # The fields that count a part of `steps`.
    phase_fields: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        validate_integer("steps", self.steps, minimum=1)
        validate_integer("batch_size", self.batch_size, minimum=1)
        validate_optional_non_negative("minutes", self.minutes)
        validate_choice("optimizer", self.optimizer, _OPTIMIZERS)
        validate_choice("schedule", self.schedule, _SCHEDULES)
        validate_non_negative("learning_rate", self.learning_rate)
        validate_non_negative("weight_decay", self.weight_decay)
        validate_fraction_below_one("validation", self.validation)
        validate_choice("precision", self.precision, _PRECISIONS)
        validate_integer("seed", self.seed, minimum=0)

    def override(self, settings: dict[str, Any]) -> Self:
        """Returns a copy with some settings replaced.

        Args:
            settings: New values by field name. A dotted name, such as `"network.stages"`, sets one
                key of a dict field.

        Returns:
            The validated copy.

        Raises:
            ValueError: If a name is not a field, or a value is invalid.
        """
        values = self._get_field_values()
        for name, value in settings.items():
            field_name, _, key = name.partition(".")
            if field_name not in values or (key and not isinstance(values[field_name], dict)):
                raise ValueError(f"the setting is {name!r}, expected one of {', '.join(values)}")
            values[field_name] = {**values[field_name], key: value} if key else value
        return type(self)(**values)

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as JSON values. A Keras layer is reduced to the name of its class."""
        return json.loads(json.dumps(self._get_field_values(), default=_convert_to_json))

    def _get_field_values(self) -> dict[str, Any]:
        """Returns the fields without copying them, unlike `dataclasses.asdict`."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raises `ValueError` unless `value` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, expected one of {', '.join(choices)}")


def validate_optional_non_negative(name: str, value: float | None) -> None:
    """Raises `ValueError` unless `value` is `None` or a finite number that is at least 0."""
    if value is not None:
        validate_non_negative(name, value)


def validate_fraction(name: str, value: float) -> None:
    """Raises `ValueError` unless `value` is in [0, 1]."""
    validate_non_negative(name, value)
    if value > 1:
        raise ValueError(f"{name} is {value!r}, expected a fraction from 0 to 1")


def validate_fraction_below_one(name: str, value: float) -> None:
    """Raises `ValueError` unless `value` is in [0, 1)."""
    validate_non_negative(name, value)
    if value >= 1:
        raise ValueError(f"{name} is {value!r}, expected a fraction below 1")


def validate_settings_dict(name: str, value: object, allowed_keys: Collection[str]) -> None:
    """Raises `ValueError` unless `value` is a dict whose keys are all in `allowed_keys`."""
    if not isinstance(value, dict):
        raise ValueError(f"{name} is {value!r}, expected a dict of settings")
    validate_keys(name, value, set(allowed_keys))


def _convert_to_json(value: Any) -> Any:
    """Converts a layer, a transform family, a NumPy value or a path."""
    if isinstance(value, keras.Layer):
        return f"a {type(value).__name__}"  # resuming compares this text with the stored recipe
    if isinstance(value, TransformFamily):
        return keras.saving.serialize_keras_object(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value)
