"""The settings of a cascade's training run."""

from dataclasses import dataclass
from typing import ClassVar

from keras_stn.data import Perturbation
from keras_stn.models.cascade.aligned_model import ALIGNER_CLIPNORM
from keras_stn.models.cascade.variants import ALIGNER_OPTIONS
from keras_stn.recipes.base import validate_choice, validate_optional_non_negative
from keras_stn.recipes.classification import ClassRecipe
from keras_stn.validation import validate_integer, validate_non_negative


@dataclass(frozen=True)
class Recipe(ClassRecipe):
    """The settings of a cascade, in addition to those of `ClassRecipe` and `BaseRecipe`.

    Attributes:
        model: `"DeSTNet"`, `"CSTN"`, `"ICSTN"`, `"STN"` or `"Unaligned"`. Its `window` is that of
            the dataset unless `network` sets it.
        sigma: The standard deviation of the perspective noise, as a fraction of the window's side.
            `None` selects the dataset's default.
        protocol: How the noise is applied: `"baked"` warps the image itself, and `"source"` passes
            the clean image with the noise as its `initial_warp`.
        fill: The fill mode of warped training images: one of `Warp`'s, or `"mixed"`, which divides
            each batch among reflect, constant and nearest.
        clean_share: The fraction of training images that get no noise.
        aligner_lr_ratio: The aligner's learning rate divided by the classifier's. `None` selects 1
            with corner supervision and the cosine schedule, which has a warm-up, and otherwise
            0.03.
        corner_weight: The weight of the corner loss. 0 trains on class labels only.
        aligner_delay: The number of initial steps during which the aligner is not updated.
        aligner_clipnorm: The maximum norm of the gradient that one image's loss gives a stage's
            update, or `None` for no clipping.

    Examples:
        >>> Recipe("quick", "mnist").override({"steps": 100, "network.stages": 2}).network
        {'stages': 2}
    """

    model: str = "DeSTNet"
    sigma: float | None = None
    protocol: str = "baked"
    fill: str = "mixed"
    clean_share: float = 0.0
    aligner_lr_ratio: float | None = None
    corner_weight: float = 4.0
    aligner_delay: int = 0
    aligner_clipnorm: float | None = ALIGNER_CLIPNORM

    model_names: ClassVar = "DeSTNet", "CSTN", "ICSTN", "STN", "Unaligned"
    network_keys: ClassVar = frozenset({"stages", "localiser", "classifier", *ALIGNER_OPTIONS})

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("model", self.model, self.model_names)
        validate_optional_non_negative("sigma", self.sigma)
        validate_non_negative("clean_share", self.clean_share)
        validate_optional_non_negative("aligner_lr_ratio", self.aligner_lr_ratio)
        validate_non_negative("corner_weight", self.corner_weight)
        validate_integer("aligner_delay", self.aligner_delay, minimum=0)
        validate_optional_non_negative("aligner_clipnorm", self.aligner_clipnorm)
        # The constructor validates the noise settings.
        Perturbation(
            self.sigma or 0, protocol=self.protocol, fill=self.fill, clean_share=self.clean_share
        )
