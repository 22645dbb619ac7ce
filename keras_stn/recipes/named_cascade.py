"""The named recipes of cascades."""

from dataclasses import replace
from typing import Any

from keras_stn.recipes.cascade import Recipe
from keras_stn.recipes.classification import CUSTOM_DATASET

# GTSRB classes that a horizontal flip maps to themselves, and pairs that it swaps.
_SYMMETRIC_SIGNS = 11, 12, 13, 15, 17, 18, 22, 26, 30, 35
_MIRRORED_SIGNS = (19, 20), (33, 34), (36, 37), (38, 39)

_GTSRB = Recipe(
    "gtsrb",
    "gtsrb",
    network={"output_size": 40, "glimpse_extent": 1.25, "detach_glimpses": True},
    clean_share=0.1,
    augmentation={
        "lighting": 1.0,
        "blur": 0.4,
        "occlusion": 0.4,
        "mirrors": [*((label, label) for label in _SYMMETRIC_SIGNS), *_MIRRORED_SIGNS],
    },
    balance=0.5,
    label_smoothing=0.1,
    steps=3500,
    minutes=8,
)
_MNIST = Recipe(
    "mnist",
    "mnist",
    network={"glimpse_size": 20, "glimpse_extent": 1.4, "detach_glimpses": True, "stages": 3},
    fill="constant",
    clean_share=0.05,
    augmentation={"bend": 0.05, "occlusion": 0.2},
    label_smoothing=0.1,
    weight_decay=0.1,
    aligner_lr_ratio=1.0,
    steps=18_000,
)


def _build_source_recipe(recipe: Recipe, **network: Any) -> Recipe:
    """Adapts `recipe` to the source protocol, where the initial warp may fold or miss the object.

    The update that inverts a folded warp is bounded only if it is additive. The margin of the
    glimpse keeps a displaced object in view.
    """
    source_options = {"update": "add", "glimpse_margin": 1.5, "fill_mode": "constant"}
    return replace(
        recipe,
        name=f"{recipe.dataset}_source",
        network={**recipe.network, **source_options, **network},
        protocol="source",
        corner_weight=40.0,
        aligner_clipnorm=1.0,
    )


_TUNED_RECIPES = [
    Recipe(
        "destnet",
        CUSTOM_DATASET,
        clean_share=0.3,
        augmentation={"lighting": 0.3, "blur": 0.15},
        balance=1.0,
        label_smoothing=0.1,
        steps=1200,
        epochs=10,
        batch_size=64,
    ),
    _GTSRB,
    replace(_GTSRB, name="gtsrb_labels_only", corner_weight=0.0),
    # With no aligner, the classifier gets the full image, at the same scale.
    replace(
        _GTSRB,
        name="gtsrb_no_aligner",
        model="Unaligned",
        network={"window": None, "output_size": 56},
    ),
    replace(
        _GTSRB,
        name="drawn_signs",
        dataset="drawn_signs",
        augmentation={"lighting": 0.5},
        steps=800,
        batch_size=64,
        minutes=1.5,
    ),
    replace(
        _GTSRB,
        name="destnet_gtsrb",
        steps=22_000,
        minutes=None,
        aligner_lr_ratio=1.0,
        aligner_clipnorm=None,
    ),
    _MNIST,
    replace(_MNIST, name="destnet_mnist", aligner_clipnorm=None),
    _build_source_recipe(_GTSRB),
    _build_source_recipe(_MNIST, stages=6, glimpse_extent=1.2),
]

_PAPER_NETWORKS = {  # Table 1: the localization network, its classifier, and the CNN baseline
    "gtsrb": ("conv7-6 conv7-24", "conv7-6 conv7-12 P", "conv7-6 conv7-12 P conv7-24 FC(200)"),
    "mnist": ("conv7-4 conv7-8 P FC(48)", "conv9-3", "conv3-3 conv3-6 P conv3-9 conv3-12 FC(48)"),
}


def _build_paper_recipes(dataset: str) -> list[Recipe]:
    """Returns one recipe for each row of the DeSTNet paper's Table 1."""
    localizer, classifier, cnn = _PAPER_NETWORKS[dataset]
    cascade = {"localiser": localizer, "classifier": classifier, "update": "add", "stages": 4}
    rows: dict[str, tuple[str, dict[str, Any]]] = {
        "cnn": ("Unaligned", {"classifier": cnn}),
        "stn": ("STN", {**cascade, "update": "resample", "stages": 1}),
        "cstn1": ("CSTN", {**cascade, "stages": 1}),
        "icstn4": ("ICSTN", cascade),
        "cstn4": ("CSTN", cascade),
        "destnet4": ("DeSTNet", {**cascade, "fusion": {"expansion_rate": 256, "dropout": 0.1}}),
    }
    normalization = "standardize" if dataset == "gtsrb" else "unit"
    return [
        Recipe(
            f"paper_{dataset}_{row_name}",
            dataset,
            model,
            {**network, "normalization": normalization, "fill_mode": "constant"},
            protocol="source",
            steps=200_000,
            batch_size=100,
            optimizer="sgd",
            schedule="step",
            learning_rate=1e-2,
            weight_decay=0.0,
            aligner_lr_ratio=1e-2,
            corner_weight=0.0,
            aligner_clipnorm=None,
        )
        for row_name, (model, network) in rows.items()
    ]


CASCADE_RECIPES = (*_TUNED_RECIPES, *_build_paper_recipes("gtsrb"), *_build_paper_recipes("mnist"))
