"""Calls for which `keras_stn.addons` and TensorFlow Addons must return the same results.

In the Addons environment, `python addons_cases.py OUT.npz` records its results.
"""

import inspect
import json
import sys

import numpy as np
import tensorflow as tf


def generate_cases():
    """Yields each call's function name, positional arguments and keyword arguments."""
    random = np.random.default_rng(0)

    def sample_uniform(*shape, low=0.0, high=255.0):
        return random.uniform(low, high, shape).astype("float32")

    images = sample_uniform(3, 9, 13, 2)
    scales = np.float32([0.5, 0.5, 25, 0.5, 0.5, 25, 0.02, 0.02])
    identity = np.float32([1, 0, 0, 0, 1, 0, 0, 0])
    transforms = identity + sample_uniform(3, 8, low=-1, high=1) * scales
    near_identity = identity + sample_uniform(3, 8, low=-0.1, high=0.1) * scales
    for interpolation in "nearest", "BILINEAR":
        for fill_mode in "constant", "nearest", "reflect", "wrap":
            options = {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": 7.0}
            yield "transform", (images, transforms), options
            yield "transform", (images, near_identity[0]), {**options, "output_shape": [12, 5]}
            yield "rotate", (images, np.float32([0.3, -2, 4])), options
            yield "translate", (images, np.float32([[0.5, -1.5], [-12, 8], [30.25, -2.5]])), options
            yield "translate", (images[:, :1, :1], [2.0, -3.0]), options
        for dtype in "uint8", "int32", "int64", "float16", "float64":
            yield "translate", (images[0].astype(dtype), [1.5, -2], interpolation), {}
    yield "transform", (images[0, :, :, 0], near_identity[:1]), {}
    yield "transform", (images, [1, 0, 0, 0, 1, 0, -0.25, 0]), {"fill_value": 3}
    yield "rotate", (images[0], 0.7), {}
    yield "rotate", (images[0, :, :9, 0], np.pi / 2), {}
    for name in "shear_x", "shear_y":
        yield name, (sample_uniform(8, 11, 3).astype("uint8"), 0.37, np.uint8([1, 2, 3])), {}
        yield name, (sample_uniform(8, 11, 3).astype("uint8"), -0.5, 128), {}
    yield "compose_transforms", ([near_identity, transforms[0], near_identity[:1]],), {}
    yield "angles_to_projective_transforms", (np.float32([0.1, -3]), 9.0, 13.0), {}
    yield "angles_to_projective_transforms", (0.5, 4.0, 4.0), {}
    yield "translations_to_projective_transforms", ([3.0, -4.5],), {}
    yield "resampler", (images, sample_uniform(3, 5, 6, 2, low=-2, high=15)), {}
    yield "resampler", (images, sample_uniform(3, 2, low=0, high=8)), {}
    for indexing in "ij", "xy":
        yield (
            "interpolate_bilinear",
            (images, sample_uniform(3, 40, 2, low=-3, high=15), indexing),
            {},
        )
    yield "dense_image_warp", (images, sample_uniform(3, 9, 13, 2, low=-4, high=4)), {}
    for order in 1, 2, 3, 4, 5:
        for weight in 0.0, 0.05:
            points, values = random.uniform(0, 3, (2, 9, 3)), random.normal(size=(2, 9, 2))
            yield "interpolate_spline", (points, values, points[:, :4] + 0.3, order, weight), {}
    targets = np.float32([[2, 2], [2, 10], [6, 3], [7, 9], [4, 6]]) + sample_uniform(
        3, 5, 2, high=1
    )
    sources = targets + sample_uniform(3, 5, 2, low=-1, high=1)
    for count in 0, 1, 3:
        yield "sparse_image_warp", (images, sources, targets), {"num_boundary_points": count}
    yield "sparse_image_warp", (images[0], sources[:1], targets[:1], 1, 0.1), {}
    yield "sparse_image_warp", (images[0, ..., 0], sources[:1], targets[:1], 3), {}
    yield "sparse_image_warp", (images, sources[:1], targets[:1]), {"num_boundary_points": 2}
    yield (
        "translate_xy",
        (sample_uniform(8, 11, 3).astype("uint8"), np.uint8([3, 1]), [255, 0, 9]),
        {},
    )
    yield "translate_xy", (sample_uniform(8, 11, 3), [-2.5, 1.5], np.nan), {}

    non_finite = images.copy()
    non_finite[0, 4, 6], non_finite[1, 0, 0], non_finite[2, 7, 11] = np.nan, np.inf, -np.inf
    # Steps of half a pixel include the integer coordinates, where a neighbor has weight 0.
    grid = np.mgrid[-2:15:0.5, -2:15:0.5].reshape(2, 1, -1).T.reshape(1, -1, 2)
    points = np.tile(grid, (3, 1, 1)).astype("float32")
    yield "resampler", (non_finite, points), {}
    yield "interpolate_bilinear", (non_finite, points), {}
    yield "dense_image_warp", (non_finite, np.zeros((3, 9, 13, 2), "float32")), {}
    yield "shear_x", (non_finite[..., 0].transpose(1, 2, 0), 0.37, np.inf), {}


def compute_results(module):
    """Returns the results of every case, and the gradients that Addons also defines."""
    results = {}
    for case_index, (name, arguments, options) in enumerate(generate_cases()):
        arguments = [
            tf.constant(value) if isinstance(value, np.ndarray) else value for value in arguments
        ]
        is_differentiable = name in ("resampler", "dense_image_warp", "interpolate_spline")
        watched = arguments[:2] if is_differentiable and np.isfinite(arguments[0]).all() else []
        with tf.GradientTape() as tape:
            tape.watch(watched)
            outputs = tf.nest.flatten(getattr(module, name)(*arguments, **options))
        outputs += tape.gradient(outputs[0], watched) if watched else []
        for index, output in enumerate(outputs):
            results[f"{case_index} {name} {index}"] = np.asarray(tf.convert_to_tensor(output))
    return results


def list_parameters(function):
    """Returns each parameter's name and the `repr` of its default, in a JSON-compatible form."""
    parameters = inspect.signature(function).parameters.values()
    return [[parameter.name, repr(parameter.default)] for parameter in parameters]


if __name__ == "__main__":
    import tensorflow_addons as tfa

    functions = {name: getattr(tfa.image, name) for name, _, _ in generate_cases()}
    signatures = {name: list_parameters(function) for name, function in functions.items()}
    np.savez(sys.argv[1], signatures=json.dumps(signatures), **compute_results(tfa.image))
