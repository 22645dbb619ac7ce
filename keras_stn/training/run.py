"""A training run: loads the data, trains, evaluates, plots and exports into one directory."""

import contextlib
import dataclasses
import json
import logging
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_stn.data.splits import TRAINING_IMAGES
from keras_stn.evaluation import save_figures
from keras_stn.evaluation.report import REPORT_FILE, write_report
from keras_stn.export import ExportError, export_saved_model, export_tflite
from keras_stn.inference.artifacts import KERAS_FILE, RUN_FILE, TFLITE_FILE
from keras_stn.inference.migrations import FORMAT_VERSION, RunMigrations
from keras_stn.io.atomic_write import write_json
from keras_stn.io.paths import PathArg
from keras_stn.models import PoseModel
from keras_stn.recipes.base import BaseRecipe
from keras_stn.training.checkpoint import Progress
from keras_stn.training.distribution import DistributionContext, StrategyArg
from keras_stn.training.loop import (
    CHECKPOINT_INTERVAL,
    DivergedError,
    build_compiled_model,
    fit_model,
)
from keras_stn.training.registry import create_task
from keras_stn.training.run_directory import (
    CHECKPOINT_FILE,
    LAST_GOOD_FILE,
    SAVED_MODEL_DIRECTORY,
    TENSORBOARD_DIRECTORY,
    apply_migrations,
    describe_environment,
    describe_scores,
    initialize_run_directory,
    read_migrations,
    remove_files,
    reserve_run_directory,
    save_model,
    validate_run_directory,
)
from keras_stn.training.splits import Splits
from keras_stn.training.tasks.base import Task, format_scores
from keras_stn.training.tensorboard import EventLog
from keras_stn.validation import validate_integer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished training run.

    Attributes:
        folder: The run directory.
        model: The trained model, uncompiled.
        scores: The scores on the held-out data. The first is the headline error. With several
            workers, only the chief has any.
    """

    folder: Path
    model: PoseModel
    scores: list[Any]


def train(
    recipe: str | BaseRecipe,
    data: Any = None,
    out: PathArg | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    strategy: StrategyArg = None,
    *,
    checkpoint_interval: int = CHECKPOINT_INTERVAL,
) -> Run:
    """Trains a recipe, evaluates the model, and writes it with its exports and a report.

    Args:
        recipe: A recipe, or a name in `RECIPES`.
        data: For a recipe with `dataset="own"`, such as `destnet` and `deformable`, your images in
            any form that `load_images` accepts. For a document aligner, a directory or zip archive
            of labeled photos, templates or backgrounds. Otherwise a local copy of the recipe's
            dataset, or `"download"`.
        out: The run directory. An unfinished run there is resumed. The default is the first of
            `runs/<name>`, `runs/<name>-2`, … that holds nothing else.
        overwrite: Whether to start again in `out`, replacing the run that it holds.
        verbose: Whether to print progress and results. If false, they go to `logging` instead.
        strategy: A `tf.distribute` strategy, `"mirrored"` or `"multi_worker"`. The recipe's
            `batch_size` is divided among its replicas.
        checkpoint_interval: The number of steps between checkpoints, and between rows of the
            history.

    Returns:
        The run directory, the model and its scores.

    Raises:
        FileExistsError: If `out` holds other files, a finished run, or a different unfinished run.
        FloatingPointError: If training diverges. The last finite weights are then in
            `last_good.keras`.
        ValueError: If the recipe or the data is invalid.
    """
    validate_integer("checkpoint_interval", checkpoint_interval, minimum=1)
    task, distribution = create_task(recipe), DistributionContext(strategy)
    reporter = _Reporter(verbose and distribution.is_chief)
    with contextlib.ExitStack() as resources:
        directory, migrations = Path(out or ""), RunMigrations()
        with distribution.synchronize_errors():
            if out is not None and distribution.is_chief:
                validate_run_directory(directory, task.list_initial_models(), overwrite)
            reporter.report("Loading the data")
            splits = task.load_splits(data)
            if distribution.is_chief:
                directory = resources.enter_context(reserve_run_directory(out, splits, overwrite))
                if not overwrite:
                    migrations = read_migrations(directory)
        _validate_same_as_chief(splits, distribution)
        splits = _migrate_on_all_workers(splits, migrations, distribution)
        runner = _Runner(
            task=task.with_recipe(splits.recipe),
            splits=splits,
            directory=directory,
            distribution=distribution,
            reporter=reporter,
            checkpoint_interval=checkpoint_interval,
        )
        return runner.run(overwrite)


def _validate_same_as_chief(splits: Splits, distribution: DistributionContext) -> None:
    checksum = zlib.crc32(json.dumps([splits.recipe.to_dict(), splits.digest]).encode())
    (chief_checksum,) = distribution.broadcast_from_chief([checksum])
    with distribution.synchronize_errors():
        if checksum != chief_checksum:
            raise ValueError("this worker's recipe or data differs from the chief's")


def _migrate_on_all_workers(
    splits: Splits, chief_migrations: RunMigrations, distribution: DistributionContext
) -> Splits:
    migrations = RunMigrations(*map(bool, distribution.broadcast_from_chief(chief_migrations)))
    requested_clipnorm = getattr(splits.recipe, "aligner_clipnorm", None)
    if migrations.is_unclipped and requested_clipnorm is not None:
        logger.warning(
            "aligner_clipnorm is %s, but the unfinished run started without clipping, so it "
            "resumes with aligner_clipnorm=None. Overwrite the run to apply the setting.",
            requested_clipnorm,
        )
    return apply_migrations(splits, migrations)


@dataclass(frozen=True)
class _Reporter:
    """Prints a run's messages if it is verbose, and otherwise logs them."""

    verbose: bool

    def report(self, message: str, level: int = logging.INFO) -> None:
        if self.verbose:
            print(message, flush=True)
        else:
            logger.log(level, message)


