"""TensorFlow building blocks of the exported graphs."""

from collections.abc import Callable

import tensorflow as tf

from keras_stn.inference.array_ops import ArrayOps
from keras_stn.validation import Tensor

TENSORFLOW_OPS = ArrayOps(
    minimum=tf.minimum,
    maximum=tf.maximum,
    round=tf.round,
    where=tf.where,
    all=tf.reduce_all,
    sum=tf.reduce_sum,
    roll=tf.roll,
    log1p=tf.math.log1p,
    argmin=tf.argmin,
)
"""Runs the preprocessing and rectification rules of `keras_stn.inference` inside a graph."""


def map_rows[Outputs](
    function: Callable[[Tensor], Outputs], batch: Tensor, parallel_iterations: int | None = None
) -> Outputs:
    """Applies `function` to each row of `batch` in a loop, and stacks the results.

    Unlike `tf.map_fn`, it infers the output signature, from the same trace that the loop runs.

    Args:
        function: Maps one row to a tensor, or to a nested structure of tensors.
        batch: A tensor whose first axis is the batch.
        parallel_iterations: The number of rows to process concurrently, as in `tf.map_fn`.

    Returns:
        The structure that `function` returns, with a batch axis added to each tensor.
    """
    row_spec = tf.TensorSpec(batch.shape[1:], batch.dtype)
    traced_function = tf.function(function, input_signature=[row_spec], autograph=False)
    row_outputs = traced_function.get_concrete_function().structured_outputs
    output_specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, row_outputs)
    return tf.map_fn(
        traced_function,
        batch,
        fn_output_signature=output_specs,
        parallel_iterations=parallel_iterations,
    )


def add_batch_axis[Structure](tensors: Structure) -> Structure:
    """Turns a nested structure of tensors into a batch of one."""
    return tf.nest.map_structure(lambda tensor: tensor[None], tensors)


def remove_batch_axis[Structure](tensors: Structure) -> Structure:
    """Returns the first row of each tensor in a nested structure."""
    return tf.nest.map_structure(lambda tensor: tensor[0], tensors)
