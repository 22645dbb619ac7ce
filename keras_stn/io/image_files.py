"""Lists the images in files and directories, and records every input that it skips."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import ExifTags, Image

from keras_stn.io.images import UNDECODABLE_FORMATS, Frame, ImageSource, open_image
from keras_stn.io.paths import PathArg, SourcePath, list_files
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

MAX_PAGE_COUNT = 2000
"""Opening a page traverses those before it, which takes 25 ms at this limit."""
_COMMON_SUFFIXES = ".jpg", ".jpeg", ".png"
"""These are recognized without loading all of Pillow's plugins, which takes 50 ms."""
_SINGLE_IMAGE_SIGNATURES = b"\xff\xd8\xff", b"\x89PNG"
"""JPEG and PNG. A JPEG's further frames (MPO) are previews, depth maps or gain maps."""
_MULTI_PAGE_FORMATS = "TIFF", "HEIF", "DCX"
_ANIMATED_FORMATS = "GIF", "WEBP", "AVIF", "FLI"
_PREVIEW_OR_MASK_BITS = 0b101
"""The bits of a TIFF page's `NewSubfileType` that mark it as a version of another page."""


def is_image_file(file: SourcePath) -> bool:
    """Returns whether `file` has the suffix or the signature of a format that Pillow decodes."""
    if not file.is_file():
        return False
    suffix = Path(file.name).suffix.lower()
    if suffix in _COMMON_SUFFIXES or suffix in _get_image_suffixes():
        return True
    try:
        with file.open("rb") as stream, open_image(stream, str(file)) as image:
            # A camera's raw file (.dng, .nef) is a TIFF of which Pillow would read the thumbnail.
            is_raw = image.format == "TIFF" and suffix[1:2].isalpha()
            return _has_signature(image.format or "") and not is_raw
    except OSError, ValueError:
        return False


def list_frames(file: SourcePath, skipped: SkippedInputs) -> list[ImageSource]:
    """Lists the images in one file.

    Args:
        file: An image file. If it is unreadable it is still listed, so that decoding reports it.
        skipped: Records an animation, of which only the first frame is used.

    Returns:
        Each page of a multi-page file, and otherwise the file itself.

    Raises:
        ValueError: If the file has more than `MAX_PAGE_COUNT` pages.
    """
    frames: list[ImageSource] = []
    with contextlib.suppress(OSError, ValueError), file.open("rb") as stream:
        if stream.read(4).startswith(_SINGLE_IMAGE_SIGNATURES):
            return [file]
        with open_image(stream, str(file)) as image:
            if image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False):
                skipped.add(SkipReason.ANIMATION, file)
            if image.format in _MULTI_PAGE_FORMATS:
                frames.extend(itertools.islice(_iterate_pages(file, image), MAX_PAGE_COUNT + 1))
    if len(frames) > MAX_PAGE_COUNT:
        raise ValueError(f"{file} has over {MAX_PAGE_COUNT:,} pages: split it into smaller files")
    return frames or [file]


def list_images(root: SourcePath, skipped: SkippedInputs) -> Iterator[ImageSource]:
    """Yields the images under the directory `root`, and adds its other files to `skipped`."""
    for file in list_files(root, skipped=skipped):
        if is_image_file(file):
            yield from list_frames(file, skipped)
        else:
            skipped.add(SkipReason.NOT_IMAGE, file)


def find_images(paths: Iterable[PathArg], skipped: SkippedInputs) -> Iterator[ImageSource]:
    """Expands the input paths of a command.

    Args:
        paths: Image files, and directories to search recursively.
        skipped: Records the directories' other entries.

    Yields:
        Each image, in the order of `paths`.

    Raises:
        FileNotFoundError: If a path does not exist, or a directory contains no images.
    """
    for path in map(Path, paths):
        if path.is_file():
            yield from list_frames(path, skipped)
        elif not path.is_dir():
            raise FileNotFoundError(f"{path} does not exist")
        elif images := list(list_images(path, skipped)):
            yield from images
        else:
            raise FileNotFoundError("; ".join([f"{path} holds no images", *skipped.summarize()]))


def parse_frame_name(name: str) -> tuple[str, int | None]:
    """Splits `name` into the file name and the zero-based frame index, if it has one.

    Examples:
        >>> parse_frame_name("scan.tif#2"), parse_frame_name("#2.tif")
        (('scan.tif', 1), ('#2.tif', None))
    """
    match = re.fullmatch(r"(.+)#([1-9]\d{0,5})", name)
    return (match[1], int(match[2]) - 1) if match else (name, None)


def _iterate_pages(file: SourcePath, image: Image.Image) -> Iterator[ImageSource]:
    """A corrupt page ends the iteration, but is yielded first, so that decoding reports it."""
    default_index = image.tell()
    for index in itertools.count():
        page = file if index == default_index else Frame(file, index)
        try:
            image.seek(index)
        except EOFError:
            return
        except Exception:
            yield page
            raise
        subfile_type = getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0)
        if not subfile_type & _PREVIEW_OR_MASK_BITS:
            yield page


def _has_signature(image_format: str) -> bool:
    """Pillow tries a format that has no magic number on any file, and may accept non-images."""
    if image_format not in Image.OPEN:
        return True
    _, accepts_signature = Image.OPEN[image_format]
    return accepts_signature is not None


@functools.cache
def _get_image_suffixes() -> set[str]:
    suffix_formats = Image.registered_extensions()  # It loads the plugins that fill `Image.OPEN`.
    decodable_formats = {*Image.OPEN, "MPO"} - set(UNDECODABLE_FORMATS)
    return {suffix for suffix, name in suffix_formats.items() if name in decodable_formats}
