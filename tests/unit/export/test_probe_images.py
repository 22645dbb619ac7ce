from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn.export.probe_images import add_noise, select_check_images
from keras_stn.models.export_spec import ExportSpec


def make_signatures(image_shape, align=None, **spec_options):
    """Returns a stub of `SignatureSet` with the attributes that select the images."""
    model = SimpleNamespace(input_shape=(None, *image_shape), align=align)
    spec = ExportSpec(
        compute_outputs=None, compute_reference_outputs=None, tracked_layer=None, **spec_options
    )
    return SimpleNamespace(model=model, spec=spec)


@pytest.mark.parametrize(
    ("probe_kind", "image_shape", "expected_shape"),
    [
        ("smooth", (20, 24, 1), (2, 20, 24, 1)),
        ("smooth", (None, None, 3), (2, 96, 96, 3)),
        ("scenes", (None, None, 3), (2, 240, 320, 3)),
    ],
)
def test_generated_images_have_model_input_shape(probe_kind, image_shape, expected_shape):
    images = select_check_images(make_signatures(image_shape, probe_kind=probe_kind, probe_count=2))
    assert (images.shape, images.dtype) == (expected_shape, np.uint8)


def test_check_images_override_calibration_images():
    check_images = np.float32([-20, 100, 300]).reshape(1, 1, 3, 1)
    images = select_check_images(make_signatures((1, 3, 1)), check_images, np.ones((1, 1, 3, 1)))
    assert_array_equal(images.ravel(), [0, 100, 255])


def test_calibration_images_are_filtered_to_first_size():
    images = [np.full((4 + index % 2, 4, 1), index) for index in range(40)]
    selected = select_check_images(make_signatures((None, None, 1)), calibration_images=images)
    assert_array_equal(selected[:, 0, 0, 0], range(0, 16, 2))


def test_stable_selection_keeps_half_with_least_corner_movement():
    def align(images):
        # The first pixel carries the noise, and a brighter image amplifies it more.
        gains = images.mean(axis=(1, 2, 3), keepdims=True).round(-1)[..., 0]
        return {"corners": gains**2 * images[:, 0].astype(float)}

    images = np.uint8([200, 20, 120, 60, 250]).reshape(5, 1, 1, 1) * np.ones((8, 8, 3), "uint8")
    signatures = make_signatures((8, 8, 3), align, selects_stable_images=True)
    assert_array_equal(select_check_images(signatures, images)[:, 0, 0, 0], [20, 60, 120])


def test_add_noise_changes_values_by_one_without_wrapping():
    images = np.tile(np.uint8([0, 128, 255]), (100, 1))
    noisy = add_noise(images, np.random.default_rng(0))
    assert_array_equal(noisy.min(axis=0), [0, 127, 254])
    assert_array_equal(noisy.max(axis=0), [1, 129, 255])
