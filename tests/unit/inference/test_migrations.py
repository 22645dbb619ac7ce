import pytest

from keras_stn.inference.migrations import RunMigrations, migrate_recipe_settings


@pytest.mark.parametrize(
    "settings", [{"model": "CSTN", "aligner_clipnorm": 1.0}, {"model": "DocumentAligner"}]
)
def test_migrate_recipe_settings_leaves_current_settings_unchanged(settings):
    assert migrate_recipe_settings(settings) == settings


def test_migrate_recipe_settings_disables_clipping_in_a_copy():
    settings = {"model": "STN"}
    assert migrate_recipe_settings(settings) == {"model": "STN", "aligner_clipnorm": None}
    assert settings == {"model": "STN"}


@pytest.mark.parametrize(
    ("metadata", "is_unclipped", "has_format_2_split"),
    [
        ({"recipe": {}}, True, True),
        ({"recipe": {"aligner_clipnorm": 1.0}, "data": {}}, False, True),
        ({"recipe": {"aligner_clipnorm": None}, "data": {"groups_duplicates": True}}, True, False),
    ],
)
def test_run_migrations_follow_stored_metadata(metadata, is_unclipped, has_format_2_split):
    assert RunMigrations.from_metadata(metadata) == (is_unclipped, has_format_2_split)
