"""The tables of the Deformable Classifiers paper.

Row names and protocols are storage keys in `papers.csv`, so their wording is fixed. In a name,
"A less B" is A minus B. In a protocol, "told the angles" means angle-supervised.
"""

from typing import Any

from keras_stn.models.deformable.search_config import DEFAULT_KEEP
from keras_stn.models.network_notation import DEFAULT_SEARCH_CLASSIFIER
from keras_stn.recipes.base import BaseRecipe
from keras_stn.recipes.classification import ClassRecipe
from keras_stn.reproduction.angle_regression import REGRESSION_ANGLE_ERRORS, AngleRecipe, AngleTask
from keras_stn.reproduction.per_image_metrics import (
    ACCURACY,
    ERROR_KEY,
    FULL_CIRCLE_KEY,
    HALF_CIRCLE_KEY,
    SEARCH_ANGLE_ERRORS,
)
from keras_stn.reproduction.table_spec import Budget, Row, Settings, Table, Trial
from keras_stn.training import RECIPES

_PAPER_TITLE = "Deformable Classifiers"
_DATASET_PROTOCOLS = {
    "mnist_rot": "MNIST-rot (regenerated)",
    "mnist_upright": "its 10,000 digits from MNIST's test split",
    "mnist1000": "MNIST-1000",
    "cifar10_400": "CIFAR-10(400)",
    "gtsrb_triangles": "GTSRB triangles (substitute data)",
}

# The paper states no training budget, so this one is an assumption.
_PAPER_BUDGET = {"steps": 3000, "batch_size": 100}
_SHORT_BATCH_SIZE = 50
_SHORT_STEPS = {
    "mnist_rot": 1500,
    "mnist_upright": 1500,
    "mnist1000": 1000,
    "cifar10_400": 800,
    "gtsrb_triangles": 1000,
}

# Replaces the paper's unpruned search, which would take hours to evaluate one model.
_PRUNED_SEARCH = {
    "network.keep": DEFAULT_KEEP,
    "network.steps": 3,
    "training_search": {"steps": 1, "keep": [(2, 1)]},
}
_SINGLE_STEP_SEARCH = {"network.keep": [(2, 1)], "network.steps": 1, "training_search": {}}

# Its latency on one view is about that of the default network on eight.
_WIDE_CLASSIFIER = "block5-80/2 block3-80 block3-160/2 block3-160 block3-240/2 block3-240 GAP"


def build_tables(budget: Budget) -> dict[str, Table]:
    """Defines the tables about deformable classifiers, and returns them by name."""

    def build_row(
        name: str, recipe_name: str, paper_error: float | None = None, has_figures: bool = False
    ) -> Row:
        trial = Trial(_apply_budget(budget, RECIPES[recipe_name]), has_figures=has_figures)
        return _build_row(name, trial, paper_error)

    rotated_mnist_rows = [
        build_row("CNN", "paper_mnist_rot_cnn", 4.1),
        build_row("STN", "paper_mnist_rot_stn", 5.71),
        build_row("Class-based STN", "paper_mnist_rot_class_stn", 2.64, has_figures=True),
        build_row("DC-ES", "paper_mnist_rot_es", 2.31),
        build_row("DC-ESGD", "paper_mnist_rot_esgd", 1.25, has_figures=True),
        build_row("Upright CNN in the search", "paper_mnist_rot_upright", 11.04, has_figures=True),
        build_row("Our default", "deformable_mnist_rot"),
    ]
    paper_spline_row = build_row("DC-GD, spline", "paper_mnist1000_gd", 2.0, has_figures=True)
    default_spline_row = build_row("Our default", "deformable_mnist1000")
    mnist1000_rows = [
        build_row("CNN", "paper_mnist1000_cnn", 3.17),
        build_row("STN", "paper_mnist1000_stn", 4.9),
        paper_spline_row,
        default_spline_row,
    ]
    cifar_rows = [
        build_row("CNN", "paper_cifar10_400_cnn", 28.43),
        build_row("DC-ESGD, rotation", "paper_cifar10_400_esgd", 27.9),
        build_row("DC-GD, translation and scale", "paper_cifar10_400_gd", 25.53, has_figures=True),
        build_row("Our default", "deformable_cifar10_400"),
    ]
    angle_rows = _build_angle_rows(budget)
    clutter_rows = _build_clutter_rows(budget, paper_spline_row.trial, default_spline_row.trial)
    return {
        "deformable-1": Table(f"{_PAPER_TITLE}, Table 1: test error, %", rotated_mnist_rows),
        "deformable-2": Table(f"{_PAPER_TITLE}, Table 2: test error, %", mnist1000_rows),
        "deformable-3": Table(f"{_PAPER_TITLE}, Table 3: test error, %", cifar_rows),
        "deformable-4": Table(f"{_PAPER_TITLE}, Table 4: mean angle error, degrees", angle_rows),
        "clutter": Table(f"{_PAPER_TITLE}, clutter: accuracy, %", clutter_rows),
    }


