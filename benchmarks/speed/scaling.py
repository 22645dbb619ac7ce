"""Measures time and memory at ten times the batch size, image height, classes and stages.

python -m benchmarks.speed.scaling
"""

import statistics
from functools import partial

import numpy as np

from benchmarks import timing
from benchmarks.speed.warp_calls import build_warp_call
from keras_stn import DeformableClassifier, DeSTNet

SCALE_FACTOR = 10


def build_warp_job(batch_size=20, height=128):
    images = np.random.default_rng(0).random((batch_size, height, 128, 3), "float32")
    params = np.full((batch_size, 8), 0.1, "float32")
    return build_warp_call("perspective", 2, images, params, upstream_gradient=images)


def build_tall_warp_job(height):
    return build_warp_job(height=height)


def build_search_job(class_count):
    images = np.random.default_rng(0).integers(0, 256, (32, 28, 28, 1), "uint8")
    return partial(DeformableClassifier((28, 28, 1), class_count).predict_on_batch, images)


def build_cascade_job(stage_count):
    model = DeSTNet((50, 50, 3), 10, stages=stage_count, window=36, classifier="P P")
    model.compile("sgd", "sparse_categorical_crossentropy")
    images = np.random.default_rng(0).integers(0, 256, (128, 50, 50, 3), "uint8")
    return partial(model.train_on_batch, images, np.arange(128) % 10)


JOBS = {
    "Batch: the warp with both gradients": (build_warp_job, 20),
    "Height: the same": (build_tall_warp_job, 128),
    "Classes: a search of 32 images": (build_search_job, 10),
    "Stages: a training step of 128 images": (build_cascade_job, 1),
}


def measure_job(build_job, size):
    """Returns the job's milliseconds, and the MiB that its first two calls add."""
    job = build_job(size)
    memory = timing.measure_memory_growth(job, 2)
    return statistics.median(timing.time_interleaved({"job": job})["job"]), memory


def main():
    timing.print_header("Job", "Sizes", "ms", "MiB")
    for label, (build_job, size) in JOBS.items():
        base_time, base_memory = timing.call_in_fork(measure_job, build_job, size)
        scaled_size = SCALE_FACTOR * size
        scaled_time, scaled_memory = timing.call_in_fork(measure_job, build_job, scaled_size)
        timing.print_row(
            label,
            f"{size} → {scaled_size}",
            f"{base_time:.1f} → {scaled_time:.1f}",
            f"{base_memory:.0f} → {scaled_memory:.0f}",
        )


if __name__ == "__main__":
    main()
