import keras
import numpy as np
import pytest
from keras import applications, layers
from numpy.testing import assert_allclose

from keras_stn import STN, build_network, from_preset
from keras_stn.layers.preprocessing import standardize_images
from keras_stn.models import backbones

from support.factories import randomize_weights
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(4, 32, 32).astype("float32")


def register_application(monkeypatch, build_backbone, module_name="resnet"):
    """Adds `keras.applications.Net`, with the `preprocess_input` of a real application."""
    preprocess_input = getattr(applications, module_name).preprocess_input
    build_backbone.__module__ = preprocess_input.__module__
    monkeypatch.setattr(applications, "Net", build_backbone, raising=False)
    return preprocess_input


@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize("module_name", ["resnet", "densenet", "mobilenet_v2", "efficientnet"])
def test_application_gets_its_own_preprocessing(module_name, channels, monkeypatch):
    def build_backbone(include_top, weights):
        assert (include_top, weights) == (False, "imagenet")
        return layers.Identity()

    preprocess_input = register_application(monkeypatch, build_backbone, module_name)
    images = IMAGES[..., :channels]
    expected = preprocess_input(images.repeat(3 // channels, axis=3))
    assert_allclose(build_network("Net(imagenet)")(images), expected, atol=1e-4)


def test_application_gets_a_lower_batch_norm_momentum(monkeypatch):
    batch_norm = layers.BatchNormalization(momentum=0.999)
    register_application(monkeypatch, lambda **_: keras.Sequential([batch_norm]))
    build_network("Net")
    assert batch_norm.momentum == 0.9


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (Exception("URL fetch failure on x"), OSError, "weights of Net could not be downloaded"),
        (KeyError("unrelated"), KeyError, "unrelated"),
    ],
)
def test_only_a_failed_download_becomes_os_error(error, expected_type, message, monkeypatch):
    def build_backbone(include_top, weights):
        raise error

    register_application(monkeypatch, build_backbone)
    with pytest.raises(expected_type, match=message):
        build_network("Net(imagenet)")


@pytest.fixture(scope="module")
def backbone():
    keras.utils.set_random_seed(0)
    return applications.MobileNetV3Small(
        (32, 32, 3), alpha=0.25, minimalistic=True, include_top=False, weights=None
    )


@pytest.fixture(scope="module")
def backbone_model(backbone):
    """A cascade whose classifier rescales its own input, and has no classification head."""
    return randomize_weights(STN((32, 32, 3), 3, localiser="conv3-2 P", classifier=backbone), 0.02)


def test_headless_backbone_classifies_unnormalized_views(backbone, backbone_model):
    features = np.asarray(backbone(backbone_model.align(IMAGES)["aligned"])).mean(axis=(1, 2))
    expected = keras.ops.softmax(backbone_model.classifier.layers[-1](features))
    assert_allclose(backbone_model(IMAGES), expected, atol=1e-5)


def test_localizer_standardizes_the_views_that_it_shares_with_a_backbone(backbone_model):
    first_layer = backbone_model.aligner.pstns[0].localiser.layers[0]
    assert_allclose(first_layer(IMAGES), standardize_images(IMAGES), atol=1e-5)


def test_backbone_survives_keras_file_round_trip(backbone_model, tmp_path):
    backbone_model.save(tmp_path / "model.keras")
    loaded = from_preset(tmp_path / "model.keras")
    assert_allclose(loaded(IMAGES), backbone_model(IMAGES), atol=1e-6)


def test_rescaling_after_a_kernel_is_not_input_rescaling():
    network = keras.Sequential([layers.Conv2D(2, 3), layers.Rescaling(2)])
    assert not backbones.has_input_rescaling(network)


@pytest.mark.parametrize(("class_count", "gets_head"), [(5, True), (3, False)])
def test_pooled_features_get_a_head_unless_they_are_the_class_scores(class_count, gets_head):
    network = keras.Sequential([keras.Input((8, 8, 3)), layers.GlobalAveragePooling2D()])
    classifier = backbones.add_classification_head(network, class_count)
    assert classifier.output_shape == (None, class_count)
    assert (classifier is not network) == gets_head
