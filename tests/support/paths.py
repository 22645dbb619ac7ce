"""Locations in the repository."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures"
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
