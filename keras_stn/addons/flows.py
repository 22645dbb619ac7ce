"""Warps by a position or a displacement for each pixel."""

import tensorflow as tf

from keras_stn.addons.arguments import (
    convert_to_float,
    ensure_images,
    ensure_shape,
    expand_to_image_batch,
    restore_image_rank,
)
from keras_stn.addons.interpolation import (
    get_compute_dtype,
    sample_bilinear,
    sample_bilinear_clamped,
)
from keras_stn.addons.splines import interpolate_spline
from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.validation import Tensor, validate_batch_size, validate_integer


def resampler(data: Tensor, warp: Tensor, name: str | None = None) -> Tensor:
    """Samples `data` bilinearly, with zero padding.

    Args:
        data: `(batch, height, width, channels)`.
        warp: The sampling points, `(batch, ..., 2)` as `(x, y)` in pixels.
        name: The name scope of the ops.

    Returns:
        `(batch, ..., channels)`, in the dtype of `data`.

    Examples:
        >>> resampler([[[[10.0], [20.0]]]], [[[0.5, 0.0], [1.5, 0.0]]]).numpy().ravel()
        array([15., 10.], dtype=float32)
    """
    with tf.name_scope(name or "resampler"):
        data = ensure_images("data", data)
        warp = convert_to_float(warp, get_compute_dtype(data))
        batch_size, height, width, channel_count = get_shape(data)
        if warp.shape.rank is None:
            point_shape = tf.shape(warp)[:-1]
            output_shape = tf.concat([point_shape, [channel_count]], 0)
        else:
            warp = ensure_shape("warp", warp, ("batch", *["n"] * (warp.shape.rank - 2), 2))
            validate_batch_size("warp", warp.shape, data.shape)
            point_shape = get_shape(warp)[:-1]
            output_shape = (batch_size, *point_shape[1:], channel_count)
        point_count = tf.reduce_prod(tf.cast(point_shape[1:], "int32"))
        points = tf.reshape(warp, (point_shape[0], point_count, 2))
        points = tf.reshape(points, (batch_size, point_count, 2))  # validates a dynamic batch size
        inside = (points > -1) & (points < tf.cast(tf.stack([width, height]), points.dtype))
        # All four neighbors of (-2, -2) are padding, so the result is 0 for any `data`.
        x, y = tf.unstack(tf.where(tf.reduce_all(inside, 2, keepdims=True), points, -2), axis=2)
        return tf.reshape(sample_bilinear(data, x, y, fill_value=0), output_shape)


def interpolate_bilinear(
    grid: Tensor, query_points: Tensor, indexing: str = "ij", name: str | None = None
) -> Tensor:
    """Samples `grid` bilinearly, with the points clamped to its edges.

    Args:
        grid: `(batch, height, width, channels)`.
        query_points: `(batch, n, 2)`, in pixels.
        indexing: `"ij"` if the points are `(row, column)`, or `"xy"` if they are `(column, row)`.
        name: The name scope of the ops.

    Returns:
        `(batch, n, channels)`, in the dtype of `grid`.

    Raises:
        ValueError: If a static shape or `indexing` is invalid.
    """
    if indexing not in ("ij", "xy"):
        raise ValueError(f"indexing is {indexing!r}, expected ij or xy")
    with tf.name_scope(name or "interpolate_bilinear"):
        grid = ensure_images("grid", grid)
        points = ensure_shape("query_points", query_points, ("batch", "n", 2))
        points = tf.cast(points, get_compute_dtype(points))
        first, second = tf.unstack(points, axis=2)
        x, y = (first, second) if indexing == "xy" else (second, first)
        return sample_bilinear_clamped(grid, x, y)


