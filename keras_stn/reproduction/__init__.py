"""Reproduces the tables and figures of the DeSTNet and Deformable Classifiers papers."""

from keras_stn.reproduction.runner import reproduce

__all__ = ["reproduce"]
