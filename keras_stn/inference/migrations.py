"""Format checks and migrations of stored metadata, as pure functions of its JSON content."""

from collections.abc import Mapping
from typing import Any, NamedTuple

FORMAT_VERSION = 2
"""The version of presets, run directories, `.keras` models and exports. Format 2 only adds fields
to format 1, each with a default."""

_CASCADE_MODELS = "DeSTNet", "CSTN", "ICSTN", "STN", "Unaligned"
"""The models whose recipes could be stored before the setting `aligner_clipnorm` existed."""


class RunMigrations(NamedTuple):
    """How a stored run differs from a new one. A resumed run keeps the behavior it started with.

    Attributes:
        is_unclipped: Whether its recipe has no `aligner_clipnorm`. A cascade then resumes with
            `aligner_clipnorm=None`.
        has_format_2_split: Whether its data was split without grouping duplicate images.
    """

    is_unclipped: bool = False
    has_format_2_split: bool = False

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> RunMigrations:
        """Returns the migrations of the run whose `run.json` contains `metadata`."""
        return cls(
            is_unclipped=metadata["recipe"].get("aligner_clipnorm") is None,
            has_format_2_split=not metadata.get("data", {}).get("groups_duplicates", False),
        )


def validate_format(name: str, version: int) -> None:
    """Raises `ValueError` if the file or model `name` has a newer format than this release."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format {version}, newer than {FORMAT_VERSION}: upgrade keras-stn"
        )


def migrate_recipe_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Completes the stored settings of a recipe with the values that it was trained with.

    Args:
        settings: The `"recipe"` entry of a `run.json` or `preset.json`. It is not modified.

    Returns:
        Keyword arguments for the recipe's class. A cascade that was stored without
        `aligner_clipnorm` was trained without clipping, which is no longer the default.

    Examples:
        >>> migrate_recipe_settings({"model": "DeSTNet"})
        {'model': 'DeSTNet', 'aligner_clipnorm': None}
    """
    migrated_settings = dict(settings)
    if settings["model"] in _CASCADE_MODELS:
        migrated_settings.setdefault("aligner_clipnorm", None)
    return migrated_settings
