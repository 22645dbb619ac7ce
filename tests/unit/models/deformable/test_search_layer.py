import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_stn import ClassSTN, LatentTransformSearch, build_network
from keras_stn.geometry import warp

from support.blob_images import (
    build_template_classifier,
    compute_angle_distance,
    make_blob_image,
    make_rotated_blobs,
)
from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow
from support.smooth_images import make_smooth_images

IMAGES, LABELS, ANGLES = make_rotated_blobs(6)
SHIFTED_IMAGES = make_blob_image(1, shift=(2, -1))[None]
SHIFT_OPTIONS = {"family": "translation", "steps": 8, "step_size": 0.06, "decay": 0.7}
PIXELS_PER_UNIT = 12


def run_search(images, classifier=None, **options):
    """Runs a new layer in a graph. Unlike an eager call, that compiles no XLA kernel."""
    classifier = classifier or build_template_classifier(images.shape[1:3])
    layer = LatentTransformSearch(classifier, **options)
    layer.build(images.shape)
    outputs = tf.function(lambda images: layer(images), autograph=False)(images)
    return {name: values.numpy() for name, values in outputs.items()}


def build_classifier(input_shape=(24, 24, 1), num_classes=5):
    model = build_network("block3-4/2 drop(0.5) conv3-4", num_classes)
    model.build((None, *input_shape))
    return model


def get_true_class_angles(outputs, labels):
    return np.degrees(outputs["params"][np.arange(len(labels)), labels, 0])


@pytest.mark.parametrize(
    "options", [{}, mark_slow({"refine": "probe"}), mark_slow({"keep": None})], ids=str
)
def test_search_finds_known_angles(options):
    """Bilinear sampling moves the maximum of the score by up to 1.7 degrees."""
    outputs = run_search(IMAGES, steps=6, **options)
    assert_array_equal(outputs["scores"].argmax(axis=1), LABELS)
    assert compute_angle_distance(get_true_class_angles(outputs, LABELS), ANGLES).max() < 2


def test_search_finds_mirrored_poses_in_non_square_images():
    labels, angles, mirrored = [0, 1, 2], [100, -30, 170], [True, False, True]
    poses = zip(labels, angles, mirrored, strict=True)
    images = np.stack([make_blob_image(*pose, size=(24, 40)) for pose in poses])
    outputs = run_search(images, mirror=True, steps=6)
    assert outputs["mirrored"][labels, labels].tolist() == mirrored
    assert compute_angle_distance(get_true_class_angles(outputs, labels), angles).max() < 2


@pytest.mark.slow
def test_gradient_ascent_finds_a_known_shift():
    params = run_search(SHIFTED_IMAGES, **SHIFT_OPTIONS)["params"][0, 1]
    assert_allclose(params * PIXELS_PER_UNIT, [2, -1], atol=0.1)


def test_penalty_moves_the_result_to_the_penalized_maximum():
    shifts = np.stack(np.meshgrid(*[np.linspace(-0.2, 0.2, 81)] * 2), axis=-1).reshape(-1, 2)
    views = warp(SHIFTED_IMAGES.repeat(len(shifts), 0), shifts, "translation")
    scores = build_template_classifier()(views)[:, 1]
    expected = shifts[np.argmax(scores - 400 * (shifts**2).sum(axis=1))]
    assert np.linalg.norm(expected * PIXELS_PER_UNIT - [2, -1]) > 0.65
    actual = run_search(SHIFTED_IMAGES, penalty=400, **SHIFT_OPTIONS)["params"][0, 1]
    assert_allclose(actual, expected, atol=0.012)


@pytest.fixture(
    scope="module", params=[mark_slow("similarity"), mark_slow("perspective"), "thin_plate_spline"]
)
def refined_search(request):
    """A classifier, the options of a search, and its outputs after two steps."""
    keras.utils.set_random_seed(0)
    classifier = build_classifier()
    options = {"family": request.param, "starts": 3, "penalty": 20.0}
    return classifier, options, run_search(IMAGES, classifier, steps=2, **options)


