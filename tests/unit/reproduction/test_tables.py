import pytest

from keras_stn.reproduction.results import read_results
from keras_stn.reproduction.runner import build_tables
from keras_stn.training.registry import create_task

from support.paths import REPOSITORY_ROOT

RECORDED_RESULTS = REPOSITORY_ROOT / "benchmarks" / "results" / "papers.csv"


def list_recipes(table):
    return [trial.recipe for row in table.rows for trial in row.list_trials(0)]


def get_dataset_name(recipe):
    """A document recipe has none. The upright digits are the training set of an MNIST-rot row."""
    return getattr(recipe, "dataset", "").replace("upright", "rot")


@pytest.mark.parametrize("budget", ["short", "paper", 7])
def test_rows_on_one_dataset_share_budget(budget):
    for table in build_tables(budget).values():
        recipes = list_recipes(table)
        budgets = {
            (get_dataset_name(recipe), recipe.steps, recipe.batch_size) for recipe in recipes
        }
        assert len(budgets) == len({get_dataset_name(recipe) for recipe in recipes})
        assert all(recipe.minutes is None for recipe in recipes)


def test_integer_budget_sets_steps_of_every_row():
    tables = build_tables(7).values()
    assert {recipe.steps for table in tables for recipe in list_recipes(table)} == {7}


def test_paper_budget_uses_published_schedule():
    tables = build_tables("paper")
    for row in tables["destnet-1"].rows[:6] + tables["destnet-2"].rows[:4]:
        recipe = row.trial.recipe
        assert (recipe.steps, recipe.batch_size, recipe.optimizer) == (200_000, 100, "sgd")
        assert not (recipe.corner_weight or recipe.clean_share or recipe.aligner_clipnorm)


def test_paper_budget_uses_unpruned_search():
    recipe = build_tables("paper")["deformable-1"].rows[4].trial.recipe
    config = create_task(recipe).build_model().search.search_config
    assert (config.starts, config.steps, config.keep) == (8, 10, None)


def test_recorded_results_match_current_rows():
    results = read_results(RECORDED_RESULTS)
    rows = [(name, row) for name, table in build_tables().items() for row in table.rows]
    expected = [(name, row.name, row.protocol, row.paper_value) for name, row in rows]
    assert [(*result.key, result.paper) for result in results] == expected
    for result, (_, row) in zip(results, rows, strict=True):
        assert result.steps in (None, row.trial.recipe.steps)
