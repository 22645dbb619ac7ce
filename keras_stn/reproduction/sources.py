"""Finds the papers' datasets under the path that the user gives."""

import re
from pathlib import Path

from keras_stn.data.datasets.arrays import DOWNLOAD
from keras_stn.io.paths import PathArg

DOWNLOADABLE_SOURCES = "gtsrb", "mnist", "cifar10"
DOCUMENTS_SOURCE = "documents"


def find_sources(data: PathArg) -> dict[str, str]:
    """Finds datasets by the start of their file names, ignoring case and punctuation.

    Args:
        data: A directory of datasets, one dataset, or `"download"`.

    Returns:
        The path, or `"download"`, of each available source among `gtsrb`, `mnist`, `cifar10` and
        `documents`.

    Raises:
        FileNotFoundError: If `data` does not exist.
        ValueError: If `data` has no source, or two candidates for one.
    """
    if data == DOWNLOAD:
        return dict.fromkeys(DOWNLOADABLE_SOURCES, DOWNLOAD)
    root = Path(data)
    if not root.exists():
        raise FileNotFoundError(f"{data} does not exist")
    paths = {name: _find_source(root, name) for name in (*DOWNLOADABLE_SOURCES, DOCUMENTS_SOURCE)}
    sources = {name: str(path) for name, path in paths.items() if path is not None}
    if not sources:
        raise ValueError(
            f"data is {data}, which has none of the papers' datasets: expected its name, or that "
            f"of an entry in it, to begin with {', '.join(DOWNLOADABLE_SOURCES)} or "
            f"{DOCUMENTS_SOURCE}"
        )
    return sources


def _find_source(root: Path, name: str) -> Path | None:
    """The one entry of `root` that matches `name`, or else `root` itself if it matches."""
    entries = sorted(root.iterdir()) if root.is_dir() else []
    matches = [entry for entry in entries if _matches_name(entry, name)]
    root_matches = _matches_name(root.resolve(), name)
    if name == "gtsrb" and (len(matches) > 1 or root_matches):
        return root  # the official release is three archives, which are read from their directory
    if len(matches) > 1:
        raise ValueError(
            f"data is {root}, which has both {matches[0].name} and {matches[1].name}, expected one "
            f"copy of {name}"
        )
    if matches:
        return matches[0]
    return root.resolve() if root_matches else None


def _matches_name(path: Path, name: str) -> bool:
    return re.sub(r"[\W_]", "", path.name.lower()).startswith(name)
