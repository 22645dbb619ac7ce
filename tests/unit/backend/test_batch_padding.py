import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_stn.backend.portable import batch_padding as portable_padding
from keras_stn.backend.tensorflow import batch_padding as tensorflow_padding

from support.graphs import assert_structures_close, trace_graph


def broadcast_batch_size(rows, training):
    return tf.ones_like(rows) * tf.cast(tf.shape(rows)[0], "float32")


@pytest.mark.parametrize("row_count", [0, 1, 2, 3])
@pytest.mark.parametrize("is_static", [True, False])
def test_padded_call_matches_portable_twin(row_count, is_static):
    inputs = tf.constant(np.random.default_rng(0).normal(size=(row_count, 3)), "float32")
    layer = keras.layers.Dense(2, "tanh")
    layer.build((None, 3))

    def compute_results(implementation, rows):
        with implementation.set_batch_padding(True), tf.GradientTape() as tape:
            tape.watch(rows)
            outputs = implementation.call_network(layer, rows, False)
        return outputs, *tape.gradient(outputs, [rows, layer.kernel])

    spec = tf.TensorSpec((row_count if is_static else None, 3))
    graph = trace_graph(lambda rows: compute_results(tensorflow_padding, rows), spec)
    assert_structures_close(graph(inputs), compute_results(portable_padding, inputs))


@pytest.mark.parametrize(("is_enabled", "expected_batch_size"), [(True, 2), (False, 1)])
def test_set_batch_padding_overrides_detection(is_enabled, expected_batch_size):
    with tensorflow_padding.set_batch_padding(is_enabled):
        outputs = tensorflow_padding.call_network(broadcast_batch_size, tf.zeros(1), False)
    assert outputs.numpy().tolist() == [expected_batch_size]


@pytest.mark.parametrize(
    ("uses_onednn", "cpu_features", "max_isa", "expected"),
    [
        (True, {"avx2"}, "", True),
        (True, {"avx2", "avx512"}, "", False),
        (True, {"avx2", "avx512"}, "avx2", True),
        (True, {"avx2", "avx512"}, "AVX512_CORE", False),
        (True, set(), "", False),
        (False, {"avx2"}, "", False),
    ],
)
def test_detection_requires_onednn_with_avx2_only(
    monkeypatch, uses_onednn, cpu_features, max_isa, expected
):
    feature_names = {
        tensorflow_padding._CPU_AVX2: "avx2",
        tensorflow_padding._CPU_AVX_512F: "avx512",
    }
    monkeypatch.setattr(
        "cv2.checkHardwareSupport", lambda feature: feature_names[feature] in cpu_features
    )
    monkeypatch.setattr(tensorflow_padding, "IsMklEnabled", lambda: uses_onednn)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda device_type: [])
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", max_isa)
    monkeypatch.delenv("DNNL_MAX_CPU_ISA", raising=False)
    assert tensorflow_padding._uses_onednn_with_avx2.__wrapped__() == expected
