"""Reference implementations in float64 NumPy, which share no code or algorithm with the package."""

import math

import numpy as np

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], float)
"""The corners of an image in normalized coordinates, clockwise from the top left."""


def read_pixel(image, row, column, fill_mode, fill_value):
    """Returns one pixel of `image`, which `fill_mode` extends to all integer indices."""

    def resolve_index(index, length):
        if fill_mode == "nearest":
            return min(max(index, 0), length - 1)
        if fill_mode == "wrap":
            return index % length
        if fill_mode == "reflect":
            index %= 2 * length
            return index if index < length else 2 * length - 1 - index
        return index if 0 <= index < length else None

    row, column = resolve_index(row, image.shape[0]), resolve_index(column, image.shape[1])
    return fill_value if row is None or column is None else image[row, column].astype(float)


def sample_bilinear(image, points, fill_mode="constant", fill_value=0.0):
    """Samples one `(height, width, channels)` image at normalized points, `(..., 2)`."""
    height, width, channel_count = image.shape
    values = np.zeros((*points.shape[:-1], channel_count))
    for index in np.ndindex(points.shape[:-1]):
        x = (float(points[index][0]) + 1) * width / 2 - 0.5
        y = (float(points[index][1]) + 1) * height / 2 - 0.5
        for row in math.floor(y), math.floor(y) + 1:
            for column in math.floor(x), math.floor(x) + 1:
                weight = (1 - abs(x - column)) * (1 - abs(y - row))
                values[index] += weight * read_pixel(image, row, column, fill_mode, fill_value)
    return values


def fit_homography(sources, targets):
    """Solves for the homography between four point pairs, by the direct linear transform."""
    equations = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(equations, np.ravel(targets)), 1).reshape(3, 3)


def project_points(matrix, points):
    """Maps `points`, `(..., 2)`, through one `(3, 3)` homography."""
    homogeneous_points = np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]
    return homogeneous_points[..., :2] / homogeneous_points[..., 2:]


def make_grid(height, width):
    """Returns the normalized pixel centers, `(height, width, 2)`."""
    x, y = ((np.arange(length) + 0.5) * 2 / length - 1 for length in (width, height))
    return np.stack(np.meshgrid(x, y), axis=-1)


def warp_perspective(image, params, size, fill_mode="constant", fill_value=0.0):
    """Warps one image by eight corner offsets."""
    matrix = fit_homography(SQUARE, SQUARE + np.reshape(params, (4, 2)))
    return sample_bilinear(image, project_points(matrix, make_grid(*size)), fill_mode, fill_value)


def compute_finite_differences(function, values, step=1e-6):
    """Returns the gradient of a scalar `function` at `values`, by central differences."""
    values = np.array(values, float)
    gradient = np.zeros_like(values)
    for index in np.ndindex(values.shape):
        offset = np.zeros_like(values)
        offset[index] = step
        gradient[index] = (function(values + offset) - function(values - offset)) / (2 * step)
    return gradient
