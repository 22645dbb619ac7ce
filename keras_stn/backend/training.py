"""The backend interface of a training step: gradients, replicas, datasets and traced signatures."""

from keras_stn.backend.portable.train_step import is_called_by_fit, update_loss_metric
from keras_stn.backend.selection import is_tensorflow_backend

if is_tensorflow_backend():
    from keras_stn.backend.tensorflow.data_validation import is_concrete_array, validate_dataset
    from keras_stn.backend.tensorflow.replica_batch import DistributedModel, ReplicaBatch
    from keras_stn.backend.tensorflow.train_step import (
        minimize,
        stop_gradient_recording,
        trace_with_signature,
    )
else:
    from keras_stn.backend.portable.data_validation import is_concrete_array, validate_dataset
    from keras_stn.backend.portable.replica_batch import (  # type: ignore[assignment]
        DistributedModel,
        ReplicaBatch,
    )
    from keras_stn.backend.portable.train_step import (
        minimize,
        stop_gradient_recording,
        trace_with_signature,
    )

__all__ = [
    "DistributedModel",
    "ReplicaBatch",
    "is_called_by_fit",
    "is_concrete_array",
    "minimize",
    "stop_gradient_recording",
    "trace_with_signature",
    "update_loss_metric",
    "validate_dataset",
]
