"""Spatial transformers for Keras 3: estimate an object's pose, undo it, and classify the object.

Importing TensorFlow takes seconds, so each public name is imported on first access.
`align_photos` and `rectify` do not import it at all.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors, type checkers and the API reference; `__getattr__` at run time
    from keras_stn import addons as addons
    from keras_stn import data as data
    from keras_stn import evaluation as evaluation
    from keras_stn import export as export
    from keras_stn import geometry as geometry
    from keras_stn import layers as layers
    from keras_stn import models as models
    from keras_stn import reproduction as reproduction
    from keras_stn import training as training
    from keras_stn.data import SceneGenerator, load_dataset, load_images, perturb, scene_batches
    from keras_stn.evaluation import evaluate, evaluate_clutter, evaluate_corners, evaluate_search
    from keras_stn.export import export_saved_model, export_tflite
    from keras_stn.layers import DenseFusion, PerspectiveWarp, Warp
    from keras_stn.models import (
        CSTN,
        ICSTN,
        PSTN,
        STN,
        Aligner,
        Cascade,
        ClassSTN,
        CornerCascade,
        DeformableClassifier,
        DeSTNet,
        DocumentAligner,
        LatentTransformSearch,
        ScoreLoss,
        SupportClassifier,
        SupportMask,
        Unaligned,
        WithAligner,
        build_network,
        from_preset,
    )
    from keras_stn.rectification.page import rectify
    from keras_stn.rectification.pipeline import align_photos
    from keras_stn.reproduction import reproduce
    from keras_stn.training import (
        RECIPES,
        DeformableRecipe,
        DocumentRecipe,
        Recipe,
        SupportRecipe,
        train,
    )

__version__ = "0.1.0"

__all__ = [
    "CSTN",
    "ICSTN",
    "PSTN",
    "RECIPES",
    "STN",
    "Aligner",
    "Cascade",
    "ClassSTN",
    "CornerCascade",
    "DeSTNet",
    "DeformableClassifier",
    "DeformableRecipe",
    "DenseFusion",
    "DocumentAligner",
    "DocumentRecipe",
    "LatentTransformSearch",
    "PerspectiveWarp",
    "Recipe",
    "SceneGenerator",
    "ScoreLoss",
    "SupportClassifier",
    "SupportMask",
    "SupportRecipe",
    "Unaligned",
    "Warp",
    "WithAligner",
    "align_photos",
    "build_network",
    "evaluate",
    "evaluate_clutter",
    "evaluate_corners",
    "evaluate_search",
    "export_saved_model",
    "export_tflite",
    "from_preset",
    "load_dataset",
    "load_images",
    "perturb",
    "rectify",
    "reproduce",
    "scene_batches",
    "train",
]

_NAMES_BY_MODULE = {
    "data": ("SceneGenerator", "load_dataset", "load_images", "perturb", "scene_batches"),
    "evaluation": ("evaluate", "evaluate_clutter", "evaluate_corners", "evaluate_search"),
    "export": ("export_saved_model", "export_tflite"),
    "layers": ("DenseFusion", "PerspectiveWarp", "Warp"),
    "models": (
        "Aligner",
        "CSTN",
        "Cascade",
        "ClassSTN",
        "CornerCascade",
        "DeSTNet",
        "DeformableClassifier",
        "DocumentAligner",
        "ICSTN",
        "LatentTransformSearch",
        "PSTN",
        "STN",
        "ScoreLoss",
        "SupportClassifier",
        "SupportMask",
        "Unaligned",
        "WithAligner",
        "build_network",
        "from_preset",
    ),
    "rectification.page": ("rectify",),
    "rectification.pipeline": ("align_photos",),
    "reproduction": ("reproduce",),
    "training": (
        "DeformableRecipe",
        "DocumentRecipe",
        "RECIPES",
        "Recipe",
        "SupportRecipe",
        "train",
    ),
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = (
    "addons",
    "data",
    "evaluation",
    "export",
    "geometry",
    "layers",
    "models",
    "reproduction",
    "training",
)


def configure_tensorflow() -> None:
    """Enables oneDNN on x86-64 Linux, unless `TF_ENABLE_ONEDNN_OPTS` is already set.

    By default, TensorFlow uses oneDNN only on CPUs with neural network instructions. On the others,
    its built-in convolutions make a training step up to 3.6 times as slow.

    Importing `keras_stn` calls this function. It has no effect after TensorFlow is imported, so
    import `keras_stn` first, or set the variable yourself.
    """
    if sys.platform == "linux" and os.uname().machine == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"keras_stn.{name}")
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"keras_stn.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'keras_stn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]


configure_tensorflow()

if "keras" in sys.modules:
    # The slow import is already done, so register the classes for `keras.saving.load_model`.
    importlib.import_module("keras_stn.models")
