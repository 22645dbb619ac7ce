"""The result of evaluating a stored classifier."""

from dataclasses import dataclass
from pathlib import Path

from keras_stn.data import LabelledImages
from keras_stn.evaluation.report import REPORT_FILE, write_report
from keras_stn.io.manifest import stage_outputs
from keras_stn.models import PoseModel
from keras_stn.training.splits import EvaluationData
from keras_stn.training.tasks.base import Scores, format_scores


@dataclass(frozen=True)
class ClassifierEvaluation:
    """The `Evaluation` of a classifier.

    Attributes:
        model: The classifier.
        split: The data that it was evaluated on.
        scores: Its scores, of which the first is a `ClassScore`.
    """

    model: PoseModel
    split: EvaluationData[LabelledImages]
    scores: Scores

    output_description = "writes the confusion matrix and a report"

    @property
    def summary(self) -> str:
        """The scores and the recall of each class."""
        return f"{format_scores(self.split.heading, self.scores)}\n{self.scores[0].confusion}"

    def write_outputs(self, output_directory: Path) -> str:
        """Writes the report and the confusion matrix, and returns a message that names them."""
        split = self.split
        metadata = {"data": {"skipped": split.skipped}, "generated_data": split.is_generated}
        with stage_outputs(output_directory) as directory:
            write_report(
                directory, split.heading, self.scores, self.model, split.held_out, [], metadata
            )
        return f"Wrote {output_directory / REPORT_FILE}, and the confusion matrix beside it."
