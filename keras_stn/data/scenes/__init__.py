"""Synthetic camera images of documents with exact corners, so that training needs no labels.

A scene is a pure function of its seed and index. Changing the number or the order of the random
draws in this package changes every scene, and so the data on which a stored run resumes.
"""

from keras_stn.data.scenes.batching import scene_batches
from keras_stn.data.scenes.generator import Scene, SceneGenerator

__all__ = ["Scene", "SceneGenerator", "scene_batches"]
