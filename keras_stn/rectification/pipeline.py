"""Converts image files to rectified pages and `corners.csv`, in parallel and without TensorFlow."""

import collections
import contextlib
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from keras_stn.annotations.corner_labels import read_corner_labels
from keras_stn.inference.artifacts import is_tflite_file, open_model_directory
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.io.atomic_write import validate_output_directory
from keras_stn.io.image_files import find_images
from keras_stn.io.images import ImageSource, get_source_file, split_source
from keras_stn.io.locks import lock_directory
from keras_stn.io.parallel import MAX_WORKER_COUNT, map_in_threads
from keras_stn.io.paths import PathArg, open_source_path
from keras_stn.io.signals import defer_signals
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason
from keras_stn.rectification.detection import MIN_CONFIDENCE, Runner
from keras_stn.rectification.output_directory import OutputDirectory, resolve_source
from keras_stn.rectification.page import PageLayout
from keras_stn.rectification.rendering import FILE_TYPES, PageRenderer, Rendering, RenderingFailure

logger = logging.getLogger(__name__)

_PREFETCH_COUNT = 4 * MAX_WORKER_COUNT
"""Pages that wait to be written are encoded, so they take much less memory than the workers."""


class AlignmentResult(NamedTuple):
    """The outcome for one input image. With neither a `page` nor an `error`, it has no document.

    Attributes:
        photo: The path of the input image.
        page: The path of the rectified page.
        corners: The document's `(x, y)` corners in pixels of the displayed image, of shape
            `(4, 2)`, if there is a page.
        confidence: The model's confidence, from 0 to 1. It is 1 for corners that a user gave.
        error: Why the image could not be processed.
        frame: The zero-based index of the image in a multi-page file, unless it is the first.
    """

    photo: Path
    page: Path | None = None
    corners: np.ndarray | None = None
    confidence: float | None = None
    error: str | None = None
    frame: int | None = None


class _LockedRunner:
    """Serializes calls. An interpreter is not thread-safe, and is too fast to be worth copying."""

    def __init__(self, model: Runner) -> None:
        self._model = model
        self._lock = threading.Lock()

    def run(self, signature: str, **inputs: np.ndarray) -> Mapping[str, np.ndarray]:
        with self._lock:
            return self._model.run(signature, **inputs)


def open_aligner(model: PathArg | Runner) -> Runner:
    """Opens the TFLite export of a document aligner.

    Args:
        model: A preset's name, a run directory or a `.tflite` file. A loaded model is returned
            as it is.

    Returns:
        A runner of the aligner's signatures.

    Raises:
        ValueError: If `model` is not a document aligner, or was exported for a fixed image size.
    """
    if isinstance(model, Runner):
        return model
    if isinstance(model, str | os.PathLike):
        path = model if is_tflite_file(model) else open_model_directory(model).tflite_path
        aligner = TFLiteModel(path)
        if "corners" in aligner.signatures:
            _, height, width, _ = aligner.get_input_shape("corners")
            if height is not None and width is not None:
                raise ValueError(
                    f"{model} takes images of one size, {width}×{height}, expected an export that "
                    "takes any size"
                )
            return aligner
    raise ValueError(f"the model is {model}, expected a document aligner, not a classifier")


def align_photos(
    model: PathArg | Runner,
    photos: PathArg | Iterable[PathArg],
    out: PathArg,
    *,
    size: str | None = None,
    margin: float = 0.0,
    corners: PathArg | None = None,
    upright: bool = False,
    overlay: bool = False,
    min_confidence: float = MIN_CONFIDENCE,
    file_type: str = "jpg",
    quality: int = 92,
) -> list[AlignmentResult]:
    """Detects the document in each image, and writes its rectified page and its corners.

    The corners go to `corners.csv` in `out`, which `train` reads as labels. If a user has
    corrected a row of an earlier run's table, that row is kept and its corners are used.

    Each input that gets no page, and each file that is kept or backed up, is logged as a warning
    under the logger `keras_stn`.

    Args:
        model: A document aligner: a preset's name, a run directory, a `.tflite` file, or a
            `DocumentAligner`.
        photos: The input images: one or more files or directories. Directories are searched
            recursively, and `out` mirrors their subdirectories.
        out: The output directory.
        size: The pages' size as `"WIDTHxHEIGHT"` in pixels, or a paper format, as in `rectify`.
            By default the aspect ratio is estimated from the perspective.
        margin: The surroundings to include on each side, as a fraction of the page.
        corners: A file or a directory of corner labels. The images that it lists are rectified
            with those corners instead of the model's.
        upright: Whether to rotate each page to the reading orientation of its text.
        overlay: Whether to also draw the corners on a downscaled copy of each image, in
            `out/overlays`.
        min_confidence: The threshold below which an image has no document. It then gets no page,
            and a row with empty corners.
        file_type: The pages' format: `"jpg"`, `"png"`, `"webp"` or `"tif"`.
        quality: The quality of JPEG and WebP pages, from 1 to 100.

    Returns:
        One named tuple for each image, in input order, with the fields `photo`, `page`, `corners`,
        `confidence`, `error` and `frame`. An unreadable image is skipped, and has an `error`.

    Raises:
        FileNotFoundError: If the model or an input does not exist, or a directory has no images.
        NotADirectoryError: If `out` is a file.
        ValueError: If an argument is invalid, or `corners` labels none of the images.
    """
    layout = PageLayout.from_arguments(size, margin)
    runner = _LockedRunner(open_aligner(model))
    _validate_options(min_confidence, file_type, quality)
    validate_output_directory(out, "the pages")
    roots = map(Path, [photos] if isinstance(photos, str | os.PathLike) else photos)
    skipped = SkippedInputs()
    images_by_root = {root: list(find_images([root], skipped)) for root in roots}
    corners_path = None if corners is None else Path(corners)
    given_corners = _read_given_corners(corners_path, images_by_root) if corners_path else {}
    with lock_directory(Path(out)):
        output = OutputDirectory(Path(out), corners_path, file_type)
        stems = _assign_page_stems(images_by_root, output, skipped)
        renderer = PageRenderer(
            runner=runner,
            layout=layout,
            output=output,
            given_corners=given_corners,
            upright=upright,
            overlay=overlay,
            min_confidence=min_confidence,
            file_type=file_type,
            quality=quality,
        )
        results = _write_pages(renderer, stems, skipped)
    skipped.log_summary()
    return results


