"""Argument validation, and the type aliases for tensors, shapes and sizes.

Each error names the parameter, the value received and what was expected. This module imports
neither Keras nor TensorFlow, so every package can use it.
"""

import math
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from numbers import Integral, Real
from typing import Any

type Tensor = Any
"""A tensor of the active Keras backend, a `keras.KerasTensor`, or a value that converts to one.

Keras has no common type for these, so the alias documents intent and is not type-checked.
"""

type Shape = Sequence[int | None]
"""A static shape. `None` is a dimension that is unknown until run time."""

type Size = int | Sequence[int]
"""`(height, width)`, or one integer for both."""


def validate_shape(name: str, shape: Shape, expected: Sequence[int | str]) -> None:
    """Checks the rank and the known dimensions of a shape.

    Args:
        name: The parameter name for the error message.
        shape: The shape to check. An unknown dimension matches any expected one.
        expected: An integer for each fixed dimension, and a label for each free one.

    Raises:
        ValueError: If `shape` does not match `expected`.
    """
    shape = tuple(shape)
    if len(shape) != len(expected) or not all(
        _matches_dimension(*dimensions) for dimensions in zip(shape, expected, strict=True)
    ):
        raise ValueError(f"{name} has shape {shape}, expected ({', '.join(map(str, expected))})")


def _matches_dimension(actual: int | None, expected: int | str) -> bool:
    return not isinstance(expected, int) or actual in (None, expected)


def validate_image_shape(shape: Shape) -> None:
    """Checks that `shape` is `(batch, height, width, channels)`. Only `batch` may be 0."""
    validate_shape("images", shape, ("batch", "height", "width", "channels"))
    if 0 in tuple(shape)[1:]:
        raise ValueError(f"images has shape {tuple(shape)}, expected at least one pixel")


def validate_batch_size(name: str, shape: Shape, images_shape: Shape) -> None:
    """Checks that `shape` has the batch size of `images_shape`, if both are known."""
    batch_size, image_count = shape[0], images_shape[0]
    if None not in (batch_size, image_count) and batch_size != image_count:
        raise ValueError(
            f"{name} has a batch of {batch_size}, expected one row for each of the "
            f"{image_count} images"
        )


def validate_integer(name: str, value: object, minimum: int = 1) -> None:
    """Checks that `value` is an integer of at least `minimum`. A Boolean is rejected."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} is {value!r}, expected an integer, {minimum} or more")


def validate_non_negative(name: str, value: object) -> None:
    """Checks that `value` is a finite real number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}, expected a number, 0 or more")


def validate_keys(name: str, keys: Iterable[str], allowed_keys: AbstractSet[str]) -> None:
    """Checks that `keys` is a subset of `allowed_keys`."""
    if unknown_keys := set(keys) - allowed_keys:
        raise ValueError(
            f"{name} has {', '.join(sorted(unknown_keys))}, "
            f"expected some of {', '.join(sorted(allowed_keys))}"
        )


def normalize_size(name: str, size: Size) -> tuple[int, int]:
    """Converts a size to `(height, width)`.

    Args:
        name: The parameter name for the error message.
        size: `(height, width)`, or one integer for both.

    Returns:
        `(height, width)` as Python integers.

    Raises:
        ValueError: If `size` is not one or two positive integers.
    """
    sides = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise ValueError(f"{name} is {size!r}, expected (height, width) as positive integers")
    return int(sides[0]), int(sides[1])


def normalize_optional_size(name: str, size: Size | None) -> tuple[int, int] | None:
    """Applies `normalize_size` unless `size` is `None`."""
    return None if size is None else normalize_size(name, size)
