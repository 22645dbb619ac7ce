import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import DeformableClassifier, ScoreLoss
from keras_stn.geometry import warp

from support.deformable_models import (
    IMAGES,
    INPUT_SHAPE,
    LABELS,
    SMALL_NETWORK,
    build_template_model,
    find_changed_weights,
    get_weight_ids,
)
from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow


def compute_expected_step(model, images, loss, l2, learning_rate):
    """Returns the weights after one SGD step on equation 9, with every class at its best pose."""
    weights, params = model.classifier.trainable_weights, model.search(images)["params"]
    with tf.GradientTape() as tape:
        class_scores = []
        for label in range(model.num_classes):
            views = warp(images, params[:, label], "rotation", fill_mode="nearest")
            class_scores.append(model.classifier(views)[:, label])
        squared_kernels = sum(tf.reduce_sum(kernel**2) for kernel in weights if kernel.ndim > 1)
        objective = ScoreLoss(loss)(LABELS, tf.stack(class_scores, axis=1)) + l2 * squared_kernels
    pairs = zip(weights, tape.gradient(objective, weights), strict=True)
    return [weight - learning_rate * gradient for weight, gradient in pairs]


@pytest.mark.parametrize(("loss", "rivals"), [("hinge", 1), ("one_against_rest", None)])
def test_train_step_descends_the_loss_at_the_best_poses(loss, rivals):
    options = {"starts": [[0.0], [2.0], [4.0]], "steps": 0, "normalization": None}
    model, images = DeformableClassifier(INPUT_SHAPE, 3, "conv5-2 P", **options), IMAGES / 255
    expected_weights = compute_expected_step(model, images, loss, l2=0.01, learning_rate=0.1)
    model.compile(keras.optimizers.SGD(0.1), loss, l2=0.01, rivals=rivals)
    model.train_on_batch(images, LABELS)
    for actual, expected in zip(model.classifier.trainable_weights, expected_weights, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


@pytest.fixture(scope="module")
def proposer_step():
    """A model with a proposer, and the weights that each half of one training step changed."""
    keras.utils.set_random_seed(0)
    options = {"proposer": "block3-4/2", "starts": 0, "steps": 0, "keep": None}
    model = randomize_weights(DeformableClassifier(INPUT_SHAPE, 3, SMALL_NETWORK, **options))
    model.compile(keras.optimizers.AdamW(1e-3), "softmax")
    changes = {
        "classifier": find_changed_weights(
            model, lambda: model.update_classifier((IMAGES, LABELS))
        ),
        "proposer": find_changed_weights(model, lambda: model.update_proposer((IMAGES, LABELS))),
    }
    return model, changes


@pytest.mark.parametrize("network_name", ["classifier", "proposer"])
def test_update_changes_only_its_network(proposer_step, network_name):
    model, changes = proposer_step
    assert changes[network_name] == get_weight_ids(getattr(model.search, network_name))


def test_both_updates_count_as_one_iteration(proposer_step):
    model, _ = proposer_step
    assert int(model.optimizer.iterations) == 1


@pytest.mark.parametrize("loss", ["softmax", "sparse_categorical_crossentropy"])
def test_evaluate_reports_the_loss_of_the_predictions(loss):
    model = build_template_model(starts=2, steps=0)
    model.classifier.set_weights([model.classifier.get_weights()[0] / 10])
    model.compile(optimizer=None, loss=loss, metrics=["accuracy"], run_eagerly=True)
    probabilities = model(IMAGES).numpy()
    assert model.test_on_batch(IMAGES, LABELS, return_dict=True) == pytest.approx(
        {
            "loss": -np.log(probabilities[np.arange(12), LABELS]).mean(),
            "accuracy": np.mean(probabilities.argmax(axis=1) == LABELS),
        },
        rel=1e-4,
    )


def test_pose_loss_is_added_to_the_objective_but_not_logged():
    model = build_template_model(starts=1, steps=0)
    batch = model.create_replica_batch((tf.constant(IMAGES), tf.constant(LABELS)))
    model.compile(l2=0)
    without_pose_loss = model.compute_training_loss(batch, training=True)
    model.compile(l2=0, pose_weight=1)
    with_pose_loss = model.compute_training_loss(batch, training=True)
    assert without_pose_loss.objective == without_pose_loss.logged_loss
    assert with_pose_loss.objective > with_pose_loss.logged_loss + 0.1


def test_warm_start_trains_the_classifier_with_a_new_optimizer():
    model = DeformableClassifier(INPUT_SHAPE, 3, "conv3-2 P")
    model.compile("sgd", "softmax", training_search={"starts": 3}, run_eagerly=True)
    changes = find_changed_weights(model, lambda: model.warm_start(IMAGES, LABELS, verbose=0))
    assert changes == get_weight_ids(model.classifier)
    assert int(model.optimizer.iterations) == 0


@pytest.mark.parametrize("policy_name", ["mixed_float16", mark_slow("mixed_bfloat16")])
def test_mixed_precision_trains_with_float32_poses(policy_name, policy):
    policy(policy_name)
    options = {"starts": 2, "steps": 1, "proposer": "conv3-2 P"}
    model = DeformableClassifier(INPUT_SHAPE, 3, "block5-4/2", **options)
    model.compile("adam", "softmax")
    losses = model.fit(IMAGES, LABELS, epochs=12, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert model.search(keras.Input(INPUT_SHAPE))["params"].dtype == "float32"


@pytest.mark.parametrize(
    ("data", "error_type", "message"),
    [
        ((IMAGES, LABELS + 1), ValueError, "a label is 3, expected a class index from 0 to 2"),
        (
            (tf.data.Dataset.from_tensors((IMAGES, LABELS - 1)),),
            tf.errors.InvalidArgumentError,
            r"label is out of range.*-1",
        ),
    ],
    ids=["arrays", "dataset"],
)
def test_label_out_of_range_stops_fit_before_any_update(data, error_type, message):
    model = DeformableClassifier(INPUT_SHAPE, 3, "conv3-2 P", starts=2, steps=0)
    model.compile()

    def fit_model():
        with pytest.raises(error_type, match=message):
            model.fit(*data, verbose=0, shuffle=False)

    assert not find_changed_weights(model, fit_model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"training_search": {"starts": []}}, "starts is empty"),
        ({"training_search": {"mirror": True}}, "training_search has .*mirror"),
        ({"pose_weight": [1, 2]}, "expected 1 or 3"),
        ({"pose_weight": -1}, "pose_weight is -1"),
        ({"rivals": 0}, "rivals is 0"),
    ],
)
def test_compile_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        build_template_model().compile(**options)
