"""Recognizes the dataset split that a directory name, a file name or a table cell denotes."""

import re

from keras_stn.io.images import ImageSource
from keras_stn.io.paths import SourcePath

SPLIT_SYNONYMS = {
    **dict.fromkeys(["", "train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
"""The split that each lowercase name denotes. An unnamed split is the training split."""

_FILLER_WORD = "(?:set|data|dataset|split|images?|imgs?|labels?|annotations?)"
_SPLIT_WORD = "|".join(name for name in SPLIT_SYNONYMS if name)
_SPLIT_NAME = re.compile(f"{_FILLER_WORD}?(?P<split>{_SPLIT_WORD}){_FILLER_WORD}*")


def parse_split_cell(text: str) -> str:
    """Returns the split that a cell of a table's `split` column denotes, or raises `ValueError`."""
    if text.lower() not in SPLIT_SYNONYMS:
        raise ValueError(f'split is "{text}", expected train, validation or test')
    return SPLIT_SYNONYMS[text.lower()]


def parse_split(path: SourcePath) -> str | None:
    """Returns the split of a name such as `Train`, `test_set`, `val2017` or `train_labels.csv`."""
    stem = path.name if path.is_dir() else path.name.rpartition(".")[0]
    letters = re.sub(r"[\W\d_]", "", stem.lower())
    match = _SPLIT_NAME.fullmatch(letters)
    return SPLIT_SYNONYMS[match["split"]] if match else None


def find_splits(directories: list[SourcePath]) -> dict[SourcePath, str]:
    """Finds the sibling directories that are splits.

    Args:
        directories: The subdirectories of one directory.

    Returns:
        The split of each directory that is one. A name with further words, such as `seg_train`,
        counts only if a sibling has the same words and another split, such as `seg_test`.
    """
    splits = {directory: split for directory in directories if (split := parse_split(directory))}
    candidates_by_words: dict[tuple[str, ...], dict[SourcePath, str]] = {}
    for directory in directories:
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", directory.name)]
        if split_words := [word for word in words if word in SPLIT_SYNONYMS]:
            other_words = tuple(word for word in words if word not in SPLIT_SYNONYMS)
            candidates = candidates_by_words.setdefault(other_words, {})
            candidates[directory] = SPLIT_SYNONYMS[split_words[0]]
    for candidates in candidates_by_words.values():
        if "train" in candidates.values() and len(set(candidates.values())) > 1:
            splits |= candidates
    return splits


def get_first_component(image: ImageSource, directory: SourcePath) -> str:
    """Returns the first component of the relative path from `directory` to `image`."""
    relative_path = str(image).removeprefix(str(directory)).lstrip("\\/")
    return re.split(r"[\\/]", relative_path)[0]
