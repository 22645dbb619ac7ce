"""The `keras-stn` command, with one module for each subcommand.

Every subcommand's module is imported to build the parser. So each imports NumPy, LiteRT and
TensorFlow inside its handler, which keeps `--help` fast and `predict` and `align` free of
TensorFlow.
"""

from keras_stn.cli.main import build_parser, main
from keras_stn.cli.quiet_start import start_tensorflow_quietly
from keras_stn.cli.reporting import reporting_errors

__all__ = ["build_parser", "main", "reporting_errors", "start_tensorflow_quietly"]
