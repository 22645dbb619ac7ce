import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from keras_stn.geometry import transform_points

from support.blob_images import compute_angle_distance, make_blob_image
from support.deformable_models import IMAGES, LABELS, UPRIGHT_IMAGES, build_template_model
from support.grappler import without_grappler  # noqa: F401

REFERENCE_IMAGES = np.stack([make_blob_image(0, 50), make_blob_image(1, -120, mirrored=True)])


def transform_with_pillow(image, angle, mirrored):
    image = Image.fromarray(image[..., 0])
    if mirrored:
        image = ImageOps.mirror(image)
    return np.asarray(image.rotate(angle, Image.Resampling.BILINEAR))[..., None]


@pytest.fixture(scope="module")
def model():
    """Coordinate search traces and compiles no gradient. `test_search_layer` covers the other."""
    return build_template_model(mirror=True, steps=6, refine="probe")


@pytest.fixture(scope="module")
def pillow_outputs(model):
    """The outputs of `align` for a rotation by 30 degrees, and a mirrored one by 180."""
    poses = (30, False), (180, True)
    return model.align([transform_with_pillow(UPRIGHT_IMAGES[0], *pose) for pose in poses])


@pytest.fixture(scope="module")
def class_views(model):
    return model.class_views(IMAGES)


@pytest.fixture(scope="module")
def model_with_references(model):
    copy = model.with_search()
    copy.set_reference(REFERENCE_IMAGES, [0, 1])
    return copy


def test_align_follows_the_pillow_conventions(pillow_outputs):
    assert compute_angle_distance(pillow_outputs["angle"], [30, 180]).max() < 2
    assert (pillow_outputs["angle"] > -180).all()
    assert pillow_outputs["mirrored"].tolist() == [False, True]


def test_align_returns_the_upright_image(pillow_outputs):
    assert np.abs(pillow_outputs["aligned"] - UPRIGHT_IMAGES[0]).max() < 35


def test_homography_maps_aligned_pixels_to_input_pixels(pillow_outputs):
    brightest_blobs = transform_points(pillow_outputs["homography"], [[[12, 6]]] * 2)[:, 0]
    assert_allclose(brightest_blobs, [[9, 6.8], [12, 18]], atol=0.2)


def test_set_reference_defines_the_zero_pose_of_each_class(model_with_references):
    labels, angles, mirrored = [0, 0, 1, 1], [70, -10, 100, 20], [False, True, False, True]
    references = REFERENCE_IMAGES[labels]
    images = list(map(transform_with_pillow, references, angles, mirrored, strict=True))
    outputs = model_with_references.align(images)
    assert outputs["mirrored"].tolist() == mirrored
    assert compute_angle_distance(outputs["angle"], angles).max() < 2.5
    assert np.abs(outputs["aligned"] - references).max() < 40


def test_with_search_does_not_share_the_references(model, model_with_references):
    assert model_with_references.search.references.numpy().any()
    assert not model.search.references.numpy().any()


def test_templates_are_the_upright_images(model):
    assert np.abs(model.templates(IMAGES, LABELS) - UPRIGHT_IMAGES).max() < 25


def test_class_views_score_the_true_class_highest(class_views):
    assert_array_equal(class_views["scores"].argmax(axis=1), LABELS)


def test_align_uses_the_pose_of_the_given_label(model, class_views):
    assert_allclose(model.align(IMAGES, 2)["aligned"], class_views["views"][:, 2], atol=25)


def test_scale_scores_multiplies_the_logits():
    model = build_template_model(starts=1, steps=0)
    probabilities = np.float64(model(IMAGES)) ** 0.5
    model.scale_scores(0.5)
    assert_allclose(model(IMAGES), probabilities / probabilities.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("align", (IMAGES, 7), "a label is 7"),
        ("align", (IMAGES, [0.5] * 12), "a label is 0.5"),
        ("align", (IMAGES, [0, 1]), "labels has a batch of 2"),
        ("align", (IMAGES[:, 1:],), r"expected \(batch, 24, 24, 1\)"),
        ("templates", (UPRIGHT_IMAGES[:2], [0, 1]), "no image has the label 2"),
        ("warm_start", (IMAGES, LABELS), "not compiled"),
    ],
)
def test_methods_reject_invalid_arguments(model, method_name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(model, method_name)(*arguments)


def test_constructor_rejects_a_wrong_num_classes():
    with pytest.raises(ValueError, match="has 3 outputs, expected num_classes=4"):
        build_template_model(num_classes=4)


def test_set_reference_requires_a_family_that_rotates():
    with pytest.raises(ValueError, match="family is Translation, which has no angle"):
        build_template_model(family="translation").set_reference(UPRIGHT_IMAGES, [0, 1, 2])