def dense_image_warp(image: Tensor, flow: Tensor, name: str | None = None) -> Tensor:
    """Displaces each pixel by a flow field.

    The output at a pixel is `image`, sampled bilinearly at that pixel minus its flow.

    Args:
        image: `(batch, height, width, channels)`.
        flow: `(batch, height, width, 2)`, as `(row, column)` offsets in pixels.
        name: The name scope of the ops.

    Returns:
        The warped images, with the shape and dtype of `image`.
    """
    with tf.name_scope(name or "dense_image_warp"):
        image = ensure_images("image", image)
        flow = ensure_shape("flow", flow, ("batch", "height", "width", 2))
        _, height, width, _ = image_shape = get_shape(image)
        dtype = get_compute_dtype(flow)
        points = _make_pixel_grid(height, width, dtype) - tf.cast(flow, dtype)
        points = tf.reshape(points, (get_shape(flow)[0], height * width, 2))
        y, x = tf.unstack(points, axis=2)
        return tf.reshape(sample_bilinear_clamped(image, x, y), image_shape)


def sparse_image_warp(
    image: Tensor,
    source_control_point_locations: Tensor,
    dest_control_point_locations: Tensor,
    interpolation_order: int = 2,
    regularization_weight: Tensor = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """Warps images by a spline that maps source control points to destination control points.

    Args:
        image: `(batch, height, width, channels)`, or one image with or without the channel axis.
        source_control_point_locations: `(batch, n, 2)`, as `(row, column)` in pixels of `image`.
        dest_control_point_locations: The same points in the result, `(batch, n, 2)`.
        interpolation_order: The `order` of `interpolate_spline`.
        regularization_weight: As in `interpolate_spline`.
        num_boundary_points: 1 adds control points with zero flow at the image's corners, and each
            increment adds another on every edge.
        name: The name scope of the ops.

    Returns:
        The warped images, with the shape and dtype of `image`, and the flow,
        `(batch, height, width, 2)`, in the format of `dense_image_warp`.

    Raises:
        ValueError: If a static shape is invalid, or if the points coincide or are collinear.
    """
    validate_integer("num_boundary_points", num_boundary_points, 0)
    with tf.name_scope(name or "sparse_image_warp"):
        image = tf.convert_to_tensor(image)
        batch = expand_to_image_batch("image", image)
        batch_size, height, width, _ = get_shape(batch)
        targets = tf.convert_to_tensor(dest_control_point_locations, dtype_hint="float32")
        targets = ensure_shape("dest_control_point_locations", targets, ("batch", "n", 2))
        sources = convert_to_float(source_control_point_locations, targets.dtype)
        sources = ensure_shape("source_control_point_locations", sources, ("batch", "n", 2))
        offsets = targets - sources
        if num_boundary_points:
            boundary = _make_boundary_points(height, width, num_boundary_points)
            boundary = tf.tile(boundary[None], (get_shape(targets)[0], 1, 1))
            targets = tf.concat([targets, tf.cast(boundary, targets.dtype)], 1)
            offsets = tf.pad(offsets, ((0, 0), (0, 4 * num_boundary_points), (0, 0)))
        pixels = tf.reshape(_make_pixel_grid(height, width, tf.float64), (1, -1, 2))
        flow = interpolate_spline(
            targets, offsets, pixels, interpolation_order, regularization_weight
        )
        flow = tf.broadcast_to(flow, (batch_size, height * width, 2))
        flow = tf.reshape(flow, (batch_size, height, width, 2))
        return restore_image_rank(dense_image_warp(batch, flow), image), flow


def _make_pixel_grid(height: Tensor, width: Tensor, dtype: tf.DType) -> Tensor:
    """Returns each pixel's `(row, column)`, with shape `(height, width, 2)`."""
    indices = tf.meshgrid(tf.range(height), tf.range(width), indexing="ij")
    return tf.cast(tf.stack(indices, axis=2), dtype)


def _make_boundary_points(height: Tensor, width: Tensor, segment_count: int) -> Tensor:
    """Returns the `4 * segment_count` points that divide each image edge into equal segments."""
    indices = range(segment_count + 1)
    fractions = [
        (row / segment_count, column / segment_count)
        for row in indices
        for column in indices
        if {row, column} & {0, segment_count}
    ]
    return fractions * (tf.cast(tf.stack([height, width]), "float32") - 1)
