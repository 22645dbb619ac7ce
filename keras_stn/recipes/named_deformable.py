"""The named recipes of classifiers that search, and of their baselines."""

from dataclasses import replace
from typing import Any

from keras_stn.recipes.cascade import Recipe
from keras_stn.recipes.classification import CUSTOM_DATASET
from keras_stn.recipes.deformable import DeformableRecipe, SupportRecipe

_NO_SEARCH = {"starts": 1, "steps": 0, "mirror": False}
_CLASS_STN = {"starts": 0, "steps": 0, "keep": None}
_CIFAR10_MIRRORS = [(label, label) for label in range(10)]  # a flip keeps every label
_PAPER_DIGIT_NETWORK = "conv5-32 P conv5-32 P FC(256) drop(0.5)"
_PAPER_CIFAR10_NETWORK = (
    "block3-64 block3-64 P block3-128 block3-128 P block3-256 P FC(256) drop(0.5)"
)
_LOCALIZATION_NETWORK = "block5-16/2 block3-32/2 block3-64/2 FC(128)"

_MNIST_ROT = DeformableRecipe(
    "deformable_mnist_rot",
    "mnist_rot",
    network={
        "classifier": "block5-32/2 block3-32 block3-64/2 block3-64 block3-96/2 block3-96 GAP",
        "normalization": "unit",
        "steps": 3,
    },
    augmentation={
        "turn": 10,
        "shift": 0.03,
        "zoom": 0.08,
        "skew": 0.06,
        "bend": 0.06,
        "stroke": 0.3,
    },
    training_search={"steps": 0},
    label_smoothing=0.1,
    weight_decay=0.15,
    warm_steps=400,
    settle_steps=1500,
    steps=19_500,
)
_MNIST1000 = DeformableRecipe(
    "deformable_mnist1000",
    "mnist1000",
    network={
        "classifier": "block3-16 block3-32/2 block3-32 block3-64/2 block3-64 block3-96 GAP",
        "normalization": "unit",
        "family": "thin_plate_spline",
        "steps": 3,
        "penalty": 100.0,
    },
    augmentation={
        "turn": 12,
        "shift": 0.06,
        "zoom": 0.15,
        "skew": 0.15,
        "bend": 0.1,
        "stroke": 0.5,
    },
    training_search={"steps": 1, "step_size": 0.06, "keep": [(2, 1)]},
    label_smoothing=0.1,
    weight_decay=0.2,
    warm_steps=5000,
    steps=6500,
)
_CIFAR10_400 = DeformableRecipe(
    "deformable_cifar10_400",
    "cifar10_400",
    network={
        "classifier": "block3-32 block3-64/2 block3-64 block3-128/2 block3-128 block3-192/2 GAP",
        "normalization": "unit",
        "family": "translation_scale",
        "mirror": True,
        "steps": 2,
        "step_size": 0.08,
    },
    augmentation={
        "turn": 10,
        "shift": 0.12,
        "zoom": 0.2,
        "lighting": 0.5,
        "erase": 0.5,
        "mirrors": _CIFAR10_MIRRORS,
    },
    training_search={"steps": 1, "keep": [(2, 1)]},
    label_smoothing=0.1,
    weight_decay=0.2,
    warm_steps=5000,
    steps=5600,
)
_ORIENTATION = DeformableRecipe(
    "orientation",
    "gtsrb_triangles",
    network={"starts": 24, "refine": "probe", "keep": [(2, 3), (2, 1)]},
    augmentation={
        "lighting": 1.0,
        "blur": 0.4,
        "occlusion": 0.3,
        "shift": 0.04,
        "zoom": 0.1,
        "mirrors": [(1, 1)],
    },
    training_search={"starts": 16, "steps": 3, "step_size": 0.1, "keep": [(1, 1)]},
    pose_weight=(0, 3),
    warm_steps=6000,
    steps=6300,
    batch_size=64,
)


def _build_augmented_baseline(
    recipe: DeformableRecipe, name: str, steps: int, **augmentation: Any
) -> DeformableRecipe:
    """Returns `recipe` with no search. `steps` is chosen to take the same CPU time."""
    return replace(
        recipe,
        name=name,
        network={**recipe.network, **_NO_SEARCH},
        augmentation={**recipe.augmentation, **augmentation},
        training_search={},
        warm_steps=0,
        settle_steps=recipe.settle_steps * steps // recipe.steps,
        steps=steps,
    )


def _build_paper_recipe(
    name: str, dataset: str, classifier: str, **search: Any
) -> DeformableRecipe:
    """Returns the paper's network, hinge loss and unpruned search. It specifies no budget."""
    network = {"classifier": classifier, "normalization": "unit", "round_view": False}
    return DeformableRecipe(
        f"paper_{name}",
        dataset,
        network={**network, "steps": 10, "keep": None, **search},
        loss="hinge",
        l2=1e-4,
        optimizer="adamw",
        learning_rate=1e-3,
        weight_decay=0.0,
        batch_size=100,
        warm_steps=500,
        steps=3000,
    )