def build_augmentation_rows(budget: Budget) -> list[Row]:
    """Compares an exhaustive search with an augmented classifier of about the same latency."""
    search = Trial(_apply_budget(budget, RECIPES["deformable_mnist_rot"], {"network.steps": 0}))
    wide_network = {"network.classifier": _WIDE_CLASSIFIER}
    classifier = Trial(_apply_budget(budget, RECIPES["augmented_mnist_rot"], wide_network))
    return [
        _build_row("MNIST-rot, wider classifier alone", classifier),
        _build_row("MNIST-rot, search of 8 starts", search),
        _build_row("MNIST-rot, search less classifier", search, baseline_trial=classifier),
    ]


def _build_angle_rows(budget: Budget) -> list[Row]:
    """Table 4: a search with no angle labels, against a regression on them."""
    paper_search, default_search = RECIPES["paper_triangles_esgd"], RECIPES["orientation"]
    paper_regression = AngleRecipe(
        "paper_triangles_regression",
        default_search.dataset,
        network={"classifier": "conv5-32 P conv5-32 P"},
        **_get_optimizer_settings(paper_search),
    )
    default_regression = AngleRecipe(
        "angle_regression",
        default_search.dataset,
        network={"classifier": DEFAULT_SEARCH_CLASSIFIER},
        augmentation={**default_search.augmentation, "mirrors": ()},
        direction=True,
    )

    def build_regression_trial(recipe: AngleRecipe) -> Trial:
        return Trial(_apply_budget(budget, recipe), REGRESSION_ANGLE_ERRORS, create_task=AngleTask)

    def build_search_trial(recipe: ClassRecipe, has_figures: bool = False) -> Trial:
        return Trial(_apply_budget(budget, recipe), SEARCH_ANGLE_ERRORS, has_figures)

    outcome_keys = FULL_CIRCLE_KEY, HALF_CIRCLE_KEY
    models = [  # with the paper's errors for `outcome_keys`
        ("CNN for regression", build_regression_trial(paper_regression), (63.7, 43.1)),
        ("DC-ESGD", build_search_trial(paper_search, has_figures=True), (37.8, 4.87)),
        ("Our regression", build_regression_trial(default_regression), (None, None)),
        ("Our default", build_search_trial(default_search), (None, None)),
    ]
    return [
        _build_row(f"{name}, {outcome_key}", trial, paper_error, outcome_key=outcome_key)
        for name, trial, paper_errors in models
        for outcome_key, paper_error in zip(outcome_keys, paper_errors, strict=True)
    ]


def _build_clutter_rows(budget: Budget, paper_base: Trial, default_base: Trial) -> list[Row]:
    """Support masks and a second stage, on top of the two spline searches of Table 2."""
    recipe = RECIPES["decluttered_mnist1000"]
    paper_settings = {
        **_get_optimizer_settings(paper_base.recipe),
        "name": "paper_decluttered",
        "augmentation": {},
        "label_smoothing": 0.0,
        "network": {"second_stage": paper_base.recipe.network["classifier"]},
    }
    paper_recipe = _apply_budget(budget, recipe, paper_settings)
    paper_trial = Trial(paper_recipe, ACCURACY, has_figures=True, base=paper_base)
    default_trial = Trial(_apply_budget(budget, recipe), ACCURACY, base=default_base)
    models: list[tuple[str, Trial, str, dict[str, float]]] = [  # with the paper's accuracies
        ("Unmasked", paper_trial, "unmasked", {"flanking": 89.82, "random": 88.59}),
        ("Masked only", paper_trial, "masked only", {"flanking": 91.07, "random": 86.91}),
        ("Two stages", paper_trial, "two stages", {"flanking": 93.47, "random": 91.86}),
        ("Our default", default_trial, "two stages", {}),
    ]
    return [
        _build_row(
            f"{name}, {clutter}",
            trial,
            paper_accuracies.get(clutter),
            outcome_key=f"{clutter}, {method}",  # a condition of `evaluate_clutter`
        )
        for clutter in ("flanking", "random")
        for name, trial, method, paper_accuracies in models
    ]


def _get_optimizer_settings(recipe: BaseRecipe) -> dict[str, Any]:
    return {
        "optimizer": recipe.optimizer,
        "learning_rate": recipe.learning_rate,
        "weight_decay": recipe.weight_decay,
    }


def _apply_budget(
    budget: Budget, recipe: ClassRecipe, overrides: Settings | None = None
) -> ClassRecipe:
    """Applies `budget`. Every budget but `"paper"` also makes the slow searches cheaper."""
    short: dict[str, Any] = {"steps": _SHORT_STEPS[recipe.dataset], "batch_size": _SHORT_BATCH_SIZE}
    has_refinement_steps = bool(recipe.network.get("steps"))
    if has_refinement_steps and recipe.name.startswith("paper"):
        short |= _PRUNED_SEARCH
    if has_refinement_steps and recipe.dataset == "cifar10_400":
        short |= _SINGLE_STEP_SEARCH
    return budget.apply(recipe, short=short, paper=_PAPER_BUDGET, overrides=overrides)


def _build_row(
    name: str,
    trial: Trial,
    paper_value: float | None = None,
    *,
    outcome_key: str = ERROR_KEY,
    baseline_trial: Trial | None = None,
) -> Row:
    protocol = _DATASET_PROTOCOLS[trial.recipe.dataset]
    if trial.recipe.augmentation:
        protocol += ", augmented"
    if trial.metric is REGRESSION_ANGLE_ERRORS:
        protocol += ", told the angles"
    return Row(name, protocol, paper_value, trial, outcome_key, baseline_trial)
