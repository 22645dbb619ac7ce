import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from keras_stn.backend.portable import labels as portable_labels
from keras_stn.backend.tensorflow import labels as tensorflow_labels

from support.graphs import trace_graph


@pytest.fixture(params=[tensorflow_labels, portable_labels], ids=["tensorflow", "portable"])
def convert_labels(request):
    return lambda labels: request.param.convert_to_class_indices(labels, 3)


@pytest.mark.parametrize("labels", [[2, 0], [[2.0], [0.0]], [[0, 0, 1], [1, 0, 0]]])
def test_conversion_accepts_sparse_or_one_hot_labels(convert_labels, labels):
    assert_array_equal(convert_labels(labels), np.int32([2, 0]), strict=True)


def test_conversion_runs_in_graph(convert_labels):
    graph = trace_graph(convert_labels, tf.TensorSpec((None,)))
    assert_array_equal(graph(tf.constant([2.0, 0.0])), [2, 0])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 3], "a label is 3, expected a class index from 0 to 2"),
        ([0, -1], "a label is -1"),
        ([0, 0.5], "a label is 0.5"),
        ([0, np.nan], "a label is nan"),
        (np.zeros((4, 2)), r"labels has shape \(4, 2\), expected \(batch,\) or \(batch, 3\)"),
        (np.zeros((4, 1, 1)), r"labels has shape \(4, 1, 1\)"),
        (["cat"], "labels has dtype string, expected class indices"),
    ],
)
def test_conversion_rejects_invalid_labels(convert_labels, labels, message):
    with pytest.raises(ValueError, match=message):
        convert_labels(labels)


def test_tensorflow_graph_rejects_label_out_of_range():
    graph = trace_graph(
        lambda labels: tensorflow_labels.convert_to_class_indices(labels, 3), tf.TensorSpec((None,))
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="a label is out of range"):
        graph(tf.constant([0.0, 3.0]))