def test_steps_never_score_below_the_starts(refined_search):
    classifier, options, outputs = refined_search
    initial_scores = run_search(IMAGES, classifier, steps=0, **options)["scores"]
    assert (outputs["scores"] >= initial_scores - 1e-4).all()
    assert (outputs["scores"] > initial_scores + 0.1).any()


def test_scores_belong_to_the_returned_params(refined_search):
    classifier, options, outputs = refined_search
    for label in range(5):
        views = warp(IMAGES, outputs["params"][:, label], options["family"], fill_mode="nearest")
        assert_allclose(outputs["scores"][:, label], classifier(views)[:, label], atol=0.02)


def test_exhaustive_search_is_the_maximum_over_pillow_rotations():
    classifier = build_classifier()
    rotated_batches = [
        np.stack([Image.fromarray(image[..., 0]).rotate(-angle) for image in IMAGES])[..., None]
        for angle in (0, 90, 180, 270)
    ]
    expected = np.max([classifier(views) for views in rotated_batches], axis=0)
    actual = run_search(IMAGES, classifier, starts=4, steps=0)["scores"]
    assert_allclose(actual, expected, atol=0.01)


def compute_ascent_scores(classifier, images, label, start, steps):
    """Returns the scores along one normalized gradient ascent, with the default step sizes."""
    params, visited_scores = tf.constant([start] * len(images)), []
    for step in range(steps + 1):
        with tf.GradientTape() as tape:
            tape.watch(params)
            scores = classifier(warp(images, params, "translation", fill_mode="nearest"))[:, label]
        visited_scores.append(scores)
        gradients = tape.gradient(scores, params).numpy()
        params += 0.04 * 0.6**step * gradients / np.sqrt((gradients**2).mean(1, keepdims=True))
    return visited_scores


def test_literal_search_is_gradient_ascent_for_every_candidate():
    classifier, images = build_classifier(num_classes=3), IMAGES[:2]
    starts = np.array([[0.11, 0.03], [-0.07, 0.21]], "float32")
    visited_scores = [
        [compute_ascent_scores(classifier, images, label, start, steps=3) for start in starts]
        for label in range(3)
    ]
    expected = np.max(visited_scores, axis=(1, 2)).T
    options = {"family": "translation", "starts": starts, "steps": 3, "keep": None}
    assert_allclose(run_search(images, classifier, **options)["scores"], expected, atol=0.05)


@pytest.mark.slow
def test_beam_search_agrees_with_the_literal_search_on_the_best_class():
    images, _, _ = make_rotated_blobs(30, seed=1)
    actual = run_search(images)["scores"]
    expected = run_search(images, keep=None, steps=10)["scores"]
    assert_array_equal(actual.argmax(axis=1), expected.argmax(axis=1))
    assert_allclose(actual.max(axis=1), expected.max(axis=1), rtol=5e-3)


@pytest.mark.parametrize("steps", [0, mark_slow(2)])
def test_classifier_runs_in_inference_mode_during_training(steps):
    classifier = build_classifier()
    initial_values = [variable.numpy() for variable in classifier.variables]
    layer = LatentTransformSearch(classifier, steps=steps)
    scores = layer(IMAGES, training=True)["scores"]
    for variable, initial_value in zip(classifier.variables, initial_values, strict=True):
        assert_array_equal(variable, initial_value)
    assert_allclose(scores, run_search(IMAGES, classifier, steps=steps)["scores"], atol=1e-3)


@pytest.mark.parametrize(
    ("steps", "chunk_size"), [(1, 12), pytest.param(2, 5, marks=pytest.mark.slow)]
)
def test_scores_are_independent_of_batching(steps, chunk_size):
    classifier = build_classifier()
    batch_scores = run_search(IMAGES, classifier, steps=steps, chunk_size=chunk_size)["scores"]
    single_scores = run_search(IMAGES[4:5], classifier, steps=steps)["scores"]
    assert_allclose(single_scores, batch_scores[4:5], atol=1e-3)


