"""Inference on arrays that are too large for one call."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops


def map_equal_batches(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], batch_size: int
) -> Any:
    """Calls `function` on batches of equal size, and concatenates its results.

    A smaller last batch would retrace `function`. So the last batch overlaps the one before it, and
    the results of the repeated rows are discarded.

    Args:
        function: Takes one tensor for each array, and returns a nested structure of tensors.
        arrays: Arrays with the same number of rows, at least one.
        batch_size: The number of rows in each call, unless the arrays have fewer.

    Returns:
        The structure that `function` returns, as NumPy arrays with one row for each input row.
    """
    row_count = len(arrays[0])
    batch_results = []
    for first_new_row in range(0, row_count, batch_size):
        start = max(0, min(first_new_row, row_count - batch_size))
        batch = [
            ops.convert_to_tensor(np.asarray(array[start : start + batch_size])) for array in arrays
        ]
        select_new_rows = operator.itemgetter(slice(first_new_row - start, None))
        batch_results.append(keras.tree.map_structure(select_new_rows, function(*batch)))
    return keras.tree.map_structure(lambda *results: np.concatenate(results), *batch_results)
