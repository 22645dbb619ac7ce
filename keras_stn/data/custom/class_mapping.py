"""Maps the labels of a dataset to class indices."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from keras_stn.data.custom.examples import Label
from keras_stn.io.paths import get_natural_sort_key

_MAX_LISTED_CLASSES = 12


class ClassMapping(NamedTuple):
    """The classes of a dataset.

    Attributes:
        class_names: The name of each class index.
        class_indices: The class index of each label in the data.
    """

    class_names: list[str]
    class_indices: dict[Label, int]


def map_labels_to_classes(
    labels: Collection[Label],
    class_names: Sequence[str] | None,
    source_class_names: Sequence[str] | None,
) -> ClassMapping:
    """Assigns a class index to each of the distinct `labels`.

    A label matches the class with its exact name, or else its normalized name. Otherwise, a numeric
    label is a class index, unless the dataset names its classes or all class names are numeric.

    Args:
        labels: The labels that occur in the data.
        class_names: The classes in order. The default is `source_class_names`, or else the labels
            in natural sort order.
        source_class_names: The names that the dataset defines for its integer labels.

    Raises:
        ValueError: If a label matches no class.
    """
    given_names = class_names or source_class_names
    if given_names is None:
        names = sorted({str(label) for label in labels}, key=get_natural_sort_key)
    else:
        names = [str(name) for name in given_names]
    index_by_name = {_normalize_class_name(name): index for index, name in enumerate(names)}
    index_by_name |= {name: index for index, name in enumerate(names)}
    allows_indices = not source_class_names and not all(name.isdecimal() for name in names)

    def find_class_index(label: Label) -> int:
        name = str(label)
        if source_class_names and isinstance(label, int):
            name = str(source_class_names[label])
        for key in name, _normalize_class_name(name):
            if key in index_by_name:
                return index_by_name[key]
        if allows_indices and name.isdecimal() and int(name) < len(names):
            return int(name)
        listed_names = ", ".join(names[:_MAX_LISTED_CLASSES])
        if len(names) > _MAX_LISTED_CLASSES:
            listed_names += ", …"
        raise ValueError(f'the data has the class "{name}", expected some of {listed_names}')

    return ClassMapping(
        names, {label: find_class_index(label) for label in sorted(labels, key=str)}
    )


def _normalize_class_name(name: str) -> str:
    """Removes the leading zeros of a number, and the letter case of any other name."""
    if name.isdecimal():
        return name.lstrip("0") or "0"
    return name.casefold()
