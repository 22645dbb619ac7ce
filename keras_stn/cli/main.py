"""The entry point of `keras-stn`, and its argument parser."""

import argparse
from collections.abc import Sequence

from keras_stn import __version__
from keras_stn.cli import align, evaluate, export, predict, presets, reproduce, train
from keras_stn.cli.reporting import reporting_errors

_COMMAND_MODULES = train, evaluate, predict, align, export, reproduce, presets


def build_parser() -> argparse.ArgumentParser:
    """Builds the parser of `keras-stn` and of all its subcommands.

    Returns:
        A parser whose namespace has the subcommand's name in `command`, and in `handler` the
        function that runs it, which takes that namespace.
    """
    parser = argparse.ArgumentParser(
        prog="keras-stn",
        description="Train, evaluate, run and export models that align an object and classify it.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for module in _COMMAND_MODULES:
        module.add_parser(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one `keras-stn` command.

    Args:
        arguments: The command line without the program name. Defaults to `sys.argv[1:]`.

    Raises:
        SystemExit: With status 2 for a usage error, or as described in `reporting_errors`.
    """
    options = build_parser().parse_args(arguments)
    with reporting_errors():
        options.handler(options)
