"""`reproduce`: trains the trials that the selected tables lack, and writes the tables."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keras_stn.evaluation import save_figures
from keras_stn.io.atomic_write import validate_output_directory
from keras_stn.io.locks import lock_directory
from keras_stn.io.manifest import stage_outputs
from keras_stn.io.paths import PathArg
from keras_stn.reproduction import deformable_tables, destnet_tables
from keras_stn.reproduction.results import (
    Result,
    compute_result,
    format_markdown,
    read_results,
    write_results,
)
from keras_stn.reproduction.sources import find_sources
from keras_stn.reproduction.table_spec import Budget, Row, RowOutcomes, Table
from keras_stn.reproduction.trial_runner import TrialRunner
from keras_stn.validation import validate_integer

logger = logging.getLogger(__name__)

RESULTS_FILE = "papers.csv"
_ALL_TABLES = "all"


def build_tables(budget: str | int = "short") -> dict[str, Table]:
    """Defines every table at a `budget` of `reproduce`, and returns them by name."""
    training_budget = Budget(budget)
    augmentation_rows = [
        *destnet_tables.build_augmentation_rows(training_budget),
        *deformable_tables.build_augmentation_rows(training_budget),
    ]
    return {
        **destnet_tables.build_tables(training_budget),
        **deformable_tables.build_tables(training_budget),
        "augmentation": Table("Against augmentation at equal latency: error, %", augmentation_rows),
    }


def reproduce(
    table: str,
    data: PathArg,
    out: PathArg = "runs/papers",
    budget: str | int = "short",
    seeds: int | None = None,
    rows: str = "",
    jobs: int = 1,
    verbose: bool = True,
) -> list[Result]:
    """Trains the rows of a paper's table, and writes `papers.csv`, the table and its figures.

    Finished trials in `out` are reused and an interrupted one is resumed, so the same call
    continues an earlier one. A row whose dataset is missing is skipped with a warning.

    Args:
        table: `destnet-1`, `destnet-2`, `destnet-longer`, `documents`, `deformable-1` to
            `deformable-4`, `clutter`, `gains`, `augmentation` or `all`.
        data: A directory of datasets whose names begin with `gtsrb`, `mnist`, `cifar10` or
            `documents`; one such dataset; or `"download"`, for all but the documents.
        out: The output directory, for the results and the trained models.
        budget: `"short"`, which the manual reports; `"paper"`, for the papers' training schedules
            and searches; or a step count for every row.
        seeds: The number of seeds for every row. The default is 3 for the comparison of CSTN-4
            with DeSTNet-4, and 1 elsewhere.
        rows: Train only the rows whose name contains this text, ignoring case.
        jobs: The number of models to train in parallel processes. On a CPU, one per core is
            fastest. With more than 1, call this under `if __name__ == "__main__":`.
        verbose: Whether to print the progress and the results.

    Returns:
        One named tuple per row of the table, with the columns of `papers.csv`: `table`, `row`,
        `protocol`, `paper`, `ours`, `low`, `high`, `steps`, `seeds` and `converged`.

    Raises:
        ValueError: If an argument is invalid, or if `data` has a dataset for no selected row.
        FloatingPointError: If a trial diverged. The other rows are trained and written first.
    """
    all_tables, output_directory = build_tables(budget), Path(out)
    selected_tables = _select_tables(all_tables, table)
    if seeds is not None:
        validate_integer("seeds", seeds)
    validate_integer("jobs", jobs)
    validate_output_directory(output_directory, "the results")
    runner = TrialRunner(find_sources(data), output_directory, seeds)
    selected_rows = _select_rows(selected_tables, table.lower(), rows)
    _report_missing_data(runner, selected_rows, table.lower(), data)

    results = _update_results(runner, all_tables, selected_tables)
    pending_trials = runner.list_pending_trials(selected_rows)
    failures = []
    for count, (trial, error) in enumerate(runner.run_trials(pending_trials, jobs, verbose), 1):
        if verbose:
            print(f"{count} of {len(pending_trials)}: {trial.key}: {error or 'done'}", flush=True)
        if error is not None:
            failures.append(f"{trial.key}: {error}")
        results = _update_results(runner, all_tables, selected_tables)

    for name, selected_table in selected_tables.items():
        table_results = [result for result in results if result.table == name]
        markdown = f"# {selected_table.title}\n\n{format_markdown(table_results)}"
        _write_page(runner, name, selected_table, markdown)
        if verbose:
            print(markdown, flush=True)
    if verbose:
        print(f"Wrote {output_directory / RESULTS_FILE}, and each table's page and figures.")
    if failures:
        raise FloatingPointError(f"the other rows are done, but not {'; '.join(failures)}")
    return [result for result in results if result.table in selected_tables]


def _select_tables(tables: dict[str, Table], table_name: str) -> dict[str, Table]:
    name = table_name.lower()
    if name == _ALL_TABLES:
        return tables
    if name not in tables:
        raise ValueError(
            f"table is {table_name!r}, expected one of {', '.join(tables)} or {_ALL_TABLES}"
        )
    return {name: tables[name]}


def _select_rows(tables: Mapping[str, Table], table_name: str, row_filter: str) -> list[Row]:
    all_rows = (row for table in tables.values() for row in table.rows)
    rows = [row for row in all_rows if row_filter.lower() in row.name.lower()]
    if not rows:
        raise ValueError(f"no row of {table_name} has {row_filter!r} in its name")
    return rows


def _report_missing_data(
    runner: TrialRunner, rows: Sequence[Row], table_name: str, data: PathArg
) -> None:
    """Warns if some of `rows` lack their dataset, and raises if all of them do."""
    missing_sources = {row.trial.source_name for row in rows if not runner.has_data(row)}
    if not missing_sources:
        return
    problem = f"{data} has no {' or '.join(sorted(missing_sources))}"
    if not any(runner.has_data(row) for row in rows):
        raise ValueError(f"{problem}, which {table_name} needs")
    logger.warning("%s, so those rows are not run.", problem)


def _update_results(
    runner: TrialRunner, tables: Mapping[str, Table], selected_names: Collection[str]
) -> list[Result]:
    """Rewrites `papers.csv`. A row with no finished trial at this budget keeps its stored line."""
    path = runner.output_directory / RESULTS_FILE
    with lock_directory(runner.output_directory):
        stored = {result.key: result for result in read_results(path)} if path.exists() else {}
        results = []
        for name, table in tables.items():
            for row in table.rows:
                results_by_seed = runner.read_row(row) if name in selected_names else []
                result = compute_result(name, row, results_by_seed)
                results.append(result if results_by_seed else stored.get(result.key, result))
        write_results(path, results)
    return results


def _write_page(runner: TrialRunner, name: str, table: Table, markdown: str) -> None:
    """Writes the table's figures, and `markdown` followed by them and by its trials' figures."""
    finished_rows = []
    for row in table.rows:
        if results_by_seed := runner.read_row(row):
            finished_rows.append(RowOutcomes(row, results_by_seed[0][0].outcomes))
    figures = table.plot_figures(finished_rows)
    captions = {Path(file_name): table.title for file_name in figures}
    for row, _ in finished_rows:
        for path in sorted(runner.get_directory(row.trial).glob("*.png")):
            captions.setdefault(path.relative_to(runner.output_directory), row.name)
    for path, caption in captions.items():
        markdown += f"\n{caption}:\n\n![]({path.as_posix()})\n"
    with stage_outputs(runner.output_directory) as staging_directory:
        save_figures(figures, staging_directory)
        (staging_directory / f"{name}.md").write_text(markdown, encoding="utf-8")
