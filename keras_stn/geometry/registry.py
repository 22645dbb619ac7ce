"""Lookup of transform families by name or by serialized config."""

from typing import Any

from keras_stn.geometry import families
from keras_stn.geometry.families import TransformFamily
from keras_stn.geometry.spline import ThinPlateSpline
from keras_stn.serialization import deserialize_object

FAMILIES: dict[str, type[TransformFamily]] = {
    "translation": families.Translation,
    "rotation": families.Rotation,
    "translation_scale": families.TranslationScale,
    "similarity": families.Similarity,
    "affine": families.Affine,
    "perspective": families.Perspective,
    "thin_plate_spline": ThinPlateSpline,
}
"""The built-in transform families, by the names that every `family` argument accepts."""

type FamilyLike = str | TransformFamily | dict[str, Any]
"""A name in `FAMILIES`, a family instance, or a serialized family."""


def get_family(family: FamilyLike) -> TransformFamily:
    """Resolves a `family` argument to an instance.

    Args:
        family: A name in `FAMILIES`, a `TransformFamily`, or its serialized Keras config.

    Returns:
        The instance itself, or a new one. A name gives the family's default settings.

    Raises:
        ValueError: If `family` is none of these.

    Examples:
        >>> get_family("affine").num_params
        6
    """
    family = deserialize_object(family)
    if isinstance(family, TransformFamily):
        return family
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]()
    raise ValueError(
        f"family is {family!r}, expected a TransformFamily or one of {', '.join(FAMILIES)}"
    )
