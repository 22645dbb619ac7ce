"""The tables of the DeSTNet paper, and the ablations that extend them.

Row names and protocols are storage keys in `papers.csv`, so their wording is fixed. In a name,
"A less B" is A minus B.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from keras_stn.models.cascade.aligned_model import ALIGNER_CLIPNORM
from keras_stn.reproduction.figures import plot_class_means, plot_error_curves
from keras_stn.reproduction.per_image_metrics import AUC_KEY, ERRORS, ERRORS_AND_MOMENTS
from keras_stn.reproduction.table_spec import Budget, DocumentTrial, Row, Settings, Table, Trial
from keras_stn.training import RECIPES, Recipe
from keras_stn.training.tasks.cascade import CascadeTask

_DATASET_TITLES = {"mnist": "MNIST", "gtsrb": "GTSRB"}
_PAPER_BUDGET = {"steps": 200_000, "batch_size": 100}
_SHORT_BUDGETS = {
    "mnist": {"steps": 1500, "batch_size": 50},
    "gtsrb": {"steps": 1000, "batch_size": 50},
}

# In a short run, the paper's SGD would leave the aligner at its initial weights.
_SHORT_OPTIMIZER = {
    "optimizer": "adamw",
    "schedule": "cosine",
    "learning_rate": 5e-3,
    "aligner_clipnorm": ALIGNER_CLIPNORM,
}
_SHORT_ALIGNER_LR_RATIOS = {"mnist": 0.1, "gtsrb": 0.02}

# In a short run on perturbed images alone, a linear classifier learns no template to align to. On
# GTSRB it also needs a lower learning rate.
_SHORT_LINEAR_SETTINGS = {
    "mnist": {"clean_share": 0.2},
    "gtsrb": {"clean_share": 0.2, "learning_rate": 1e-3, "aligner_lr_ratio": 0.3},
}

_PAIRED_SEED_COUNT = 3
_LONGER_STEP_MULTIPLIER = 4


class _Table1Entry(NamedTuple):
    """A model's recipe, without `paper_<dataset>_`, and the paper's error in % by dataset."""

    recipe_suffix: str
    errors: dict[str, float]


_TABLE_1 = {
    "CNN": _Table1Entry("cnn", {"mnist": 6.60, "gtsrb": 8.29}),
    "STN": _Table1Entry("stn", {"mnist": 4.94, "gtsrb": 6.49}),
    "CSTN-1": _Table1Entry("cstn1", {"mnist": 3.69, "gtsrb": 5.01}),
    "ICSTN-4": _Table1Entry("icstn4", {"mnist": 1.23, "gtsrb": 3.18}),
    "CSTN-4": _Table1Entry("cstn4", {"mnist": 1.04, "gtsrb": 3.15}),
    "DeSTNet-4": _Table1Entry("destnet4", {"mnist": 0.71, "gtsrb": 1.99}),
}

# The paper's errors in %, at each of `_TABLE_2_SIGMAS`.
_TABLE_2_SIGMAS = 0.1, 0.2, 0.3
_TABLE_2_ERRORS = {
    "CSTN-4": {"mnist": (1.50, 2.39, 3.40), "gtsrb": (6.86, 8.92, 13.72)},
    "bottleneck fusion": {"mnist": (0.86, 0.89, 1.09), "gtsrb": (3.60, 4.65, 5.25)},
    "DeSTNet-4": {"mnist": (0.66, 0.72, 0.74), "gtsrb": (3.04, 3.80, 3.85)},
}


def build_tables(budget: Budget) -> dict[str, Table]:
    """Defines the tables about cascades and documents, and returns them by name."""

    def build_for_each_dataset(build_rows: Callable[[Budget, str], Iterator[Row]]) -> list[Row]:
        return [row for dataset in _DATASET_TITLES for row in build_rows(budget, dataset)]

    longer_budget = replace(budget, step_multiplier=_LONGER_STEP_MULTIPLIER)
    return {
        "destnet-1": Table(
            "DeSTNet, Table 1: test error, %", build_for_each_dataset(_build_table_1_rows)
        ),
        "destnet-2": Table(
            "DeSTNet, Table 2, with a linear classifier: test error, %",
            build_for_each_dataset(_build_table_2_rows),
            plot_class_means,
        ),
        "destnet-longer": Table(
            "DeSTNet, selected rows with longer training: test error, %",
            list(_build_longer_rows(longer_budget, "mnist")),
        ),
        "documents": Table(
            "DeSTNet, documents: AUC", _build_document_rows(budget), plot_error_curves
        ),
        "gains": Table(
            "From the paper's DeSTNet-4 to the default recipe: test error, %",
            build_for_each_dataset(_build_ablation_rows),
        ),
    }


def build_augmentation_rows(budget: Budget) -> Iterator[Row]:
    """Compares the default cascade with a classifier that relies on augmentation alone.

    That classifier sees the entire image, at the `output_size` that gives it the same latency.
    """
    for dataset, sigma, output_size in ("mnist", 0.125, 36), ("mnist", 0.2, 36), ("gtsrb", 0.1, 52):
        unaligned = {"model": "Unaligned", "network": {"window": None, "output_size": output_size}}
        cascade = Trial(_build_default_recipe(budget, dataset, {"sigma": sigma}))
        classifier = Trial(_build_default_recipe(budget, dataset, {"sigma": sigma, **unaligned}))
        yield _build_row("classifier alone", classifier)
        yield _build_row("our default", cascade)
        yield _build_row("our default less classifier", cascade, baseline_trial=classifier)


def _build_table_1_rows(budget: Budget, dataset: str) -> Iterator[Row]:
    trials = {}
    for name, entry in _TABLE_1.items():
        recipe = _build_paper_recipe(budget, dataset, entry.recipe_suffix)
        trials[name] = Trial(recipe, has_figures=name == "DeSTNet-4")
        seed_count = _PAIRED_SEED_COUNT if name in ("CSTN-4", "DeSTNet-4") else 1
        yield _build_row(name, trials[name], entry.errors[dataset], seed_count=seed_count)
    difference = _TABLE_1["DeSTNet-4"].errors[dataset] - _TABLE_1["CSTN-4"].errors[dataset]
    yield _build_row(
        "DeSTNet-4 less CSTN-4",
        trials["DeSTNet-4"],
        round(difference, 2),
        baseline_trial=trials["CSTN-4"],
        seed_count=_PAIRED_SEED_COUNT,
    )
    yield _build_row("our default", _build_source_trial(budget, dataset))


def _build_table_2_rows(budget: Budget, dataset: str) -> Iterator[Row]:
    models = [
        ("CSTN-4", "cstn4", {}, ERRORS_AND_MOMENTS),
        ("bottleneck fusion", "destnet4", {"network.fusion": {"expansion_rate": None}}, ERRORS),
        ("DeSTNet-4", "destnet4", {}, ERRORS_AND_MOMENTS),
    ]
    for index, sigma in enumerate(_TABLE_2_SIGMAS):
        linear = _build_linear_settings(budget, dataset, sigma)
        for name, recipe_suffix, settings, metric in models:
            recipe = _build_paper_recipe(budget, dataset, recipe_suffix, {**linear, **settings})
            yield _build_row(name, Trial(recipe, metric), _TABLE_2_ERRORS[name][dataset][index])
        baked = _build_paper_recipe(budget, dataset, "destnet4", {**linear, "protocol": "baked"})
        yield _build_row("DeSTNet-4", Trial(baked))
        yield _build_row("our default", _build_source_trial(budget, dataset, {"sigma": sigma}))
    no_margin = {
        "sigma": _TABLE_2_SIGMAS[-1],
        "network.glimpse_margin": 0.0,
        "network.glimpse_extent": 2.2,
    }
    yield _build_row("our default with no margin", _build_source_trial(budget, dataset, no_margin))


def _build_longer_rows(budget: Budget, dataset: str) -> Iterator[Row]:
    """The comparison of DeSTNet-4 with CSTN-4, and the rows at the largest σ."""
    yield from (row for row in _build_table_1_rows(budget, dataset) if row.seed_count > 1)
    sigma, paper_error = _TABLE_2_SIGMAS[-1], _TABLE_2_ERRORS["DeSTNet-4"][dataset][-1]
    linear = _build_linear_settings(budget, dataset, sigma)
    trial = Trial(_build_paper_recipe(budget, dataset, "destnet4", linear), ERRORS_AND_MOMENTS)
    yield _build_row("DeSTNet-4, linear classifier", trial, paper_error)
    yield _build_row("our default", _build_source_trial(budget, dataset, {"sigma": sigma}))


def _build_ablation_rows(budget: Budget, dataset: str) -> Iterator[Row]:
    """Each step makes one change, and is followed by its difference from the previous step."""
    baked = {"protocol": "baked"}
    supervised = {**baked, "corner_weight": RECIPES[dataset].corner_weight}
    compositional = {**supervised, "network.update": "compose"}
    unaugmented = {"augmentation": {}, "balance": 0.0, "clean_share": 0.0}
    ablation_steps = {
        "DeSTNet-4": Trial(_build_paper_recipe(budget, dataset, "destnet4", baked)),
        "corner supervision": Trial(_build_paper_recipe(budget, dataset, "destnet4", supervised)),
        "composing": Trial(_build_paper_recipe(budget, dataset, "destnet4", compositional)),
        "our networks": Trial(_build_default_recipe(budget, dataset, unaugmented)),
        "our augmentation": Trial(_build_default_recipe(budget, dataset)),
    }
    yield _build_row("DeSTNet-4", ablation_steps["DeSTNet-4"])
    for (_, previous_trial), (name, trial) in itertools.pairwise(ablation_steps.items()):
        yield _build_row(f"with {name} too", trial)
        yield _build_row(f"change from {name}", trial, baseline_trial=previous_trial)


def _build_document_rows(budget: Budget) -> list[Row]:
    def build_trial(name: str, paper_settings: Settings, overrides: Settings) -> Trial:
        recipe = budget.apply(
            RECIPES["document_aligner"],
            short={"steps": 1000},
            paper={"steps": 40_000, **paper_settings},
            overrides={"name": name, "batch_size": 8, **overrides},
        )
        return DocumentTrial(recipe)

    from_scratch = {"start": None, "photo_share": 1.0}
    optimizer = {"optimizer": "adamw", "schedule": "step"}
    cstn = build_trial("documents_cstn5", optimizer, {**from_scratch, "network.fusion": None})
    destnet = build_trial("documents_destnet5", optimizer, from_scratch)
    pretrained = build_trial("documents", {}, {})
    protocol = "AUC@0.04 on substitute data, our networks"
    return [
        Row("CSTN-5", protocol, 0.72, cstn, AUC_KEY),
        Row("DeSTNet-5", protocol, 0.77, destnet, AUC_KEY),
        Row("DeSTNet-5 less CSTN-5", protocol, 0.05, destnet, AUC_KEY, baseline_trial=cstn),
        Row("Our default", f"{protocol}, pretrained", None, pretrained, AUC_KEY),
    ]


def _build_linear_settings(budget: Budget, dataset: str, sigma: float) -> Settings:
    """The overrides of Table 2, whose classifier is a single dense layer."""
    short_settings = {} if budget.setting == "paper" else _SHORT_LINEAR_SETTINGS[dataset]
    return {"network.classifier": "", "sigma": sigma, **short_settings}


def _build_paper_recipe(
    budget: Budget, dataset: str, recipe_suffix: str, overrides: Settings | None = None
) -> Recipe:
    """One of the paper's models. Only the `"paper"` budget keeps the paper's optimizer."""
    short = {
        **_SHORT_BUDGETS[dataset],
        **_SHORT_OPTIMIZER,
        "aligner_lr_ratio": _SHORT_ALIGNER_LR_RATIOS[dataset],
    }
    recipe = RECIPES[f"paper_{dataset}_{recipe_suffix}"]
    return budget.apply(recipe, short=short, paper=_PAPER_BUDGET, overrides=overrides)


def _build_default_recipe(
    budget: Budget, recipe_name: str, overrides: Settings | None = None
) -> Recipe:
    """One of this package's recipes.

    Its default σ is made explicit, so that a row that overrides σ with the same value gets the same
    trial key.
    """
    recipe = RECIPES[recipe_name]
    overrides = {"sigma": CascadeTask(recipe).dataset_spec.sigma, **(overrides or {})}
    short = _SHORT_BUDGETS[recipe.dataset]
    return budget.apply(recipe, short=short, paper=_PAPER_BUDGET, overrides=overrides)


def _build_source_trial(budget: Budget, dataset: str, overrides: Settings | None = None) -> Trial:
    """This package's recipe under the paper's protocol, `source`."""
    return Trial(_build_default_recipe(budget, f"{dataset}_source", overrides), ERRORS_AND_MOMENTS)


def _build_row(
    name: str,
    trial: Trial,
    paper_error: float | None = None,
    *,
    baseline_trial: Trial | None = None,
    seed_count: int = 1,
) -> Row:
    recipe = trial.recipe
    has_corner_loss = recipe.corner_weight and recipe.model != "Unaligned"
    supervision = "labels and corners" if has_corner_loss else "labels"
    sigma = CascadeTask(recipe).perturbation.sigma
    return Row(
        name=f"{_DATASET_TITLES[recipe.dataset]}, {name}",
        protocol=f"{recipe.protocol}, σ={100 * sigma:g}%, {supervision}",
        paper_value=paper_error,
        trial=trial,
        baseline_trial=baseline_trial,
        seed_count=seed_count,
    )
