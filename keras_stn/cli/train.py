"""`keras-stn train`."""

import argparse

from keras_stn.cli.arguments import DATA_HELP, MODEL_HELP, Subparsers, parse_setting
from keras_stn.cli.quiet_start import start_tensorflow_quietly


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "train",
        help="train a recipe, or resume an unfinished run",
        description="Train a recipe, evaluate the model, and write it to a run directory with its "
        "exports and a report. An unfinished run in that directory is resumed.",
    )
    parser.add_argument(
        "recipe",
        metavar="RECIPE",
        help="destnet, deformable or document_aligner for a custom dataset, or any other name in "
        "keras_stn.RECIPES, such as gtsrb",
    )
    parser.add_argument("--data", metavar="PATH", help=DATA_HELP)
    parser.add_argument(
        "--out",
        metavar="RUN",
        help="the run directory (default: the first of runs/RECIPE, runs/RECIPE-2, ... that is "
        "empty or resumable)",
    )
    parser.add_argument(
        "--set",
        dest="settings",
        metavar="NAME=VALUE",
        type=parse_setting,
        action="append",
        default=[],
        help="override a recipe setting, such as steps=500 or network.stages=4; VALUE is JSON or a "
        "string, and the option can be repeated (default: no overrides)",
    )
    parser.add_argument(
        "--start",
        metavar="MODEL",
        help=f"the model to fine-tune: {MODEL_HELP} (default: the recipe's start setting)",
    )
    parser.add_argument(
        "--distribute",
        choices=("mirrored", "multi_worker"),
        help="split each batch across this machine's GPUs (mirrored) or across the workers in "
        "TF_CONFIG (multi_worker) (default: one device)",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace the run in --out and train from the first step (default: off)",
    )
    parser.set_defaults(handler=run_train)


def run_train(options: argparse.Namespace) -> None:
    """Trains the recipe with the overrides of `--set` and `--start`."""
    start_tensorflow_quietly()
    from keras_stn.training import train
    from keras_stn.training.registry import get_recipe

    settings = dict(options.settings)
    if options.start is not None:
        settings["start"] = options.start
    recipe = get_recipe(options.recipe).override(settings)
    train(recipe, options.data, options.out, options.overwrite, strategy=options.distribute)