def _validate_options(min_confidence: float, file_type: str, quality: int) -> None:
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence is {min_confidence!r}, expected a number from 0 to 1")
    if file_type not in FILE_TYPES:
        raise ValueError(f"file_type is {file_type!r}, expected one of {', '.join(FILE_TYPES)}")
    if quality not in range(1, 101):
        raise ValueError(f"quality is {quality!r}, expected an integer from 1 to 100")


def _read_given_corners(
    path: Path, images_by_root: Mapping[Path, list[ImageSource]]
) -> dict[ImageSource, np.ndarray]:
    images = [image for root_images in images_by_root.values() for image in root_images]
    labels = read_corner_labels(open_source_path(path), image_files=map(get_source_file, images))
    corners_by_path = {str(label.image_source): label.corners for label in labels}
    given_corners = {}
    for image in images:
        if (resolved_path := str(resolve_source(image))) in corners_by_path:
            given_corners[image] = corners_by_path[resolved_path]
    if not given_corners:
        raise ValueError(f"{path} has corners for none of the input images")
    return given_corners


def _assign_page_stems(
    images_by_root: Mapping[Path, list[ImageSource]],
    output: OutputDirectory,
    skipped: SkippedInputs,
) -> dict[ImageSource, str]:
    """Maps each distinct image to its page's path from the output directory, without a suffix."""
    stems: dict[ImageSource, str] = {}
    first_sources: dict[ImageSource, ImageSource] = {}
    for root, sources in images_by_root.items():
        for source, file, stem in _iterate_stems(root, sources):
            if file != root and output.is_output(file):
                skipped.add(SkipReason.EARLIER_OUTPUT, file)
                continue
            if first_sources.setdefault(resolve_source(source), source) == source:
                stems.setdefault(source, stem)
            else:
                skipped.add(SkipReason.REPEATED_FILE, source)
            output.reserve_path(file.resolve())
    if not stems:
        raise ValueError(
            f"there are no images to align, other than the pages in {output.directory}"
        )
    return stems


def _iterate_stems(
    root: Path, sources: list[ImageSource]
) -> Iterator[tuple[ImageSource, Path, str]]:
    """Yields each image, its file and its stem. Frames get a zero-padded number: `scan-p01`."""
    files = [Path(str(get_source_file(source))) for source in sources]
    frame_counts = collections.Counter(files)
    frame_numbers = collections.Counter[Path]()
    for source, file in zip(sources, files, strict=True):
        stem = file.stem if file == root else file.relative_to(root).with_suffix("").as_posix()
        if frame_counts[file] > 1:
            frame_numbers[file] += 1
            digit_count = len(str(frame_counts[file]))
            stem += f"-p{frame_numbers[file]:0{digit_count}}"
        yield source, file, stem


def _write_pages(
    renderer: PageRenderer, stems: Mapping[ImageSource, str], skipped: SkippedInputs
) -> list[AlignmentResult]:
    """Writes pages in order. A signal takes effect only once the table has a row for each page."""
    renderings = map_in_threads(
        renderer.render_image,
        stems,
        # Unlike Python's CPU count, OpenCV's respects a container's CPU quota.
        worker_count=min(MAX_WORKER_COUNT, cv2.getNumberOfCPUs()),
        chunk_size=1,
        prefetch_count=_PREFETCH_COUNT,
    )
    results: list[AlignmentResult] = []
    with contextlib.closing(renderings):
        while len(results) < len(stems):  # It repeats if a signal's handler returns.
            with defer_signals() as received_signals:
                try:
                    for source, rendering in renderings:
                        result = _write_outputs(renderer.output, source, stems[source], rendering)
                        results.append(result)
                        _report_missing_page(source, result, skipped)
                        if received_signals:
                            break
                finally:
                    renderer.output.save()
    return results


def _write_outputs(
    output: OutputDirectory, source: ImageSource, stem: str, rendering: Rendering | RenderingFailure
) -> AlignmentResult:
    file, frame_index = split_source(source)
    result = AlignmentResult(Path(str(file)), frame=frame_index)
    if isinstance(rendering, RenderingFailure):
        return result._replace(error=rendering.message)
    if rendering.overlay:
        output.write_image(f"overlays/{stem}", rendering.key, rendering.overlay)
    if rendering.page:
        page_path = output.write_image(stem, rendering.key, rendering.page)
        result = result._replace(page=page_path, corners=rendering.corners)
    elif not rendering.is_prediction:
        output.remove_page(stem, rendering.key)
    output.set_row(rendering.key, rendering.corners, rendering.confidence, rendering.is_prediction)
    return result._replace(confidence=rendering.confidence)


def _report_missing_page(
    source: ImageSource, result: AlignmentResult, skipped: SkippedInputs
) -> None:
    if result.error:
        skipped.add(SkipReason.UNREADABLE, source, result.error)
    elif not result.page:
        logger.warning("no document: %s (confidence %.2f)", source, result.confidence)
