"""Cascades: models that predict a transform in stages."""
