"""Schedules the trials of an output directory, in this process or in worker processes."""

import functools
import multiprocessing
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from keras_stn.io.locks import lock_directory
from keras_stn.reproduction import trials
from keras_stn.reproduction.table_spec import Row, Trial
from keras_stn.reproduction.trials import TrialResult

_THREAD_COUNT_VARIABLES = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


class TrialStatus(NamedTuple):
    """How a trial ended. `error` is the reason that it has no result, or `None` if it has one."""

    trial: Trial
    error: str | None = None


class TrialRunner:
    """Finds, trains and reads the trials that rows need.

    Args:
        sources: The available data, as `find_sources` returns it.
        output_directory: The directory that holds `trials/`.
        seed_count: The number of seeds for every row, or `None` for each row's default.
    """

    def __init__(
        self, sources: Mapping[str, str], output_directory: Path, seed_count: int | None
    ) -> None:
        self.sources = sources
        self.output_directory = output_directory
        self.seed_count = seed_count
        # The results are aggregated again after every trial, and a finished trial never changes.
        self._read_trial = functools.cache(trials.read_trial)

    def has_data(self, row: Row) -> bool:
        """Whether the row's dataset is available."""
        return row.trial.source_name in self.sources

    def get_directory(self, trial: Trial) -> Path:
        """The directory of a trial whose dataset is available."""
        return trials.get_trial_directory(trial, self._get_source(trial), self.output_directory)

    def list_pending_trials(self, rows: Sequence[Row]) -> list[Trial]:
        """The distinct unfinished trials of `rows`. Base trials come before those that use them."""
        row_trials = [
            trial for row in rows for group in self._group_by_seed(row) for trial in group
        ]
        base_trials = [trial.base for trial in row_trials if trial.base is not None]
        distinct_trials = {trial.key: trial for trial in [*base_trials, *row_trials]}.values()
        return [trial for trial in distinct_trials if not self._is_finished(trial)]

    def read_row(self, row: Row) -> list[list[TrialResult]]:
        """The results of `row.list_trials(seed)`, for each seed whose trials are all finished."""
        return [
            [self._read_result(trial) for trial in group]
            for group in self._group_by_seed(row)
            if all(self._is_finished(trial) for trial in group)
        ]

    def run_trials(
        self, pending_trials: Sequence[Trial], job_count: int, verbose: bool
    ) -> Iterator[TrialStatus]:
        """Trains trials. One that diverges does not stop the others, which may take hours.

        Args:
            pending_trials: The result of `list_pending_trials`.
            job_count: The number of worker processes. With 1, this process trains the trials.
            verbose: Whether to show progress bars. Worker processes never do.

        Yields:
            The status of each trial when it ends.
        """
        if job_count > 1:
            yield from self._run_in_workers(pending_trials, job_count)
            return
        for trial in pending_trials:
            error = _try_trial(trial, self._get_source(trial), self.output_directory, verbose)
            yield TrialStatus(trial, error)

    def _run_in_workers(
        self, pending_trials: Sequence[Trial], job_count: int
    ) -> Iterator[TrialStatus]:
        thread_count = max(1, (os.process_cpu_count() or 1) // job_count)
        pool = futures.ProcessPoolExecutor(
            job_count,
            multiprocessing.get_context("spawn"),
            initializer=limit_threads,
            initargs=(thread_count,),
        )
        independent_trials = [trial for trial in pending_trials if trial.base is None]
        dependent_trials = [trial for trial in pending_trials if trial.base is not None]
        try:
            for group in independent_trials, dependent_trials:
                trials_by_future = {self._submit(pool, trial): trial for trial in group}
                for future in futures.as_completed(trials_by_future):
                    yield TrialStatus(trials_by_future[future], future.result())
        finally:
            pool.terminate_workers()  # an interrupted trial resumes from its checkpoint

    def _submit(self, pool: futures.Executor, trial: Trial) -> futures.Future[str | None]:
        source = self._get_source(trial)
        return pool.submit(_try_trial, trial, source, self.output_directory, verbose=False)

    def _get_source(self, trial: Trial) -> str:
        return self.sources[trial.source_name]

    def _is_finished(self, trial: Trial) -> bool:
        return trials.is_finished(self.get_directory(trial))

    def _group_by_seed(self, row: Row) -> list[list[Trial]]:
        if not self.has_data(row):
            return []
        return [row.list_trials(seed) for seed in range(self.seed_count or row.seed_count)]

    def _read_result(self, trial: Trial) -> TrialResult:
        """Reads a trial, which counts as converged only if its base trial does."""
        result = self._read_trial(self.get_directory(trial))
        if trial.base is None or not result.has_converged:
            return result
        return result._replace(has_converged=self._read_result(trial.base).has_converged)


def limit_threads(thread_count: int) -> None:
    """Initializes a worker process with its portion of the cores, unless the user set a limit.

    TensorFlow and OpenCV read the variables when they first compute, not when they are imported.
    """
    for name in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, str(thread_count))


def _try_trial(trial: Trial, source: str, output_directory: Path, verbose: bool) -> str | None:
    """Runs a trial under its directory's lock, and returns the reason if it has no result."""
    if trial.base is not None:
        base_directory = trials.get_trial_directory(trial.base, source, output_directory)
        if not trials.is_finished(base_directory):
            return f"its base trial {trial.base.key} is unfinished"
    directory = trials.get_trial_directory(trial, source, output_directory)
    try:
        with lock_directory(directory):
            if not trials.is_finished(directory):  # another process may have held the lock
                trials.run_trial(trial, source, output_directory, verbose)
    except FloatingPointError as error:
        return str(error)
    return None
