import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn.training import loop
from keras_stn.training.registry import create_task

from support.grappler import without_grappler  # noqa: F401
from support.training_runs import MINIMAL_DATA, MINIMAL_RECIPE, fit_task


@pytest.fixture(scope="module")
def splits():
    return create_task(MINIMAL_RECIPE).load_splits(MINIMAL_DATA)


def test_time_limit_ends_training_after_the_first_interval_without_tracing(splits, tmp_path):
    task = create_task(splits.recipe.override({"steps": 10**6, "minutes": 0, "optimizer": "sgd"}))
    _, progress = fit_task(task, splits, tmp_path, checkpoint_interval=2)
    assert progress.step == progress.steps == 4


def test_divergence_before_the_first_checkpoint_keeps_the_initial_weights(splits, tmp_path):
    task = create_task(splits.recipe.override({"learning_rate": 1e30, "optimizer": "sgd"}))
    with pytest.raises(FloatingPointError, match="diverged before step 6") as error:
        fit_task(task, splits, tmp_path)
    assert not list(tmp_path.iterdir())
    initial_weights = loop.build_compiled_model(task).get_weights()
    for actual, expected in zip(error.value.model.get_weights(), initial_weights, strict=True):
        assert_array_equal(actual, expected)


def test_fit_model_rejects_a_checkpoint_of_another_network(splits, tmp_path):
    np.savez(tmp_path / "checkpoint.npz", np.zeros(3), progress='{"steps": 6}')
    with pytest.raises(ValueError, match=r"checkpoint\.npz is of another network"):
        fit_task(create_task(splits.recipe), splits, tmp_path)


def test_fit_model_rejects_a_checkpoint_interval_of_zero(splits, tmp_path):
    with pytest.raises(ValueError, match="checkpoint_interval is 0"):
        fit_task(create_task(splits.recipe), splits, tmp_path, checkpoint_interval=0)


def test_build_compiled_model_applies_the_precision_only_to_its_model(splits):
    task = create_task(splits.recipe.override({"precision": "mixed_bfloat16"}))
    assert loop.build_compiled_model(task).dtype_policy.name == "mixed_bfloat16"
    assert keras.config.dtype_policy().name == "float32"


@pytest.mark.parametrize(
    ("cpu_flags", "gpus", "expected"),
    [
        ("avx2 avx512_bf16", [], "mixed_bfloat16"),
        ("avx2 avx512_bf16", ["GPU:0"], "float32"),
        ("avx2", [], "float32"),
    ],
)
def test_select_dtype_policy_needs_native_bfloat16(
    cpu_flags, gpus, expected, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags: {cpu_flags}")
    monkeypatch.setattr(loop, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(loop.tf.config, "list_physical_devices", lambda _: gpus)
    assert loop.select_dtype_policy() == expected
