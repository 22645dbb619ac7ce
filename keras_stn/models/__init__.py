"""The three model families: cascades, deformable classifiers and the document aligner."""

from keras_stn.models.base import PoseModel
from keras_stn.models.cascade.aligner import Aligner
from keras_stn.models.cascade.classifier import Cascade
from keras_stn.models.cascade.pstn import PSTN
from keras_stn.models.cascade.variants import CSTN, ICSTN, STN, DeSTNet, Unaligned
from keras_stn.models.cascade.with_aligner import WithAligner
from keras_stn.models.deformable.class_stn import ClassSTN
from keras_stn.models.deformable.classifier import DeformableClassifier
from keras_stn.models.deformable.losses import ScoreLoss
from keras_stn.models.deformable.search_layer import LatentTransformSearch
from keras_stn.models.deformable.support_classifier import SupportClassifier
from keras_stn.models.deformable.support_mask import SupportMask
from keras_stn.models.document.aligner import DocumentAligner
from keras_stn.models.document.corner_cascade import CornerCascade
from keras_stn.models.loading import from_preset
from keras_stn.models.network_notation import build_network
from keras_stn.models.pose_classifier import PoseClassifier

__all__ = [
    "CSTN",
    "ICSTN",
    "PSTN",
    "STN",
    "Aligner",
    "Cascade",
    "ClassSTN",
    "CornerCascade",
    "DeSTNet",
    "DeformableClassifier",
    "DocumentAligner",
    "LatentTransformSearch",
    "PoseClassifier",
    "PoseModel",
    "ScoreLoss",
    "SupportClassifier",
    "SupportMask",
    "Unaligned",
    "WithAligner",
    "build_network",
    "from_preset",
]