@dataclass(frozen=True, kw_only=True)
class _Runner:
    """The steps of a run whose data is loaded and whose directory is reserved."""

    task: Task
    splits: Splits
    directory: Path
    distribution: DistributionContext
    reporter: _Reporter
    checkpoint_interval: int

    def run(self, overwrite: bool) -> Run:
        model = self._build_model(self.task)
        self._report_start(model)
        metadata = self._build_metadata(model)
        with contextlib.ExitStack() as resources:
            event_log = None
            with self.distribution.synchronize_errors():
                # Nothing is replaced until the data has loaded and the model has been built.
                if self.distribution.is_chief:
                    initialize_run_directory(self.directory, metadata, overwrite)
                    event_log = EventLog(self.directory / TENSORBOARD_DIRECTORY)
                    resources.callback(event_log.close)
            model, progress = self._train_final_model(model, event_log)
            if event_log is None:
                return Run(self.directory, model, [])
            return self._write_results(model, metadata | dataclasses.asdict(progress), event_log)

    def _build_model(self, task: Task) -> PoseModel:
        with self.distribution.strategy.scope():
            return build_compiled_model(task)

    def _report_start(self, model: PoseModel) -> None:
        if self.splits.class_summary:
            self.reporter.report(self.splits.class_summary)
        if self.splits.is_generated:
            self.reporter.report(
                "These images are GENERATED, not photos: the error below says nothing about real "
                "data."
            )
        self.reporter.report(
            f"{type(model).__name__}, {model.count_params():,} weights, {self.splits.summary}"
        )

    def _build_metadata(self, model: PoseModel) -> dict[str, Any]:
        """Returns the content of an unfinished run's `run.json`."""
        splits = self.splits
        return {
            "format": FORMAT_VERSION,
            "recipe": self.task.recipe.to_dict(),
            **self.task.build_inference_metadata(model),
            "generated_data": splits.is_generated,
            "data": {
                "title": splits.title,
                "training": splits.summary,
                "skipped": splits.skipped,
                "digest": splits.digest,
                "groups_duplicates": bool(splits.training_records),
            },
            "precision": model.dtype_policy.name,
            "replicas": self.distribution.replica_count,
            **describe_environment(),
        }

    def _train_final_model(
        self, model: PoseModel, event_log: EventLog | None
    ) -> tuple[PoseModel, Progress]:
        """Trains and calibrates the model, and records the images that it has seen."""
        recipe, splits = self.task.recipe, self.splits
        try:
            model, progress = self._fit(self.task, model, splits, self.directory, event_log)
        except DivergedError as error:
            if not self.distribution.is_chief:
                raise
            path = self.directory / LAST_GOOD_FILE
            save_model(error.model, path)
            raise FloatingPointError(f"{error}. The last finite weights are in {path}") from None
        self.task.calibrate_model(model, splits, self._train_auxiliary_model)
        if splits.training_records:
            model.metadata = {**model.metadata, TRAINING_IMAGES: list(splits.training_records)}
        if progress.steps < recipe.steps:
            self.reporter.report(
                f"Shortened to {progress.steps} steps, to end within {recipe.minutes:g} minutes."
            )
        return model, progress

    def _train_auxiliary_model(self, splits: Splits) -> PoseModel:
        task = self.task.with_recipe(splits.recipe)
        self.reporter.report(
            f"Calibrating on a run of {task.recipe.steps} steps that holds out some training images"
        )
        with tempfile.TemporaryDirectory() as directory:
            model, _ = self._fit(task, self._build_model(task), splits, Path(directory))
        return model

    def _fit(
        self,
        task: Task,
        model: PoseModel,
        splits: Splits,
        checkpoint_directory: Path,
        event_log: EventLog | None = None,
    ) -> tuple[PoseModel, Progress]:
        return fit_model(
            task,
            model,
            splits,
            checkpoint_directory / CHECKPOINT_FILE,
            verbose=self.reporter.verbose,
            checkpoint_interval=self.checkpoint_interval,
            distribution=self.distribution,
            event_log=event_log,
        )

    def _write_results(
        self, model: PoseModel, metadata: dict[str, Any], event_log: EventLog
    ) -> Run:
        """Saves and evaluates the model. The `results` in `run.json` mark the run as finished."""
        directory, splits = self.directory, self.splits
        save_model(model, directory / KERAS_FILE)
        scores = list(self.task.evaluate_model(model, splits.held_out))
        self.reporter.report(format_scores(splits.heading, scores))
        figures = self.task.plot_results(model, splits)
        save_figures(figures, directory, " (generated images)" if splits.is_generated else "")
        export_errors = self._export_model(model)
        if export_errors:
            metadata = {**metadata, "not_exported": export_errors}
        figure_paths = write_report(
            directory, splits.heading, scores, model, splits.held_out, list(figures), metadata
        )
        event_log.write_images(metadata["step"], figure_paths)
        results = describe_scores(splits.split_name + splits.leak_note, scores)
        write_json(directory / RUN_FILE, {**metadata, "results": results})
        remove_files(directory, CHECKPOINT_FILE, LAST_GOOD_FILE)
        self._report_end(export_errors)
        return Run(directory, model, scores)

    def _export_model(self, model: PoseModel) -> dict[str, str]:
        """Writes both exports. Returns the error message of each that failed, by file name."""
        images = self.task.select_verification_images(self.splits.held_out)
        exporters: dict[str, Callable[..., Path]] = {
            SAVED_MODEL_DIRECTORY: export_saved_model,
            TFLITE_FILE: export_tflite,
        }
        errors = {}
        for name, export in exporters.items():
            try:
                export(model, self.directory / name, check_images=images)
            except ExportError as error:  # a user's network may not convert; the run is still valid
                self.reporter.report(f"No {name}: {error}", logging.WARNING)
                errors[name] = str(error)
        return errors

    def _report_end(self, export_errors: dict[str, str]) -> None:
        model_files = KERAS_FILE, SAVED_MODEL_DIRECTORY, TFLITE_FILE
        written_files = [name for name in model_files if name not in export_errors]
        message = f"Wrote {self.directory}: {', '.join(written_files)}."
        if not export_errors:
            message += " Both exports match the Keras model."
        self.reporter.report(f"{message}\nOpen {self.directory / REPORT_FILE} to see the results.")
