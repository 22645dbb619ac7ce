"""The settings that the recipes of all classifiers share."""

import dataclasses
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

from keras_stn.data import Augmentation
from keras_stn.data.datasets.registry import get_dataset
from keras_stn.recipes.base import (
    BaseRecipe,
    validate_fraction_below_one,
    validate_optional_non_negative,
    validate_settings_dict,
)
from keras_stn.validation import validate_non_negative

CUSTOM_DATASET = "own"
"""The stored value of `ClassRecipe.dataset` for images that the user supplies."""

_AUGMENTATION_KEYS = frozenset(field.name for field in dataclasses.fields(Augmentation))
_IMAGE_KEYS = frozenset({"size", "channels", "keep_aspect"})


@dataclass(frozen=True)
class ClassRecipe(BaseRecipe):
    """The settings that all classifiers share, in addition to those of `BaseRecipe`.

    Attributes:
        dataset: A name in `keras_stn.data.DATASETS`, or `"own"` for a custom dataset: the images
            that are passed to `train`.
        model: The name of the model's class.
        network: Keyword arguments of the model's constructor.
        augmentation: Keyword arguments of `keras_stn.data.Augmentation`.
        balance: The strength of class balancing. A class is sampled in proportion to its size to
            the power `1 - balance`, so 0 keeps the data's frequencies and 1 makes them equal.
        label_smoothing: The label smoothing of the loss, in [0, 1).
        start: The initial model to fine-tune: a preset, a run directory or a `.keras` file. It
            trains at 30% of `learning_rate`, and keeps its network, preprocessing and precision.
        images: The `size`, `channels` and `keep_aspect` arguments of `load_images`, for a custom
            dataset.
        epochs: The minimum number of epochs on a custom dataset. `steps` is raised to reach it.
        seen: The metadata of a custom dataset: its preprocessing, class names and digest. `train`
            fills it in, so do not set it.
    """

    dataset: str
    model: str = ""
    network: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    augmentation: dict[str, Any] = field(default_factory=dict)
    balance: float = 0.0
    label_smoothing: float = 0.0
    start: str | None = None
    images: dict[str, Any] = field(default_factory=dict)
    epochs: float | None = None
    seen: dict[str, Any] | None = None

    # The valid keys of `network`.
    network_keys: ClassVar[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_settings_dict("network", self.network, self.network_keys)
        validate_settings_dict("augmentation", self.augmentation, _AUGMENTATION_KEYS)
        validate_non_negative("balance", self.balance)
        validate_fraction_below_one("label_smoothing", self.label_smoothing)
        validate_settings_dict("images", self.images, _IMAGE_KEYS)
        validate_optional_non_negative("epochs", self.epochs)
        if self.dataset != CUSTOM_DATASET:
            get_dataset(self.dataset)  # raises for an unknown name
            self._validate_unset(
                "images", "epochs", reason=f"dataset is {self.dataset!r}, not 'own'"
            )
        if self.start is not None:
            self._validate_unset("network", "images", reason="start supplies it")

    def override(self, settings: dict[str, Any]) -> Self:
        """Returns a copy with some settings replaced.

        Setting `steps` without `epochs` clears `epochs`, and setting `epochs` without `steps`
        lowers `steps` to 1, so that the setting given alone determines the length of training.

        Args:
            settings: New values by field name. A dotted name, such as `"network.stages"`, sets one
                key of a dict field.

        Returns:
            The validated copy.

        Raises:
            ValueError: If a name is not a field, or a value is invalid.
        """
        if settings.get("epochs"):
            settings = {"steps": 1, **settings}
        elif "steps" in settings:
            settings = {"epochs": None, **settings}
        return super().override(settings)

    def _validate_unset(self, *field_names: str, reason: str) -> None:
        for name in field_names:
            if value := getattr(self, name):
                raise ValueError(f"{name} is {value!r}, expected it to be unset because {reason}")
