"""The argument types and help texts that the subcommands share."""

import argparse
import json

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

MODEL_HELP = "a preset name, a preset or run directory, or a .keras file"
INFERENCE_MODEL_HELP = "a preset name, a preset or run directory, or a .keras or .tflite file"
IMAGES_HELP = "image files, or directories that are searched recursively"
DATA_HELP = (
    "for a classifier, a directory with one subdirectory per class, a CSV file of image,label, an "
    ".npz file or a TensorFlow Datasets name; for a document aligner, images with corner labels; "
    "for a built-in dataset, its local copy or 'download' (default: none, which suits only "
    "generated data)"
)

_PYTHON_LITERALS = {"True": True, "False": False, "None": None}


def parse_setting(text: str) -> tuple[str, object]:
    """Parses `NAME=VALUE`. The value is JSON, `True`, `False` or `None`, or else a string."""
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"got {text!r}, expected NAME=VALUE")
    if value in _PYTHON_LITERALS:
        return name, _PYTHON_LITERALS[value]
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        return name, value


def parse_fraction(text: str) -> float:
    """Parses a fraction such as `0.02`, or a percentage such as `2%`."""
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"got {text!r}, expected a fraction such as 0.02 or 2%"
        ) from None
    return number / 100 if text.endswith("%") else number


def parse_image_size(text: str) -> tuple[int, int]:
    """Parses `WIDTHxHEIGHT` into `(height, width)`, the order that the library uses."""
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise argparse.ArgumentTypeError(f"got {text!r}, expected WIDTHxHEIGHT")
    return int(height), int(width)


def parse_budget(text: str) -> str | int:
    """Parses a step count. Any other text is a budget's name, which `reproduce` validates."""
    return int(text) if text.isdecimal() else text
