import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import CSTN, ICSTN, STN, Aligner, DeSTNet, Unaligned, from_preset
from keras_stn.models.cascade.variants import ALIGNER_OPTIONS

from support.cascade_variants import VARIANTS, WINDOW_CORNERS, align_eagerly, build_variant
from support.factories import build_small_model, randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images()


@pytest.fixture(scope="module", params=VARIANTS)
def untrained_variant(request):
    keras.utils.set_random_seed(0)
    return build_variant(request.param)


def test_untrained_variant_returns_the_window(untrained_variant):
    outputs = align_eagerly(untrained_variant, IMAGES)
    assert_allclose(outputs["aligned"], IMAGES[:, 3:17, 4:20], atol=0.01)
    assert_allclose(outputs["corners"], [WINDOW_CORNERS] * 3, atol=1e-4)


def test_untrained_variant_has_a_gradient_at_every_stage(untrained_variant):
    with tf.GradientTape() as tape:
        loss = tf.math.log(untrained_variant(IMAGES, training=True)[:, 0])
    head_kernels = [pstn.head.kernel for pstn in untrained_variant.aligner.pstns]
    for gradient in tape.gradient(loss, head_kernels):
        assert np.abs(gradient).max() > 1e-5


@pytest.mark.parametrize("name", ["stn", "icstn", "paper", "margin", "thin_plate_spline"])
def test_variant_with_frozen_classifier_survives_keras_file_round_trip(name, tmp_path):
    model = randomize_weights(build_variant(name, class_names=list("abcd")))
    model.classifier.trainable = False
    model.save(tmp_path / "model.keras")
    loaded = from_preset(tmp_path / "model.keras")
    assert type(loaded) is type(model)
    assert loaded.class_names == list("abcd")
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
    assert_allclose(loaded(IMAGES), model(IMAGES), atol=1e-6)


def test_only_icstn_shares_weights_between_stages():
    def count_parameters(model_class, stages):
        return build_small_model(model_class, stages=stages).aligner.count_params()

    assert count_parameters(ICSTN, 4) == count_parameters(CSTN, 1) == count_parameters(CSTN, 4) / 4


def test_icstn_runs_every_stage():
    corners = align_eagerly(build_small_model(ICSTN, stages=4), IMAGES, stages=True)["corners"]
    assert corners.shape == (3, 5, 4, 2)


@pytest.mark.parametrize(
    ("model_class", "stages", "update", "fusion"),
    [
        (STN, 1, "resample", None),
        (CSTN, 4, "compose", None),
        (ICSTN, 4, "compose", None),
        (DeSTNet, 4, "compose", {"expansion_rate": 4, "residual": True}),
        (Unaligned, 0, "compose", None),
    ],
)
def test_variant_has_its_documented_defaults(model_class, stages, update, fusion):
    aligner = build_small_model(model_class, stages=None).aligner
    assert (aligner.stages, aligner.update, aligner.fusion) == (stages, update, fusion)


@pytest.mark.parametrize(
    ("model_class", "option", "expected"),
    [(DeSTNet, "fusion", None), (STN, "update", "compose"), (CSTN, "normalization", None)],
)
def test_explicit_none_overrides_the_default(model_class, option, expected):
    aligner = build_small_model(model_class, stages=1, **{option: None}).aligner
    assert aligner.get_config()[option] == expected


def test_default_networks_get_downscaled_views():
    aligner = STN((128, 96, 1), 2).aligner
    assert (aligner.glimpse_size, aligner.output_size) == ((24, 18), (64, 48))


def test_aligner_options_are_the_arguments_of_aligner_and_of_each_variant():
    aligner_arguments = set(inspect.signature(Aligner.__init__).parameters)
    assert aligner_arguments - {"self", "localisers", "kwargs"} == ALIGNER_OPTIONS
    assert set(inspect.signature(DeSTNet.__init__).parameters) >= ALIGNER_OPTIONS


def test_every_aligner_option_reaches_the_aligner():
    options = {
        "update": "add",
        "fusion": {"expansion_rate": 2},
        "repeats": 2,
        "window": (12, 14),
        "output_size": (10, 11),
        "glimpse_size": (8, 9),
        "glimpse_extent": 1.5,
        "normalization": "unit",
        "detach_glimpses": True,
        "fill_mode": "constant",
        "fill_value": 7.0,
        "glimpse_margin": 0.5,
    }
    config = build_small_model(CSTN, stages=1, **options).aligner.get_config()
    assert {name: config[name] for name in ALIGNER_OPTIONS - {"family"}} == options


def test_localizer_list_sets_the_number_of_stages():
    model = build_small_model(CSTN, stages=None, localiser=["conv3-2 P", "conv3-5 P", "GAP"])
    assert [pstn.localiser.output_shape[-1] for pstn in model.aligner.pstns] == [2, 5, 3]


def test_localizer_model_is_copied_with_its_weights():
    localizer = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3)])
    pstns = build_small_model(localiser=localizer).aligner.pstns
    first, second = (pstn.localiser for pstn in pstns)
    assert first is localizer
    assert second.weights[0] is not localizer.weights[0]
    assert_allclose(second.weights[0], localizer.weights[0])


def test_unbuilt_localizer_layer_is_copied():
    pstns = build_small_model(localiser=keras.layers.Conv2D(2, 3)).aligner.pstns
    first_kernel, second_kernel = (pstn.localiser.weights[0] for pstn in pstns)
    assert first_kernel is not second_kernel
    assert first_kernel.shape == second_kernel.shape


def test_variant_accepts_images_of_unknown_size():
    model = DeSTNet((None, None, 3), 4, stages=1)
    for height, width in (20, 24), (50, 31):
        images = make_smooth_images(2, height, width)
        assert model.predict_on_batch(images).shape == (2, 4)
        assert_allclose(model.align(images)["corners"][0, 2], [width, height], atol=1e-3)


def test_notation_classifier_requires_num_classes():
    with pytest.raises(ValueError, match="num_classes is None"):
        DeSTNet((20, 24, 3), stages=1)


def test_classifier_must_have_num_classes_outputs():
    classifier = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)])
    with pytest.raises(ValueError, match="has 3 outputs, expected num_classes=4"):
        build_small_model(stages=1, classifier=classifier)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": (20, 24)}, "input_shape has shape"),
        ({"stages": 0}, "stages is 0"),
        ({"localiser": ["P"]}, "localiser lists 1 networks, expected 2"),
        ({"localiser": "conv3"}, "the layer 'conv3'"),
    ],
)
def test_variant_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        build_small_model(**options)


def test_variant_rejects_unknown_arguments():
    with pytest.raises(TypeError, match="windows"):
        build_small_model(windows=3)
