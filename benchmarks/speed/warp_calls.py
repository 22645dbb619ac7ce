"""The warp calls that the benchmarks `warp`, `spline` and `scaling` time."""

from functools import partial

from keras_stn.geometry import warp

import tensorflow as tf  # isort: skip  (after keras_stn, which enables oneDNN)

GRADIENT_LABELS = "forward", "to the transform", "to both"
"""By `gradient_count`: no gradient, that of the parameters, and that of the images too."""


def build_warp_call(family, gradient_count, images, params, upstream_gradient):
    """Returns a function that computes the warped images, followed by their gradients.

    The forward pass alone is called eagerly. Gradients are computed in a `tf.function`.
    """

    @tf.function(autograph=False)
    def warp_with_gradients(images, params, upstream_gradient):
        sources = [params, images][:gradient_count]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            warped = warp(images, params, family)
        return warped, *tape.gradient(warped, sources, upstream_gradient)

    images, params, upstream_gradient = map(tf.constant, (images, params, upstream_gradient))
    if gradient_count:
        return partial(warp_with_gradients, images, params, upstream_gradient)
    return lambda: [warp(images, params, family)]
