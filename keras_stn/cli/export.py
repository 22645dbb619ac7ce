"""`keras-stn export`."""

import argparse
from pathlib import Path

import keras_stn
from keras_stn.cli.arguments import MODEL_HELP, Subparsers, parse_image_size
from keras_stn.cli.quiet_start import start_tensorflow_quietly


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "export",
        help="export a model as a SavedModel or a TFLite file",
        description="Export a model as a SavedModel or a TFLite file. The export is written only "
        "if its outputs match those of the Keras model.",
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "out", metavar="OUT", help="a directory of SavedModel versions, or a .tflite file"
    )
    parser.add_argument(
        "--format",
        choices=("saved_model", "tflite"),
        help="the export format (default: tflite if OUT ends in .tflite, otherwise saved_model)",
    )
    parser.add_argument(
        "--aligner-only",
        action="store_true",
        help="omit the class probabilities, and the classifier of a cascade (default: off)",
    )
    parser.add_argument(
        "--precision",
        choices=("float32", "float16", "int8"),
        help="TFLite only: the precision of convolutions and dense layers (default: float32)",
    )
    parser.add_argument(
        "--data",
        metavar="PATH",
        help="TFLite only: the calibration images that --precision int8 requires; they need no "
        "labels (default: none)",
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        metavar="N",
        help="TFLite only: a fixed batch size (default: dynamic)",
    )
    parser.add_argument(
        "--input-size",
        type=parse_image_size,
        metavar="WIDTHxHEIGHT",
        help="TFLite only: a fixed image size for a document aligner (default: dynamic)",
    )
    parser.add_argument(
        "--no-aligned-bytes",
        action="store_true",
        help="SavedModel only: omit the encoded image from the outputs of the serving_bytes "
        "signature (default: off)",
    )
    parser.set_defaults(handler=run_export)


def run_export(options: argparse.Namespace) -> None:
    """Validates the options before the slow import of TensorFlow, and exports the model."""
    from keras_stn.inference.artifacts import is_tflite_file

    is_tflite = options.format == "tflite" if options.format else is_tflite_file(options.out)
    if not is_tflite:
        _validate_saved_model_options(options)
    if (options.precision == "int8") != (options.data is not None):
        raise ValueError(
            f"--precision is {options.precision or 'float32'} and --data is {options.data}, "
            "expected --data (the calibration images) with --precision int8, and only with it"
        )
    start_tensorflow_quietly()
    path = _export_tflite(options) if is_tflite else _export_saved_model(options)
    agreement = "matches" if options.precision in (None, "float32") else "is close to"
    print(f"Wrote {path}. It {agreement} the Keras model.")


def _validate_saved_model_options(options: argparse.Namespace) -> None:
    from keras_stn.io.atomic_write import validate_output_directory

    validate_output_directory(options.out, "SavedModel versions, or a .tflite file")
    tflite_options = {
        "--precision": options.precision,
        "--batch-size": options.batch_size,
        "--input-size": options.input_size,
    }
    for name, value in tflite_options.items():
        if value is not None:
            raise ValueError(f"{name} is for TFLite files, but {options.out} is a SavedModel")


def _export_saved_model(options: argparse.Namespace) -> Path:
    return keras_stn.export_saved_model(
        keras_stn.from_preset(options.model),
        options.out,
        aligner_only=options.aligner_only,
        aligned_bytes=not options.no_aligned_bytes,
    )


def _export_tflite(options: argparse.Namespace) -> Path:
    from keras_stn.cli.calibration_images import load_calibration_images

    model = keras_stn.from_preset(options.model)
    calibration_images = None
    if options.data is not None:
        calibration_images = load_calibration_images(model, options.data, options.input_size)
    return keras_stn.export_tflite(
        model,
        options.out,
        aligner_only=options.aligner_only,
        precision=options.precision or "float32",
        calibration_images=calibration_images,
        batch_size=options.batch_size,
        input_size=options.input_size,
    )
