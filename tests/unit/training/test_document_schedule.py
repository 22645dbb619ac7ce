import numpy as np
import pytest

from keras_stn.training.registry import create_task


def test_document_scenes_schedule_warms_up_and_decays_in_each_phase():
    task = create_task("document_scenes")
    step_count = task.recipe.steps
    factors = np.array([task.compute_rate_factor(step, step_count) for step in range(step_count)])
    easy_phase, main_phase = np.split(factors, [task.recipe.easy_steps])
    assert max(easy_phase[0], main_phase[0]) < 0.02
    assert (easy_phase.max(), easy_phase[-1]) == pytest.approx((1, 0.1), abs=0.01)
    assert (main_phase.max(), main_phase[-1]) == pytest.approx((0.4, 0), abs=0.01)
