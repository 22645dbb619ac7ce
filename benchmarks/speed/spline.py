"""Times the thin-plate spline warp with 4×4 control points and its gradients, against Kornia.

python -m benchmarks.speed.spline
"""

from functools import partial

import kornia.geometry as kornia
import torch

from benchmarks.speed.warp_comparison import build_torch_call, print_comparison_table
from keras_stn.geometry import ThinPlateSpline

SHAPES = (1, 28, 28, 1), (100, 36, 36, 3), (8, 256, 256, 3), (5, 131, 97, 7)


def build_peers(gradient_count, inputs):
    points = torch.from_numpy(ThinPlateSpline().landmarks).expand(len(inputs.images), -1, -1)

    def warp(sample, images, params):
        coefficients = kornia.get_tps_transform(points, points + params.view(-1, 16, 2))
        return sample(images, points, *coefficients)

    samplers = {
        "Kornia": kornia.warp_image_tps,
        "Kornia, compiled": torch.compile(kornia.warp_image_tps),
    }
    return {
        name: build_torch_call(partial(warp, sample), gradient_count, inputs)
        for name, sample in samplers.items()
    }


if __name__ == "__main__":
    print_comparison_table("Thin-plate spline", "thin_plate_spline", SHAPES, build_peers)
