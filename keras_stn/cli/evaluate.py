"""`keras-stn evaluate`."""

import argparse
from pathlib import Path

from keras_stn.cli.arguments import DATA_HELP, MODEL_HELP, Subparsers
from keras_stn.cli.quiet_start import start_tensorflow_quietly


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "evaluate",
        help="measure a model's error on labeled images",
        description="Print a classifier's error rate and the recall of each class, or a document "
        "aligner's corner error.",
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--data", metavar="PATH", help=DATA_HELP)
    parser.add_argument(
        "--sigma",
        type=float,
        help="cascades only: the standard deviation of the random perspective perturbation, as a "
        "fraction of the window size (default: the value that the model was trained with)",
    )
    parser.add_argument(
        "--protocol",
        choices=("baked", "source"),
        help="cascades only: give the model the pre-warped image (baked), or the original image "
        "and an initial warp (source) (default: the protocol that the model was trained with)",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="the directory for a classifier's report and confusion matrix, or for a document "
        "aligner's figures (default: write no files)",
    )
    parser.set_defaults(handler=run_evaluate)


def run_evaluate(options: argparse.Namespace) -> None:
    """Prints the scores of a model of any family, and writes its outputs to `--out`."""
    if options.out is not None:
        _validate_report_directory(Path(options.out))
    start_tensorflow_quietly()
    from keras_stn.training.scoring import evaluate_stored_model

    evaluation = evaluate_stored_model(
        options.model, options.data, sigma=options.sigma, protocol=options.protocol
    )
    print(evaluation.summary)
    if options.out is None:
        print(f"--out DIR {evaluation.output_description}.")
    elif message := evaluation.write_outputs(Path(options.out)):
        print(message)


def _validate_report_directory(directory: Path) -> None:
    from keras_stn.inference.artifacts import RUN_FILE
    from keras_stn.io.atomic_write import validate_output_directory

    if (directory / RUN_FILE).exists():
        raise FileExistsError(
            f"--out is {directory}, which is a run directory that already has a report: choose "
            "another directory"
        )
    validate_output_directory(directory, "the report")
