"""Times a float32 training step of the paper's DeSTNet-4, against the same weights in PyTorch.

python -m benchmarks.speed.step
"""

from functools import partial

import keras
import numpy as np
import torch

from benchmarks import timing
from benchmarks.peers.torch_models import PaperDeSTNet
from keras_stn.training.registry import create_task

BATCH_SIZE = 100
LEARNING_RATE = 1e-4


def print_dataset_row(dataset):
    model, rng = create_task(f"paper_{dataset}_destnet4").build_model(), np.random.default_rng(0)
    # With zero heads, the comparison of the outputs would not cover the localization networks.
    for pstn in model.aligner.pstns:
        pstn.head.kernel.assign(rng.normal(0, 1e-3, pstn.head.kernel.shape))
    images = rng.integers(0, 256, (BATCH_SIZE, *model.input_shape[1:])).astype("float32")
    initial_params = rng.normal(0, 0.2, (BATCH_SIZE, 8)).astype("float32")
    labels = np.arange(BATCH_SIZE) % 10
    inputs = {"images": images, "initial_warp": initial_params}
    torch_inputs = torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(initial_params)
    network = PaperDeSTNet(model)
    torch_probabilities = network.eval()(*torch_inputs).softmax(1).detach()
    np.testing.assert_allclose(model.predict_on_batch(inputs), torch_probabilities, atol=2e-3)

    optimizer = torch.optim.SGD(network.train().parameters(), LEARNING_RATE)
    model.compile(keras.optimizers.SGD(LEARNING_RATE), "sparse_categorical_crossentropy")

    def run_torch_step(network):
        optimizer.zero_grad()
        logits = network(*torch_inputs)
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
        optimizer.step()

    peers = {
        "PyTorch": partial(run_torch_step, network),
        "`torch.compile`": partial(run_torch_step, torch.compile(network)),
    }
    label = f"{dataset.upper()}, {BATCH_SIZE} images"
    run_keras_step = partial(model.train_on_batch, inputs, labels)
    timing.compare_with_peers({label: run_keras_step}, peers, round_count=15)


def main():
    timing.print_header("The paper's training step", *timing.COMPARISON_COLUMNS)
    for dataset in "gtsrb", "mnist":
        timing.call_in_fork(print_dataset_row, dataset)


if __name__ == "__main__":
    main()
