import pytest
from numpy.testing import assert_allclose

from keras_stn import RECIPES
from keras_stn.training.registry import create_task
from keras_stn.training.schedules import scale_phase_steps


@pytest.mark.parametrize(
    ("recipe_name", "settings", "expected_factors"),
    [
        ("mnist", {}, {0: 0.01, 1500: 0.5, 2999: 0}),
        ("mnist", {"schedule": "step"}, {0: 1, 1499: 1, 1500: 0.1}),
        ("destnet", {"start": "destnet_mnist"}, {1500: 0.15}),
        ("deformable", {"settle_steps": 1000}, {1000: 0.5, 1999: 0, 2500: 0.25, 2999: 0}),
        ("document_aligner", {}, {1500: 0.5}),
        ("document_scenes", {"easy_steps": 2000}, {1999: 0.0959, 2000: 0.004, 2500: 0.2}),
    ],
    ids=["cosine", "step", "fine-tuning", "settling", "no curriculum", "curriculum"],
)
def test_task_follows_its_schedule(recipe_name, settings, expected_factors):
    task = create_task(RECIPES[recipe_name].override({"steps": 3000, **settings}))
    rates = [task.compute_learning_rate(step, 3000) for step in expected_factors]
    factors = [rate / task.recipe.learning_rate for rate in rates]
    assert_allclose(factors, list(expected_factors.values()), atol=1e-4)


def test_scale_phase_steps_keeps_the_fraction_of_each_phase():
    settings = scale_phase_steps(RECIPES["deformable_mnist_rot"], 1950)
    assert settings == {"steps": 1950, "warm_steps": 40, "settle_steps": 150}
