"""`keras-stn presets`."""

import argparse

from keras_stn.cli.arguments import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "presets",
        help="list the built-in pretrained models",
        description="List the built-in pretrained models, with the size and the recorded test "
        "error of each.",
    )
    parser.set_defaults(handler=run_presets)


def run_presets(options: argparse.Namespace) -> None:
    """Prints one line per preset. It reads their metadata, and opens no model."""
    from keras_stn.inference.artifacts import list_preset_names, open_model_directory

    for name in list_preset_names():
        preset = open_model_directory(name)
        megabytes = sum(file.stat().st_size for file in preset.directory.iterdir()) / 1e6
        score = preset.metadata["results"]["scores"][0]
        metric = "error" if preset.class_names else "corner error"
        print(f"{name:<22}{megabytes:.2f} MB  {score['error']:.2%} {metric} ({score['condition']})")
    print(f"Each has a model card, README.md, in its directory under {preset.directory.parent}")
