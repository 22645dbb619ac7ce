"""Measures the peak memory of a search over 100 classes in 128 random 64×64 color images.

python -m benchmarks.speed.search_memory
"""

import resource
import time

import numpy as np

from keras_stn import DeformableClassifier


def main():
    images = np.random.default_rng(0).integers(0, 256, (128, 64, 64, 3), "uint8")
    model = DeformableClassifier((64, 64, 3), 100, output_size=64)
    model.compile()
    jobs = {
        "predict": lambda: model.predict_on_batch(images),
        "train": lambda: model.train_on_batch(images, np.arange(128) % 100),
        "align": lambda: model.align(images),
    }
    for name, job in jobs.items():
        start_time = time.perf_counter()
        job()
        seconds = time.perf_counter() - start_time
        gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # from KiB
        print(f"{name}: {seconds:.0f} s with tracing, peak so far {gibibytes:.2f} GiB")


if __name__ == "__main__":
    main()