def test_softmax_classifier_is_scored_by_log_probabilities():
    classifier = keras.Sequential([build_template_classifier(), keras.layers.Softmax()])
    layer = LatentTransformSearch(classifier, starts=1, steps=0)
    # The layer is built during tracing, which must not stop it from detecting the softmax.
    outputs = tf.function(lambda images: layer(images), autograph=False)(IMAGES)
    assert_allclose(np.exp(outputs["scores"]), classifier(IMAGES), atol=1e-4)


@pytest.mark.parametrize("steps", [0, mark_slow(1)])
def test_config_round_trip_with_unknown_image_size(steps):
    inputs = keras.Input((None, None, 3))
    proposer = ClassSTN(build_network("block3-4/2 GAP"), 5, "affine")
    options = {"output_size": 12, "starts": 2, "steps": steps, "mirror": True, "round_view": True}
    layer = LatentTransformSearch(build_classifier((12, 12, 3)), "affine", proposer, **options)
    model = randomize_weights(keras.Model(inputs, layer(inputs)))
    restored = keras.Model.from_config(model.get_config())
    restored.set_weights(model.get_weights())
    graph = tf.function(restored, input_signature=[tf.TensorSpec(inputs.shape)], autograph=False)
    images = make_smooth_images().astype("float32")
    assert_allclose(graph(images)["params"], model(images)["params"], atol=1e-3)


def test_proposals_without_starts_score_each_class_in_its_view():
    classifier, proposer = build_classifier(), ClassSTN(build_network("conv3-2"), 5)
    proposer(IMAGES)
    params = randomize_weights(proposer)(IMAGES)
    outputs = run_search(IMAGES, classifier, proposer=proposer, starts=0, steps=0, keep=None)
    assert_allclose(outputs["params"], params, atol=1e-5)
    views = warp(IMAGES, params[:, 3], "rotation", fill_mode="nearest")
    assert_allclose(outputs["scores"][:, 3], classifier(views)[:, 3], atol=0.01)


@pytest.mark.parametrize(
    ("options", "expected_starts", "expected_step_size"),
    [
        ({}, 8, np.pi / 16),
        ({"family": "similarity", "starts": 4}, 4, np.pi / 16),
        ({"starts": 1}, 1, 0.04),
        ({"step_size": 0.5}, 8, 0.5),
        ({"family": "affine"}, 1, 0.04),
        ({"family": "affine", "starts": 4}, 4, 0.04),
    ],
)
def test_defaults_depend_on_the_family(options, expected_starts, expected_step_size):
    config = LatentTransformSearch(keras.layers.Flatten(), **options).get_config()
    assert config["starts"] == expected_starts
    assert config["step_size"] == pytest.approx(expected_step_size)


@pytest.mark.parametrize(("keep", "expected"), [([(2, 2), (1, 1)], ((3, 2), (3, 1))), (None, None)])
def test_unpruned_config_keeps_every_class(keep, expected):
    layer = LatentTransformSearch(build_template_classifier(), keep=keep)
    layer.build(IMAGES.shape)
    assert layer.unpruned_config.keep == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": []}, "starts is empty"),
        ({"starts": 0}, "starts is empty"),
        ({"starts": [[0, 1]]}, r"starts has shape \(1, 2\), expected \(n, 1\)"),
        ({"starts": 4, "family": "translation"}, "do not rotate"),
        ({"penalty": -1}, "penalty is -1"),
        ({"chunk_size": 0}, "chunk_size is 0"),
        ({"stars": 8}, "stars"),
        ({"classifier": keras.layers.Conv2D(3, 3)}, "one score for each"),
        ({"classifier": build_network("GAP", 1)}, "one score for each"),
        ({"proposer": ClassSTN(build_network("GAP"), 4)}, r"proposer's output .* \(batch, 3, 1\)"),
    ],
)
def test_search_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        run_search(IMAGES, **options)


def test_search_requires_a_layer_as_classifier():
    with pytest.raises(TypeError, match="classifier is 'GAP', expected a Keras layer"):
        LatentTransformSearch("GAP")


def test_unknown_image_size_requires_output_size():
    with pytest.raises(ValueError, match="output_size is None"):
        LatentTransformSearch(build_network("GAP", 2)).build((None, None, None, 1))
