"""The settings of the training runs of classifiers that search over transforms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from keras_stn.models.deformable.losses import SCORE_LOSSES
from keras_stn.models.deformable.search_options import SEARCH_OPTIONS
from keras_stn.recipes.base import validate_choice
from keras_stn.recipes.classification import ClassRecipe
from keras_stn.validation import validate_integer, validate_non_negative


@dataclass(frozen=True, kw_only=True)
class DeformableRecipe(ClassRecipe):
    """The settings of a `DeformableClassifier`, with those of `ClassRecipe` and `BaseRecipe`.

    Attributes:
        model: Always `"DeformableClassifier"`.
        warm_steps: The number of initial steps, out of `steps`, that train on upright images with
            the search disabled. A dataset with no `upright` split is taken to be upright.
        settle_steps: The number of final steps, out of `steps`, with no augmentation except `turn`
            (rotation). They have their own schedule at half the learning rate, and recover the
            fine features that augmentation hides.
        loss: The loss on the class scores: `"softmax"`, `"hinge"` or `"one_against_rest"`.
        l2: The weight of the L2 penalty on the classifier's kernels.
        rivals: The number of hard negative classes whose best views enter the update, beside that
            of the true class. `None` uses every class.
        pose_weight: The weight of a loss that makes the true class's best view outscore a randomly
            rotated copy: one number, or one for each class.
        aligner_lr_ratio: The proposer's learning rate divided by the classifier's.
        training_search: The search settings that differ during training, such as fewer `steps`.

    Examples:
        >>> DeformableRecipe("quick", "mnist_rot").override({"network.starts": 12}).network
        {'starts': 12}
    """

    model: str = "DeformableClassifier"
    warm_steps: int = 0
    settle_steps: int = 0
    loss: str = "softmax"
    l2: float = 0.0
    rivals: int | None = 1
    pose_weight: float | Sequence[float] = 0.0
    aligner_lr_ratio: float = 0.3
    training_search: dict[str, Any] = field(default_factory=dict)

    model_names: ClassVar = (model,)
    network_keys: ClassVar = frozenset({"classifier", *SEARCH_OPTIONS})
    phase_fields: ClassVar = "warm_steps", "settle_steps"

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("model", self.model, self.model_names)
        validate_integer("warm_steps", self.warm_steps, minimum=0)
        validate_integer("settle_steps", self.settle_steps, minimum=0)
        validate_choice("loss", self.loss, SCORE_LOSSES)
        validate_non_negative("l2", self.l2)
        validate_non_negative("aligner_lr_ratio", self.aligner_lr_ratio)
        phase_steps = self.warm_steps + self.settle_steps
        is_step_count_final = self.seen or not self.epochs  # loading the data may raise `steps`
        if is_step_count_final and phase_steps > self.steps:
            raise ValueError(
                f"steps is {self.steps}, expected at least warm_steps + settle_steps, which is "
                f"{phase_steps}: lower those too"
            )


@dataclass(frozen=True, kw_only=True)
class SupportRecipe(ClassRecipe):
    """The settings of a `SupportClassifier`, with those of `ClassRecipe` and `BaseRecipe`.

    It trains on images without clutter only.

    Attributes:
        model: Always `"SupportClassifier"`.
        network: `second_stage`, the network to train; `threshold` and `grow` of the `SupportMask`;
            and `search`, the search settings that differ from those of `deformable`.
        deformable: The trained `DeformableClassifier`: a preset, a run directory or a `.keras`
            file. It replaces `start`, which must be `None`.
    """

    model: str = "SupportClassifier"
    deformable: str = "deformable_mnist1000"

    model_names: ClassVar = (model,)
    network_keys: ClassVar = frozenset({"second_stage", "threshold", "grow", "search"})

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("model", self.model, self.model_names)
        if self.start is not None:
            raise ValueError(
                f"start is {self.start!r}, expected None: this recipe takes its initial model "
                "from the setting deformable"
            )
