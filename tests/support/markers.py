"""Markers for single cases of a parametrized test."""

import pytest


def mark_slow(case):
    """Excludes one value of a single-argument `parametrize` from the default suite."""
    return pytest.param(case, marks=pytest.mark.slow)
