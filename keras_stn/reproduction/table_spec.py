"""The definition of a table: its rows, the trials that fill them, and their training budget."""

import functools
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from matplotlib.figure import Figure

from keras_stn.recipes.base import BaseRecipe
from keras_stn.reproduction.per_image_metrics import (
    CORNER_ERRORS,
    ERROR_KEY,
    ERRORS,
    Outcomes,
    PerImageMetric,
)
from keras_stn.reproduction.sources import DOCUMENTS_SOURCE, DOWNLOADABLE_SOURCES
from keras_stn.training import Recipe
from keras_stn.training.registry import create_task
from keras_stn.training.schedules import scale_phase_steps
from keras_stn.training.splits import Splits
from keras_stn.training.tasks.base import Task

type Settings = Mapping[str, Any]
"""Overrides of a recipe's settings, as `BaseRecipe.override` takes them."""


@dataclass(frozen=True)
class Trial:
    """One model to train on a built-in dataset and to evaluate. Rows of any table may share it.

    Attributes:
        recipe: What to train.
        metric: How to evaluate the trained model.
        has_figures: Whether to save the task's figures for seed 0.
        base: The trial whose model becomes this recipe's `deformable` setting.
        create_task: Creates the task of `recipe`. The default uses the registry.
    """

    recipe: Any
    metric: PerImageMetric = ERRORS
    has_figures: bool = False
    base: Trial | None = None
    create_task: Callable[[Any], Task] = create_task

    @property
    def key(self) -> str:
        """The recipe's name and a checksum of everything that determines the outcomes.

        It is stored in directory names. The order of a recipe's nested settings affects it.
        """
        base_key = None if self.base is None else self.base.key
        description = json.dumps([self.recipe.to_dict(), self.metric.storage_key, base_key])
        return f"{self.recipe.name}-{zlib.crc32(description.encode()):08x}"

    @property
    def source_name(self) -> str:
        """The key in `find_sources` of the data that the trial needs."""
        return next(name for name in DOWNLOADABLE_SOURCES if self.recipe.dataset.startswith(name))

    def load_splits(self, source: str) -> Splits:
        """Loads the dataset's standard splits, which consecutive trials share."""
        return _load_dataset_splits(self.recipe.dataset, source)

    def with_seed(self, seed: int) -> Self:
        """A copy in which the recipe, and the base trial's, have `seed`."""
        base = None if self.base is None else self.base.with_seed(seed)
        return replace(self, recipe=replace(self.recipe, seed=seed), base=base)


@dataclass(frozen=True)
class DocumentTrial(Trial):
    """A trial of a document aligner, on the user's labeled documents."""

    metric: PerImageMetric = CORNER_ERRORS

    @property
    def source_name(self) -> str:
        """The key in `find_sources` of the labeled documents."""
        return DOCUMENTS_SOURCE

    def load_splits(self, source: str) -> Splits:
        """Loads splits for this trial alone, since its scene generator depends on the recipe."""
        return self.create_task(self.recipe).load_splits(source)


@functools.lru_cache(maxsize=2)
def _load_dataset_splits(dataset: str, source: str) -> Splits:
    return create_task(Recipe(dataset, dataset)).load_splits(source)


class Row(NamedTuple):
    """One row of a table: the mean over the test images of one outcome.

    Attributes:
        name: The row's label. With the table's name and `protocol`, it is the storage key of the
            row's line in `papers.csv`.
        protocol: A description of the data and the supervision.
        paper_value: The value that the paper reports, if there is one.
        trial: The model to evaluate.
        outcome_key: The array of the trial's outcomes to average.
        baseline_trial: A trial whose outcomes are subtracted image by image.
        seed_count: The default number of seeds.
    """

    name: str
    protocol: str
    paper_value: float | None
    trial: Trial
    outcome_key: str = ERROR_KEY
    baseline_trial: Trial | None = None
    seed_count: int = 1

    def list_trials(self, seed: int) -> list[Trial]:
        """The row's trial, followed by its baseline if it has one, with `seed`."""
        trials = self.trial, self.baseline_trial
        return [trial.with_seed(seed) for trial in trials if trial is not None]


class RowOutcomes(NamedTuple):
    """A finished row, with the outcomes of its trial's first finished seed."""

    row: Row
    outcomes: Outcomes


class Table(NamedTuple):
    """A table of results.

    Attributes:
        title: The heading of its Markdown page.
        rows: Its rows, in order.
        plot_figures: Plots the finished rows together, and returns the figures by file name.
    """

    title: str
    rows: Sequence[Row]
    plot_figures: Callable[[Sequence[RowOutcomes]], dict[str, Figure]] = lambda _: {}


@dataclass(frozen=True)
class Budget:
    """How long the rows train.

    Attributes:
        setting: `"short"`, which the manual reports; `"paper"`; or a step count for every row,
            with the other settings of `"short"`.
        step_multiplier: Multiplies the steps of `"short"`.
    """

    setting: str | int = "short"
    step_multiplier: int = 1

    def __post_init__(self) -> None:
        is_step_count = type(self.setting) is int and self.setting > 0
        if not is_step_count and self.setting not in ("short", "paper"):
            raise ValueError(
                f"budget is {self.setting!r}, expected short, paper or a positive step count"
            )

    def apply[RecipeT: BaseRecipe](
        self,
        recipe: RecipeT,
        *,
        short: Settings,
        paper: Settings,
        overrides: Settings | None = None,
    ) -> RecipeT:
        """Gives a recipe this budget, with no time limit.

        Args:
            recipe: The recipe to copy. Each of its phases keeps its fraction of the steps.
            short: The settings of every budget but `"paper"`, with `steps`.
            paper: The settings of the `"paper"` budget, with `steps`.
            overrides: Further settings, which take precedence.

        Returns:
            The new recipe.
        """
        settings = paper if self.setting == "paper" else short
        steps = self.setting if isinstance(self.setting, int) else settings["steps"]
        if self.setting == "short":
            steps *= self.step_multiplier
        duration = {"minutes": None, **scale_phase_steps(recipe, steps)}
        return recipe.override({**settings, **(overrides or {}), **duration})
