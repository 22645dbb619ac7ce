"""Deformable classifiers: models that search for each class's transform."""
