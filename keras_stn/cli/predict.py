"""`keras-stn predict`."""

import argparse

from keras_stn.cli.arguments import IMAGES_HELP, INFERENCE_MODEL_HELP, Subparsers


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "predict",
        help="classify images, and write the predictions as CSV",
        description="Classify images, and write a CSV table with the columns image, label and "
        "probability. A deformable classifier adds mirrored, and angle if its transforms rotate. "
        "An unreadable image is skipped, and makes the exit status 1.",
    )
    parser.add_argument("model", metavar="MODEL", help=f"a classifier: {INFERENCE_MODEL_HELP}")
    parser.add_argument("images", metavar="IMAGE", nargs="+", help=IMAGES_HELP)
    parser.add_argument(
        "--out", metavar="FILE.csv", help="the file to write (default: standard output)"
    )
    parser.set_defaults(handler=run_predict)


def run_predict(options: argparse.Namespace) -> None:
    """Writes the predictions. TensorFlow is imported only for a model that has no TFLite file."""
    from keras_stn.cli.prediction import write_predictions

    write_predictions(options.model, options.images, options.out)
