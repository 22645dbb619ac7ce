"""The behavior that every public model shares."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_stn
from keras_stn import Aligner, build_network, from_preset

from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

INPUT_SHAPE = 20, 24, 3
CLASS_NAMES = ["a", "b", "c"]
METADATA = {"source": "contract", "sizes": [1, 2]}
SHARED_OPTIONS = {"metadata": METADATA, "name": "contract_model"}
IMAGES, LABELS = make_smooth_images(3), np.arange(3)
CORNERS = np.tile(np.float32([[3, 3], [20, 4], [19, 17], [4, 16]]), (3, 1, 1))
ALIGNED_SIDE = 12


def build_aligner():
    return Aligner([build_network("conv3-2 P")], "affine", output_size=ALIGNED_SIDE)


def build_variant(model_class, stages=1):
    networks = {"localiser": "conv3-2 P", "classifier": "conv3-2 P"}
    options = {"output_size": ALIGNED_SIDE, "class_names": CLASS_NAMES, **SHARED_OPTIONS}
    return model_class(INPUT_SHAPE, 3, stages, **networks, **options)


def build_cascade():
    classifier = build_network("conv3-2 P", outputs=3)
    return keras_stn.Cascade(
        INPUT_SHAPE, build_aligner(), classifier, CLASS_NAMES, **SHARED_OPTIONS
    )


def build_with_aligner():
    network = keras.Sequential(
        [keras.layers.Rescaling(1 / 255), build_network("GAP", outputs=3), keras.layers.Softmax()]
    )
    return keras_stn.WithAligner(INPUT_SHAPE, build_aligner(), network, **SHARED_OPTIONS)


def build_deformable_classifier():
    search_options = {"starts": 2, "steps": 0, "output_size": ALIGNED_SIDE}
    return keras_stn.DeformableClassifier(
        INPUT_SHAPE, 3, "conv3-2 GAP", CLASS_NAMES, **search_options, **SHARED_OPTIONS
    )


def build_support_classifier():
    deformable = randomize_weights(build_deformable_classifier())
    model = keras_stn.SupportClassifier(deformable, "conv3-2 GAP", **SHARED_OPTIONS)
    model.adapt(IMAGES, LABELS)
    return model


def build_document_aligner():
    return keras_stn.DocumentAligner(stages=["page"], output_size=ALIGNED_SIDE, **SHARED_OPTIONS)


MODEL_BUILDERS = {
    "STN": lambda: build_variant(keras_stn.STN),
    "CSTN": lambda: build_variant(keras_stn.CSTN),
    "ICSTN": lambda: build_variant(keras_stn.ICSTN, stages=2),
    "DeSTNet": lambda: build_variant(keras_stn.DeSTNet),
    "Unaligned": lambda: build_variant(keras_stn.Unaligned, stages=0),
    "Cascade": build_cascade,
    "WithAligner": build_with_aligner,
    "DeformableClassifier": build_deformable_classifier,
    "SupportClassifier": build_support_classifier,
    "DocumentAligner": build_document_aligner,
}
EXTRA_ALIGN_OUTPUTS = {
    "DeformableClassifier": {"angle", "mirrored"},
    "SupportClassifier": {"angle", "mirrored"},
    "DocumentAligner": {"confidence"},
}
PREDICTION_OUTPUTS = {"WithAligner": {"outputs"}, "DocumentAligner": set()}
"""What an export adds to the outputs of `align`. Every other model adds `probabilities`."""


@pytest.fixture(scope="module", params=MODEL_BUILDERS)
def model(request):
    keras.utils.set_random_seed(0)
    model = randomize_weights(MODEL_BUILDERS[request.param]())
    assert type(model).__name__ == request.param
    return model


def get_prediction_names(model):
    return PREDICTION_OUTPUTS.get(type(model).__name__, {"probabilities"})


def get_expected_class_names(model):
    return CLASS_NAMES if "probabilities" in get_prediction_names(model) else []


def assert_equivalent(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.name, actual.metadata) == ("contract_model", METADATA)
    assert getattr(actual, "class_names", []) == get_expected_class_names(expected)
    assert len(actual.trainable_weights) == len(expected.trainable_weights)
    keras.tree.map_structure(
        lambda *outputs: assert_allclose(*outputs, atol=1e-6), actual(IMAGES), expected(IMAGES)
    )


def test_contract_covers_every_public_model():
    public_objects = {name: getattr(keras_stn, name) for name in keras_stn.__all__}
    model_names = {
        name
        for name, value in public_objects.items()
        if isinstance(value, type) and issubclass(value, keras.Model)
    }
    assert model_names == set(MODEL_BUILDERS)


def test_config_round_trip(model):
    restored = type(model).from_config(model.get_config())
    restored.set_weights(model.get_weights())
    assert_equivalent(restored, model)


def test_keras_file_round_trip(model, tmp_path):
    model.save(tmp_path / "model.keras")
    assert_equivalent(from_preset(tmp_path / "model.keras"), model)


def test_align_returns_the_documented_outputs(model):
    extra_names = EXTRA_ALIGN_OUTPUTS.get(type(model).__name__, set())
    assert {name: values.shape for name, values in model.align(IMAGES).items()} == {
        "aligned": (3, ALIGNED_SIDE, ALIGNED_SIDE, 3),
        "corners": (3, 4, 2),
        "homography": (3, 3, 3),
        **dict.fromkeys(extra_names, (3,)),
    }


def test_framing_defaults_to_the_input_shape(model):
    assert model.framing.shape == model.input_shape[1:]


@pytest.mark.parametrize("method_name", ["__call__", "predict", "align"])
def test_images_in_0_to_1_are_rejected(model, method_name):
    with pytest.raises(ValueError, match=r"run from .* to 0\.4\d*, expected 0 to 255"):
        getattr(model, method_name)(IMAGES.astype("float32") / 550)


@pytest.mark.parametrize("aligner_only", [False, True])
def test_export_spec_outputs_match_its_reference(model, aligner_only):
    spec = model.get_export_spec(aligner_only)
    actual = spec.compute_outputs(keras.ops.convert_to_tensor(IMAGES))
    expected = spec.compute_reference_outputs(IMAGES)
    prediction_names = set() if aligner_only else get_prediction_names(model)
    assert set(actual) == set(expected) == set(model.align(IMAGES)) | prediction_names
    for name, values in expected.items():
        assert_allclose(actual[name], values, rtol=1e-4, atol=1e-2, err_msg=name)


def test_export_spec_has_the_class_names(model):
    assert list(model.get_export_spec().class_names) == get_expected_class_names(model)


def test_training_step_changes_the_weights(model):
    """It runs eagerly, and on a copy, so that the other tests see an uncompiled model."""
    clone = type(model).from_config(model.get_config())
    clone.set_weights(model.get_weights())
    is_document_model = isinstance(model, keras_stn.DocumentAligner)
    loss = None if is_document_model else "sparse_categorical_crossentropy"
    clone.compile("sgd", loss, run_eagerly=True)
    initial_weights = [weight.numpy() for weight in clone.trainable_weights]
    logs = clone.train_on_batch(IMAGES, CORNERS if is_document_model else LABELS, return_dict=True)
    assert np.isfinite(logs["loss"])
    assert all(np.isfinite(weight).all() for weight in clone.get_weights())
    assert not all(map(np.array_equal, initial_weights, clone.trainable_weights, strict=True))
