"""The interface to backend-specific code.

Callers write `from keras_stn import backend` and `backend.name(...)`. Each function has two
implementations, in modules of the same name, and the Keras backend selects one at import time:

- `keras_stn.backend.portable` uses only `keras.ops`. Its docstrings are the contract.
- `keras_stn.backend.tensorflow` has the fast paths, the forms that convert to TFLite, and the
  calls of TensorFlow's private API. Each is tested against its portable twin.

| Module | Subject | What the TensorFlow implementation adds |
|---|---|---|
| `batch_padding` | Calls of sub-networks | Avoids a slow oneDNN kernel at batch size 1 |
| `convolution_gradient` | Inputs of few channels | A faster input gradient on a CPU |
| `gradients` | Gradients in a forward pass | Gradients that convert to TFLite |
| `labels` | Class labels | A range check inside graphs |
| `ops` | Tensor operations | Fewer ops, and static shapes |
| `projection` | A grid through a homography | An analytic gradient |
| `tracing` | Graphs and chunked execution | `tf.function`, and loops over dynamic batches |
| `xla_sampler` | The bilinear sampler | XLA kernels for both passes |

The modules `training` and `muon` select their implementations in the same way, and are imported
directly.

To add a function, write both implementations, list it three times below, and compare the two in
`tests/unit/backend`.
"""

from keras_stn.backend.selection import is_tensorflow_backend

if is_tensorflow_backend():
    from keras_stn.backend.tensorflow.batch_padding import call_network, set_batch_padding
    from keras_stn.backend.tensorflow.convolution_gradient import convolve, has_fast_input_gradient
    from keras_stn.backend.tensorflow.gradients import compute_gradient
    from keras_stn.backend.tensorflow.labels import convert_to_class_indices
    from keras_stn.backend.tensorflow.ops import (
        argmax,
        argmin,
        batch_gather,
        clip_row_gradients,
        dropout,
        flatten_grid,
        fused_batch_norm,
        gather_pixels,
        get_shape,
        is_float32,
        take,
        where,
    )
    from keras_stn.backend.tensorflow.projection import project_grid
    from keras_stn.backend.tensorflow.tracing import (
        init_scope,
        map_in_chunks,
        trace_function,
        trace_with_xla_sampler,
        trace_without_gradient,
    )
    from keras_stn.backend.tensorflow.xla_sampler import (
        compile_with_xla,
        enable_xla_sampler,
        run_sampler,
        should_compile,
    )
else:
    from keras_stn.backend.portable.batch_padding import call_network, set_batch_padding
    from keras_stn.backend.portable.convolution_gradient import convolve, has_fast_input_gradient
    from keras_stn.backend.portable.gradients import compute_gradient
    from keras_stn.backend.portable.labels import convert_to_class_indices
    from keras_stn.backend.portable.ops import (
        argmax,
        argmin,
        batch_gather,
        clip_row_gradients,
        dropout,
        flatten_grid,
        fused_batch_norm,
        gather_pixels,
        get_shape,
        is_float32,
        take,
        where,
    )
    from keras_stn.backend.portable.projection import project_grid
    from keras_stn.backend.portable.tracing import (
        init_scope,
        map_in_chunks,
        trace_function,
        trace_with_xla_sampler,
        trace_without_gradient,
    )
    from keras_stn.backend.portable.xla_sampler import (
        compile_with_xla,
        enable_xla_sampler,
        run_sampler,
        should_compile,
    )

__all__ = [
    "argmax",
    "argmin",
    "batch_gather",
    "call_network",
    "clip_row_gradients",
    "compile_with_xla",
    "compute_gradient",
    "convert_to_class_indices",
    "convolve",
    "dropout",
    "enable_xla_sampler",
    "flatten_grid",
    "fused_batch_norm",
    "gather_pixels",
    "get_shape",
    "has_fast_input_gradient",
    "init_scope",
    "is_float32",
    "map_in_chunks",
    "project_grid",
    "run_sampler",
    "set_batch_padding",
    "should_compile",
    "take",
    "trace_function",
    "trace_with_xla_sampler",
    "trace_without_gradient",
    "where",
]
