"""Labels, titles and saving, which all figures share."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from keras_stn.io.atomic_write import write_atomically

TITLE_FONT_SIZE = 10
LABEL_FONT_SIZE = 8
_DOTS_PER_INCH = 110
_MISSING_GLYPH_WARNINGS = "Glyph|Matplotlib currently does not support"
"""Class names may be in a script that the font lacks. The figure is still usable."""


def save_figures(figures: dict[str, Figure], folder: Path, note: str = "") -> None:
    """Writes figures as image files, each one atomically.

    Args:
        figures: The figures by file name, such as `"stages.png"`. The suffix selects the format.
        folder: The output directory. It is created if it does not exist.
        note: Text that is appended to the title of each figure.
    """
    for file_name, figure in figures.items():
        figure.suptitle(figure.get_suptitle() + note, fontsize=TITLE_FONT_SIZE)
        with write_atomically(folder / file_name) as temporary_path, warnings.catch_warnings():
            warnings.filterwarnings("ignore", _MISSING_GLYPH_WARNINGS)
            figure.savefig(temporary_path, dpi=_DOTS_PER_INCH)


def create_figure(title: str, width: float, height: float) -> Figure:
    """Returns an empty figure with a size in inches. It uses none of pyplot's global state."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, fontsize=TITLE_FONT_SIZE)
    return figure


def compute_white_level(image: np.ndarray) -> float:
    """Returns the value of a 0..255 image to display as white, so that dark images are legible."""
    return max(float(image.max()), 1.0)


def truncate_label(name: str, max_length: int = 11) -> str:
    """Shortens a class name in the middle, because names often differ most at their ends.

    Non-printable characters become spaces.

    Examples:
        >>> truncate_label("speed limit 120 km/h")
        'speed… km/h'
    """
    name = "".join(character if character.isprintable() else " " for character in name)
    if len(name) <= max_length:
        return name
    prefix_length = (max_length - 1) // 2
    suffix_length = max_length - 1 - prefix_length
    return f"{name[:prefix_length]}…{name[-suffix_length:]}"
