import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn.models.batching import map_equal_batches


@pytest.mark.parametrize(("batch_size", "expected_sizes"), [(2, [2, 2, 2]), (5, [5]), (8, [5])])
def test_map_equal_batches_returns_each_row_once_from_equal_batches(batch_size, expected_sizes):
    batch_sizes = []

    def add_rows(first, second):
        batch_sizes.append(len(first))
        return {"sum": first + second}

    outputs = map_equal_batches(add_rows, [np.arange(5), 10 * np.arange(5)], batch_size)
    assert_array_equal(outputs["sum"], 11 * np.arange(5))
    assert batch_sizes == expected_sizes
