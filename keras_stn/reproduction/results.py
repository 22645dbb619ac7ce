"""Reads and writes `papers.csv`, and formats its lines as a Markdown table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_stn.io.csv_tables import TableRow, read_table, save_table
from keras_stn.reproduction.statistics import estimate_mean
from keras_stn.reproduction.table_spec import Row
from keras_stn.reproduction.trials import TrialResult

NOT_RUN = "not run"
_STORED_DECIMALS = 3


class Result(NamedTuple):
    """One line of `papers.csv`. The field names are its column names.

    Attributes:
        table: The table's name.
        row: The row's name.
        protocol: A description of the data and the supervision.
        paper: The value that the paper reports, if there is one.
        ours: The measured value, or `None` if the row has not been run.
        low: The lower bound of the 95% confidence interval of `ours`.
        high: The upper bound of that interval.
        steps: The number of training steps.
        seeds: The number of seeds that `ours` averages.
        converged: `"yes"` if every trial of the row converged, otherwise `"no"` or `"not run"`.
    """

    table: str
    row: str
    protocol: str
    paper: float | None
    ours: float | None = None
    low: float | None = None
    high: float | None = None
    steps: int | None = None
    seeds: int | None = None
    converged: str = NOT_RUN

    @property
    def key(self) -> tuple[str, str, str]:
        """Identifies the line in the file."""
        return self.table, self.row, self.protocol


def compute_result(
    table_name: str, row: Row, results_by_seed: Sequence[Sequence[TrialResult]]
) -> Result:
    """Aggregates a row's finished trials.

    Args:
        table_name: The name of the row's table.
        row: The row.
        results_by_seed: For each finished seed, the results of `row.list_trials(seed)`.

    Returns:
        The row's line, which is marked as not run if `results_by_seed` is empty.
    """
    result = Result(table_name, row.name, row.protocol, row.paper_value)
    if not results_by_seed:
        return result
    # The shape is (seeds, trials, images). The second trial, if there is one, is the baseline.
    values = np.array(
        [[trial.outcomes[row.outcome_key] for trial in trials] for trials in results_by_seed]
    )
    estimate = estimate_mean(values[:, 0], None if row.baseline_trial is None else values[:, 1])
    has_converged = all(trial.has_converged for trials in results_by_seed for trial in trials)
    return result._replace(
        ours=round(estimate.mean, _STORED_DECIMALS),
        low=round(estimate.low, _STORED_DECIMALS),
        high=round(estimate.high, _STORED_DECIMALS),
        steps=row.trial.recipe.steps,
        seeds=len(results_by_seed),
        converged="yes" if has_converged else "no",
    )


def write_results(path: Path, results: Iterable[Result]) -> None:
    """Replaces the CSV file at `path` atomically."""
    save_table(path, Result._fields, results)


def read_results(path: Path) -> list[Result]:
    """Reads the CSV file at `path`, also after a spreadsheet has saved it in another dialect."""
    lines = read_table(path.read_bytes(), str(path), Result._fields)
    return [_parse_result(line) for line in lines]


def _parse_result(line: TableRow) -> Result:
    def parse_number(column: str) -> float | None:
        return line.parse_float(column) if line.cells[column] else None

    def parse_count(column: str) -> int | None:
        number = parse_number(column)
        return None if number is None else round(number)

    return Result(
        table=line.get_text("table"),
        row=line.get_text("row"),
        protocol=line.get_text("protocol"),
        paper=parse_number("paper"),
        ours=parse_number("ours"),
        low=parse_number("low"),
        high=parse_number("high"),
        steps=parse_count("steps"),
        seeds=parse_count("seeds"),
        converged=line.get_text("converged").lower(),
    )


def format_markdown(results: Sequence[Result]) -> str:
    """Formats one table's results: with three decimals if none exceeds 1, otherwise with two."""
    decimals = 3 if all(abs(result.ours or 0) <= 1 for result in results) else 2
    lines = [
        "| Row | Protocol | Paper | Ours (95% interval) | Steps | Seeds | Converged |",
        "|---|---|---|---|---|---|---|",
        *(f"| {' | '.join(_format_cells(result, decimals))} |" for result in results),
    ]
    return "\n".join(lines) + "\n"


def _format_cells(result: Result, decimals: int) -> list[str]:
    cells = [result.row, result.protocol, "" if result.paper is None else f"{result.paper:g}"]
    if result.ours is None:
        return [*cells, NOT_RUN, "", "", ""]
    mean, low, high = (f"{value:.{decimals}f}" for value in (result.ours, result.low, result.high))
    convergence = "yes" if result.converged == "yes" else "no: inconclusive"
    return [
        *cells,
        f"{mean} ({low} to {high})",
        f"{result.steps:,}",
        str(result.seeds),
        convergence,
    ]
