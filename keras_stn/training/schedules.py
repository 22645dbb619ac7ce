"""Learning rate schedules. Each returns the factor on the peak learning rate at a step.

They are functions of `total_steps`, not Keras schedules, because a time limit lowers
`total_steps` during training.
"""

import math
from collections.abc import Callable

from keras_stn.recipes.base import BaseRecipe

type Schedule = Callable[[int, int], float]
"""A function from `step` and `total_steps` to the factor."""

_MAX_WARMUP_STEPS = 100
_MAX_WARMUP_FRACTION = 0.25
_STEP_DECAY_FACTOR = 0.1
_SETTLING_PEAK = 0.5
_CURRICULUM_SECOND_PEAK = 0.4
_CURRICULUM_STRETCH = 1.25
"""A cosine decay over this multiple of the easy steps is at a tenth of its peak when they end."""


def compute_cosine_factor(step: int, total_steps: int) -> float:
    """Returns the factor of a linear warm-up and a cosine decay to 0."""
    warmup_steps = min(_MAX_WARMUP_STEPS, _MAX_WARMUP_FRACTION * total_steps)
    warmup_factor = min(1, (step + 1) / warmup_steps)
    return warmup_factor * (1 + math.cos(math.pi * step / total_steps)) / 2


def compute_step_decay_factor(step: int, total_steps: int) -> float:
    """Returns 1 in the first half of training and 0.1 in the second."""
    return 1 if 2 * step < total_steps else _STEP_DECAY_FACTOR


SCHEDULES: dict[str, Schedule] = {
    "cosine": compute_cosine_factor,
    "step": compute_step_decay_factor,
}


def compute_settling_factor(
    schedule: Schedule, step: int, total_steps: int, restart_step: int
) -> float:
    """Runs `schedule` to completion by `restart_step`, and again from there at half the peak."""
    restart_step = min(restart_step, total_steps)
    if step < restart_step:
        return schedule(step, restart_step)
    return _SETTLING_PEAK * schedule(step - restart_step, total_steps - restart_step)


def compute_curriculum_factor(
    schedule: Schedule, step: int, total_steps: int, easy_steps: int
) -> float:
    """Runs most of `schedule` in the first `easy_steps`, and all of it after, from a lower peak."""
    if not easy_steps:
        return schedule(step, total_steps)
    if step < easy_steps:
        return schedule(step, math.ceil(_CURRICULUM_STRETCH * easy_steps))
    return _CURRICULUM_SECOND_PEAK * schedule(step - easy_steps, total_steps - easy_steps)


def scale_phase_steps(recipe: BaseRecipe, steps: int) -> dict[str, int]:
    """Returns the settings that change a recipe's `steps` and keep each phase's fraction of them.

    Args:
        recipe: The recipe to scale.
        steps: The new number of steps.

    Returns:
        Settings for `recipe.override`.
    """
    phase_steps = {
        name: getattr(recipe, name) * steps // recipe.steps for name in recipe.phase_fields
    }
    return {"steps": steps, **phase_steps}