def _build_paper_cnn(dataset: str, classifier: str) -> DeformableRecipe:
    return replace(
        _build_paper_recipe(f"{dataset}_cnn", dataset, classifier, **_NO_SEARCH), warm_steps=0
    )


def _build_paper_cifar10(name: str, **search: Any) -> DeformableRecipe:
    """Returns a CIFAR-10 recipe whose search starts from a trained CNN, as in the paper.

    It uses the softmax loss: while most images are misclassified, the hinge loss is minimal when
    all scores are equal, and on CIFAR-10 training converges to that solution.
    """
    recipe = _build_paper_recipe(
        f"cifar10_400_{name}", "cifar10_400", _PAPER_CIFAR10_NETWORK, **search
    )
    return replace(recipe, loss="softmax", warm_steps=2250)


def _build_paper_stn(dataset: str, family: str) -> Recipe:
    """Returns an STN with the search's family and classifier, as the paper describes none."""
    recipe = _build_paper_recipe(f"{dataset}_stn", dataset, _PAPER_DIGIT_NETWORK)
    shared_fields = "steps", "batch_size", "optimizer", "learning_rate", "weight_decay"
    network = {
        "localiser": _LOCALIZATION_NETWORK,
        "classifier": _PAPER_DIGIT_NETWORK,
        "normalization": "unit",
    }
    return Recipe(
        recipe.name,
        dataset,
        "STN",
        {**network, "family": family, "fill_mode": "constant"},
        protocol="source",
        corner_weight=0.0,
        aligner_lr_ratio=recipe.aligner_lr_ratio,
        **{name: getattr(recipe, name) for name in shared_fields},
    )


_CLASS_STN_MNIST_ROT = replace(
    _MNIST_ROT,
    name="class_stn_mnist_rot",
    network={**_MNIST_ROT.network, **_CLASS_STN, "proposer": _LOCALIZATION_NETWORK},
    training_search={},
    augmentation={"turn": 15},
    batch_size=32,
    settle_steps=0,
    steps=2400,
)

DEFORMABLE_RECIPES = (
    DeformableRecipe(
        "deformable",
        CUSTOM_DATASET,
        augmentation={"turn": 10, "shift": 0.03, "zoom": 0.08, "skew": 0.05, "lighting": 0.3},
        training_search={"steps": 0},
        balance=1.0,
        label_smoothing=0.1,
        steps=1200,
        epochs=10,
        batch_size=64,
    ),
    _MNIST_ROT,
    _build_augmented_baseline(_MNIST_ROT, "augmented_mnist_rot", 56_000, turn=180),
    _CLASS_STN_MNIST_ROT,
    replace(
        _CLASS_STN_MNIST_ROT,
        name="taught_class_stn_mnist_rot",
        training_search={"starts": 8},
        aligner_lr_ratio=1.0,
    ),
    _MNIST1000,
    _build_augmented_baseline(_MNIST1000, "augmented_mnist1000", 12_000),
    SupportRecipe(
        "decluttered_mnist1000",
        "mnist1000",
        # With clutter, gradient steps warp distractor strokes into the view.
        network={"search": {"steps": 0}, "threshold": 0.1},
        augmentation={
            "turn": 8,
            "shift": 0.03,
            "zoom": 0.06,
            "skew": 0.08,
            "bend": 0.06,
            "stroke": 0.5,
            "erase": 0.3,
            "noise": 0.8,
        },
        label_smoothing=0.1,
        weight_decay=0.2,
        steps=3000,
        batch_size=64,
    ),
    _CIFAR10_400,
    _build_augmented_baseline(_CIFAR10_400, "augmented_cifar10_400", 7500),
    _ORIENTATION,
    _build_paper_cnn("mnist_rot", _PAPER_DIGIT_NETWORK),
    _build_paper_stn("mnist_rot", "rotation"),
    replace(
        _build_paper_recipe("mnist_rot_upright", "mnist_upright", _PAPER_DIGIT_NETWORK),
        warm_steps=3000,
    ),
    _build_paper_recipe("mnist_rot_es", "mnist_rot", _PAPER_DIGIT_NETWORK, steps=0),
    _build_paper_recipe("mnist_rot_esgd", "mnist_rot", _PAPER_DIGIT_NETWORK),
    _build_paper_recipe(
        "mnist_rot_class_stn",
        "mnist_rot",
        _PAPER_DIGIT_NETWORK,
        proposer=_LOCALIZATION_NETWORK,
        **_CLASS_STN,
    ),
    _build_paper_cnn("mnist1000", _PAPER_DIGIT_NETWORK),
    _build_paper_stn("mnist1000", "thin_plate_spline"),
    _build_paper_recipe(
        "mnist1000_gd", "mnist1000", _PAPER_DIGIT_NETWORK, family="thin_plate_spline", penalty=100.0
    ),
    replace(_build_paper_cifar10("cnn", **_NO_SEARCH), warm_steps=0),
    _build_paper_cifar10("esgd"),
    _build_paper_cifar10("gd", family="translation_scale"),
    _build_paper_recipe("triangles_esgd", "gtsrb_triangles", _PAPER_DIGIT_NETWORK, output_size=32),
)
