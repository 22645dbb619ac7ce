"""The settings of a document aligner's training run, and its named recipes."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from keras_stn.recipes.base import (
    BaseRecipe,
    validate_choice,
    validate_fraction,
    validate_settings_dict,
)
from keras_stn.validation import validate_integer

_NETWORK_KEYS = frozenset({"stages", "fusion", "output_size"})


@dataclass(frozen=True)
class DocumentRecipe(BaseRecipe):
    """The settings of a `DocumentAligner`, in addition to those of `BaseRecipe`.

    It trains on generated scenes and on labeled photos. A run with photos reports on their test
    split, or else their validation split, or else a held-out 15% of them.

    Attributes:
        model: Always `"DocumentAligner"`.
        network: The `stages`, `fusion` and `output_size` arguments of `DocumentAligner`.
            `fusion=None` is the CSTN baseline.
        start: The initial model to fine-tune: a preset, a run directory or a `.keras` file. `None`
            trains from scratch.
        photo_share: The fraction of each batch that is labeled photos. The rest are scenes of the
            data's templates or, if it has none, scenes with no document. At 0, no label is read.
        invented: The fraction of the documents in scenes that are synthetic, when the data has
            templates.
        easy_steps: The number of initial steps, out of `steps`, that train on easy scenes, with a
            cosine schedule that ends at a tenth of `learning_rate`. The remaining steps have their
            own schedule, which peaks at 40% of `learning_rate`.
        reuse: The number of times that each generated scene is used, each time with new
            augmentation.
        test_scenes: The number of generated scenes to report on when no photos are trained on.
    """

    model: str = "DocumentAligner"
    network: dict[str, Any] = field(default_factory=dict)
    start: str | None = None
    photo_share: float = 0.9
    invented: float = 0.0
    easy_steps: int = 0
    reuse: int = 6
    test_scenes: int = 300

    model_names: ClassVar = (model,)
    phase_fields: ClassVar = ("easy_steps",)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("model", self.model, self.model_names)
        validate_settings_dict("network", self.network, _NETWORK_KEYS)
        validate_fraction("photo_share", self.photo_share)
        validate_fraction("invented", self.invented)
        validate_integer("easy_steps", self.easy_steps, minimum=0)
        validate_integer("reuse", self.reuse, minimum=1)
        validate_integer("test_scenes", self.test_scenes, minimum=1)


DOCUMENT_RECIPES = (
    DocumentRecipe(
        "document_aligner",
        start="document_aligner",
        steps=800,
        batch_size=24,
        minutes=12,
        learning_rate=1.5e-3,
    ),
    DocumentRecipe(
        "document_scenes",
        photo_share=0.0,
        invented=0.8,
        steps=25_000,
        easy_steps=16_000,
        learning_rate=5e-3,
        batch_size=36,
        test_scenes=1000,
    ),
)
