"""The confusion matrix of a classifier, and the recall of each class."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from matplotlib.figure import Figure

from keras_stn.evaluation.plots.common import truncate_label
from keras_stn.evaluation.plots.confusion import plot_confusion_matrix
from keras_stn.io.csv_tables import save_table

_MAX_PRINTED_NAME_LENGTH = 30
_MAX_PRINTED_MATRIX_CLASSES = 12


class ClassRecall(NamedTuple):
    """The results for the images of one true class.

    Attributes:
        name: The class name.
        correct_count: The number of its images that were classified correctly.
        total: The number of its images.
        confused_with: The name of the most frequent incorrect prediction, or `""` if there is none.
    """

    name: str
    correct_count: int
    total: int
    confused_with: str

    @property
    def recall(self) -> float:
        """The fraction of the class's images that were classified correctly."""
        return self.correct_count / self.total


class Confusion:
    """The number of images for each pair of a true and a predicted class.

    `str(confusion)` lists the recall of each class and, for up to 12 classes, the matrix.

    Args:
        labels: The true class indices, shape `(num_images,)`.
        guesses: The predicted class indices, shape `(num_images,)`.
        names: The class names, in index order.

    Attributes:
        labels: The true class indices, as an array.
        predictions: The predicted class indices, as an array.
        names: The class names, as a list.

    Examples:
        >>> Confusion([0, 0, 1], [0, 1, 1], ["cat", "dog"]).rows[0]
        ClassRecall(name='cat', correct_count=1, total=2, confused_with='dog')
    """

    def __init__(self, labels: npt.ArrayLike, guesses: npt.ArrayLike, names: Sequence[str]) -> None:
        self.labels = np.asarray(labels, int)
        self.predictions = np.asarray(guesses, int)
        self.names = list(names)
        # The counts are sparse, because a dense matrix grows with the square of the class count.
        self._counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for label, prediction in zip(self.labels.tolist(), self.predictions.tolist(), strict=True):
            self._counts[label][prediction] += 1

    @property
    def matrix(self) -> np.ndarray:
        """The counts, with a row for each true class and a column for each predicted class."""
        matrix = np.zeros((len(self.names), len(self.names)), "int32")
        for label, counts in self._counts.items():
            matrix[label, list(counts)] = list(counts.values())
        return matrix

    @property
    def rows(self) -> list[ClassRecall]:
        """The results of each class that occurs in `labels`, in index order."""
        return [self._summarize_class(label) for label in sorted(self._counts)]

    @property
    def mean_recall(self) -> float:
        """The balanced accuracy: the accuracy if all classes were equally frequent."""
        return float(np.mean([row.recall for row in self.rows]))

    @property
    def misclassified_indices(self) -> np.ndarray:
        """The indices of the images whose predicted class is not their true class."""
        return np.flatnonzero(self.predictions != self.labels)

    def save(self, path: Path) -> None:
        """Writes the matrix as a CSV file, with the class names as its header and first column.

        Args:
            path: The file to write.
        """
        named_counts = zip(self.names, self.matrix, strict=True)
        rows = ([name, *counts.tolist()] for name, counts in named_counts)
        save_table(path, ["true class", *self.names], rows)

    def figure(self) -> Figure:
        """Returns a heat map of the matrix, for up to the first 400 classes."""
        return plot_confusion_matrix(self.matrix, self.names)

    def __str__(self) -> str:
        name_width = min(max(map(len, self.names)), _MAX_PRINTED_NAME_LENGTH)
        lines = [f"Recall of each class (mean {self.mean_recall:.2%}):"]
        lines += [_format_recall(row, name_width) for row in self.rows]
        if len(self.names) <= _MAX_PRINTED_MATRIX_CLASSES:
            lines += ["Confusion matrix, with a row for each true class and columns in that order:"]
            for name, counts in zip(self.names, self.matrix, strict=True):
                cells = "".join(f" {count:5d}" for count in counts)
                lines.append(f"  {_format_name(name):<{name_width}}{cells}")
        return "\n".join(lines)

    def _summarize_class(self, label: int) -> ClassRecall:
        counts = self._counts[label]
        incorrect_classes = [index for index, _ in counts.most_common(2) if index != label]
        confused_with = self.names[incorrect_classes[0]] if incorrect_classes else ""
        return ClassRecall(self.names[label], counts[label], counts.total(), confused_with)


def _format_name(name: str) -> str:
    return truncate_label(name, _MAX_PRINTED_NAME_LENGTH)


def _format_recall(row: ClassRecall, name_width: int) -> str:
    details = f"{row.correct_count} of {row.total}"
    if row.correct_count < row.total:
        details += f", most often confused with {_format_name(row.confused_with)}"
    return f"  {_format_name(row.name):<{name_width}} {row.recall:8.2%}  ({details})"
