"""The data of a training run, and the data on which a model is evaluated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from keras_stn.data import LabelledImages
from keras_stn.data.splits import TrainingRecord
from keras_stn.recipes.base import BaseRecipe


@dataclass(frozen=True, kw_only=True)
class EvaluationData[HeldOutT]:
    """The data on which a model is evaluated.

    Attributes:
        recipe: The recipe, with any fields that depend on the data filled in.
        held_out: The images to report on.
        split_name: The split that `held_out` is, or `""` if it is the whole dataset.
        title: The name of the dataset in reports.
        is_generated: Whether `held_out` is synthetic, so that the error says nothing of real data.
        skipped: One message for each input that was left out.
        leak_note: A warning to append to the heading if `held_out` may overlap the training data.
    """

    recipe: BaseRecipe
    held_out: HeldOutT
    split_name: str = "test"
    title: str = ""
    is_generated: bool = False
    skipped: Sequence[str] = ()
    leak_note: str = ""

    @property
    def heading(self) -> str:
        """The line that introduces the scores."""
        subset = f"the {self.split_name} split" if self.split_name else "all"
        return f"Error on {subset} of {self.title}{self.leak_note}"


@dataclass(frozen=True, kw_only=True)
class Splits[TrainingT, HeldOutT](EvaluationData[HeldOutT]):
    """All the data of a training run: the fields of `EvaluationData`, and these.

    Attributes:
        training: What the task builds its training batches from.
        upright: The training images in their canonical pose, if the dataset has such a split, and
            otherwise `training`.
        summary: The size of `training`, in words. A run of format 2 is matched to its data by this
            stored text, so its wording must not change.
        class_summary: The classes of a custom dataset and their image counts, for display.
        digest: A hash of `training`, so that a run resumes only on the same data.
        calibration: Images outside both `training` and the test split, if there are any.
        training_records: The fingerprints of all images that the trained model will have seen.
        split_as_format_2: Returns the splits that a run of format 1 or 2 began with, which ignored
            duplicates. `None` if they are the same as these.
    """

    training: TrainingT
    upright: TrainingT
    summary: str = ""
    class_summary: str = ""
    digest: str = ""
    calibration: LabelledImages | None = None
    training_records: Sequence[TrainingRecord] = ()
    split_as_format_2: Callable[[], Splits[TrainingT, HeldOutT]] | None = None


type ImageSplits = Splits[LabelledImages, LabelledImages]
