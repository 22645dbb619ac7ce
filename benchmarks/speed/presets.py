"""Times each preset through each interface, against the paper's method in other libraries.

python -m benchmarks.speed.presets DATA_DIRECTORY

A cascade's peer is the paper's DeSTNet-4, whose random weights do not affect its speed. A
deformable classifier's peer is the unpruned search in PyTorch, with the preset's weights. ONNX
Runtime cannot run that search, since it has no gradients.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from benchmarks import timing
from benchmarks.peers.torch_models import PaperDeSTNet
from benchmarks.peers.torch_search import build_unpruned_search
from keras_stn import (
    RECIPES,
    DeformableClassifier,
    SceneGenerator,
    export_saved_model,
    export_tflite,
    from_preset,
    load_dataset,
)
from keras_stn.inference.artifacts import open_model_directory
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.training.registry import create_task

import tensorflow as tf  # isort: skip  (after keras_stn, which enables oneDNN)

BATCH_SIZES_BY_PRESET = {
    "destnet_gtsrb": (1, 64),
    "destnet_mnist": (1, 64),
    "deformable_mnist_rot": (1, 8),
    "deformable_mnist1000": (1, 16),
}
THREAD_COUNT = torch.get_num_threads()
MIN_AGREEMENT = 0.85


def build_cascade_peers(dataset, images, directory):
    """The paper's DeSTNet-4 on `images`, in PyTorch and in ONNX Runtime."""
    network = PaperDeSTNet(create_task(f"paper_{dataset}_destnet4").build_model()).eval()
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2).float(), torch.zeros(len(images), 8)
    onnx_path = directory / "paper.onnx"
    torch.onnx.export(network, inputs, onnx_path, verbose=False)
    networks = {"PyTorch": network, "`torch.compile`": torch.compile(network, dynamic=False)}
    peers = {
        name: partial(torch.inference_mode(module), *inputs) for name, module in networks.items()
    }
    for thread_count in 1, THREAD_COUNT:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        # Spinning threads would slow the function that is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(onnx_path, options)
        feed = {"images": inputs[0].contiguous().numpy(), "params": inputs[1].numpy()}
        run_session = partial(session.run, None, feed)
        np.testing.assert_allclose(run_session()[0], peers["PyTorch"](), atol=1e-3)
        peers[f"ONNX Runtime, threads={thread_count}"] = run_session
    return peers


def assert_predictions_agree(scores, other_scores):
    assert np.mean(np.argmax(scores, 1) == np.argmax(other_scores, 1)) > MIN_AGREEMENT


def build_interfaces(preset_name, model, calibration_images, directory):
    """Each way to run the preset, as a function from images to a dict of outputs."""
    int8_path = export_tflite(
        model, directory / "int8.tflite", precision="int8", calibration_images=calibration_images
    )
    saved_model = tf.saved_model.load(str(export_saved_model(model, directory)))

    def run_saved_model(images):
        return saved_model.signatures["serving_default"](images=tf.constant(images))

    def run_keras(images):
        outputs = model.predict_on_batch(images)
        return outputs if isinstance(outputs, dict) else {"probabilities": outputs}

    return {
        "TFLite int8": TFLiteModel(int8_path, THREAD_COUNT),
        "TFLite": TFLiteModel(open_model_directory(preset_name).tflite_path, THREAD_COUNT),
        "SavedModel": run_saved_model,
        "Keras": run_keras,
    }


def compute_probabilities(interface, images):
    return interface(images)["probabilities"]


def print_classifier_rows(preset_name, data_directory, directory):
    model, dataset = from_preset(preset_name), RECIPES[preset_name].dataset
    source = data_directory / ("gtsrb.zip" if dataset == "gtsrb" else "mnist.npz")
    images = load_dataset(dataset, source, "test").sample(64).images
    interfaces = build_interfaces(preset_name, model, images, directory)
    for batch_size in BATCH_SIZES_BY_PRESET[preset_name]:
        batch = images[:batch_size]
        model.predict_function = None  # retraces for this static batch size
        calls = {
            f"`{preset_name}`, {batch_size}, {name}": partial(compute_probabilities, run, batch)
            for name, run in interfaces.items()
        }
        if isinstance(model, DeformableClassifier):
            peers = {"PyTorch, unpruned": build_unpruned_search(model, batch)}
            timing.compare_with_peers(calls, peers, assert_predictions_agree, round_count=3)
        else:
            timing.compare_with_peers(calls, build_cascade_peers(dataset, batch, directory))
        for call in calls.values():
            assert_predictions_agree(call(), model.predict_on_batch(batch))


def print_document_rows(preset_name, directory):
    """The paper does not describe its network for documents, so there is no peer."""
    model, generator = from_preset(preset_name), SceneGenerator(empty=0)
    images = np.stack([generator.scene(index, (480, 640)).image for index in range(8)])
    interfaces = build_interfaces(preset_name, model, images, directory)
    for batch_size in 1, len(images):
        model.predict_function = None  # retraces for this static batch size
        calls = {name: partial(run, images[:batch_size]) for name, run in interfaces.items()}
        memory = {name: timing.measure_memory_growth(call, 2) for name, call in calls.items()}
        for name, milliseconds in timing.time_interleaved(calls).items():
            timing.print_row(
                f"{batch_size}, {name}", f"{np.median(milliseconds):.1f}", f"{memory[name]:.0f}"
            )


def main(data_directory):
    timing.print_header("Preset, batch, interface", *timing.COMPARISON_COLUMNS)
    for name in BATCH_SIZES_BY_PRESET:
        with tempfile.TemporaryDirectory() as directory:
            timing.call_in_fork(print_classifier_rows, name, data_directory, Path(directory))
    timing.print_header("`document_aligner` at 640×480: batch, interface", "ms", "MiB")
    with tempfile.TemporaryDirectory() as directory:
        timing.call_in_fork(print_document_rows, "document_aligner", Path(directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
