"""`keras-stn align`."""

import argparse

import keras_stn
from keras_stn.cli.arguments import IMAGES_HELP, INFERENCE_MODEL_HELP, Subparsers, parse_fraction
from keras_stn.cli.quiet_start import hide_xnnpack_message, start_tensorflow_quietly


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "align",
        help="detect the document in each image, and write the rectified page",
        description="Detect the document in each image, and write its rectified page and a row of "
        "corners.csv. An unreadable image is skipped, and makes the exit status 1.",
    )
    parser.add_argument(
        "model",
        metavar="MODEL",
        help=f"a document aligner, such as document_aligner: {INFERENCE_MODEL_HELP}",
    )
    parser.add_argument("images", metavar="IMAGE", nargs="+", help=IMAGES_HELP)
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="the directory for the pages and corners.csv"
    )
    parser.add_argument(
        "--size",
        help="the page format (a3 to a6, letter, legal, id-1 to id-3), or WIDTHxHEIGHT in pixels "
        "(default: the aspect ratio estimated from the corners)",
    )
    parser.add_argument(
        "--margin",
        type=parse_fraction,
        default=0.0,
        help="the border to keep on each side, as a fraction of the page, such as 0.02 or 2%%; a "
        "negative value crops the page (default: %(default)s)",
    )
    parser.add_argument(
        "--corners",
        metavar="FILE",
        help="corner labels that replace the detected corners of the images that they list "
        "(default: detect every document)",
    )
    parser.add_argument(
        "--upright",
        action="store_true",
        help="rotate each page by a multiple of 90 degrees to make its text upright (default: off)",
    )
    parser.add_argument(
        "--overlay",
        action="store_true",
        help="also draw the corners on a small copy of each image, in DIR/overlays (default: off)",
    )
    parser.add_argument(
        "--min-confidence",
        type=parse_fraction,
        metavar="P",
        default=0.3,
        help="the confidence below which an image has no document (default: %(default)s)",
    )
    parser.add_argument(
        "--format",
        dest="file_type",
        metavar="TYPE",
        default="jpg",
        help="the file type of the pages: jpg, png, webp or tif (default: %(default)s)",
    )
    parser.add_argument(
        "--quality",
        type=int,
        default=92,
        help="the quality of JPEG and WebP pages, from 1 to 100 (default: %(default)s)",
    )
    parser.set_defaults(handler=run_align)


def run_align(options: argparse.Namespace) -> None:
    """Rectifies the images. TensorFlow is imported only for a model that has no TFLite file."""
    from keras_stn.inference.artifacts import needs_keras
    from keras_stn.rectification.pipeline import align_photos, open_aligner

    model = options.model
    if needs_keras(model):
        start_tensorflow_quietly()
        model = keras_stn.from_preset(model)
    with hide_xnnpack_message():
        aligner = open_aligner(model)
    results = align_photos(
        aligner,
        options.images,
        options.out,
        size=options.size,
        margin=options.margin,
        corners=options.corners,
        upright=options.upright,
        overlay=options.overlay,
        min_confidence=options.min_confidence,
        file_type=options.file_type,
        quality=options.quality,
    )
    page_count = sum(result.page is not None for result in results)
    print(f"Wrote the pages of {page_count} of {len(results)} images to {options.out}.")
    if error_count := sum(result.error is not None for result in results):
        raise ValueError(f"{error_count} of {len(results)} images were skipped; the rest are done")
