"""The operations through which NumPy code and a TensorFlow graph share one implementation.

Preprocessing and rectification run both in Python and inside an exported `serving_bytes` graph.
Their rules are written once, as functions that take an `ArrayOps`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

type Numeric = Any
"""A Python number, a NumPy array or a TensorFlow tensor, which share no static type."""


class ArrayOps(NamedTuple):
    """Functions with the positional arguments of their NumPy and TensorFlow namesakes.

    Attributes:
        minimum: The smaller of two scalars.
        maximum: The larger of two scalars.
        round: Rounds a scalar, half to even.
        where: Selects one of two values by a scalar condition.
        all: Whether every element of a vector is true (`tf.reduce_all`).
        sum: The sum of a vector (`tf.reduce_sum`).
        roll: Shifts an array cyclically, as `roll(array, shift, axis)`.
        log1p: Element-wise `log(1 + x)`.
        argmin: The index of the smallest element of a vector.
    """

    minimum: Callable[..., Numeric]
    maximum: Callable[..., Numeric]
    round: Callable[..., Numeric]
    where: Callable[..., Numeric]
    all: Callable[..., Numeric]
    sum: Callable[..., Numeric]
    roll: Callable[..., Numeric]
    log1p: Callable[..., Numeric]
    argmin: Callable[..., Numeric]


def _select_value(condition: bool, true_value: Numeric, false_value: Numeric) -> Numeric:
    return true_value if condition else false_value


NUMPY_OPS = ArrayOps(
    minimum=min,
    maximum=max,
    round=round,
    where=_select_value,
    all=all,
    sum=np.sum,
    roll=np.roll,
    log1p=np.log1p,
    argmin=np.argmin,
)
"""Scalars use Python's built-ins, which are faster than NumPy's and return `int` and `bool`."""
