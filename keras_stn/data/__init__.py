"""Datasets, augmentation, perspective noise, clutter and synthetic scenes of documents.

The tensorflow-datasets builder of GTSRB is `keras_stn.data.gtsrb.Gtsrb`. It is not imported here,
because tensorflow-datasets is slow to import.
"""

from keras_stn.data.augmentation import Augmentation
from keras_stn.data.clutter import flanking_digits, random_patches
from keras_stn.data.custom.loader import OwnImages, load_images
from keras_stn.data.datasets.registry import DATASETS, load_dataset
from keras_stn.data.labeled_images import LabelledImages
from keras_stn.data.perturbation import Perturbation, perturb
from keras_stn.data.scenes import SceneGenerator, scene_batches

__all__ = [
    "DATASETS",
    "Augmentation",
    "LabelledImages",
    "OwnImages",
    "Perturbation",
    "SceneGenerator",
    "flanking_digits",
    "load_dataset",
    "load_images",
    "perturb",
    "random_patches",
    "scene_batches",
]
