"""Resolves the image path in an annotation, which may have moved or come from another machine."""

from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath

from keras_stn.io.image_files import parse_frame_name
from keras_stn.io.image_metadata import ImageHeader
from keras_stn.io.images import Frame, ImageSource, read_header
from keras_stn.io.paths import SourcePath, find_child, get_parent, resolve_path


class ImageIndex:
    """Finds the image that an annotation names.

    A name is first resolved relative to the annotation file, and then to the `images` directories
    of common annotation tools. Failing that, it denotes the one indexed file whose path has the
    longest suffix in common with it, ignoring case.

    Args:
        files: The image files to index.
    """

    def __init__(self, files: Iterable[SourcePath]) -> None:
        self._files_by_name: dict[str, list[SourcePath]] = {}
        for file in files:
            self._files_by_name.setdefault(file.name.casefold(), []).append(file)

    def locate_image(self, annotation_file: SourcePath, name: str) -> ImageSource:
        """Resolves an image's name without opening any file.

        Args:
            annotation_file: The file that contains the name.
            name: A path with either kind of slash, and an optional page number: `scan.tif#2`.

        Returns:
            The file, or the frame of a multi-page file.

        Raises:
            ValueError: If no file matches, or several match equally well.
        """
        return self._locate_frame(annotation_file, name) or self._locate_file(annotation_file, name)

    def find_original_image(
        self, annotation_file: SourcePath, name: str
    ) -> tuple[ImageSource, ImageHeader]:
        """Like `locate_image`, but also reads the header, and avoids pages that `align` wrote.

        A rectified page has the name of its original. It is accepted only at the exact path, and
        only if no original of that name is indexed.
        """
        if frame := self._locate_frame(annotation_file, name):
            return frame, read_header(frame)
        for rank, candidates in enumerate(self._rank_candidates(annotation_file, name)):
            headers = [read_header(file) for file in candidates]
            images = list(zip(candidates, headers, strict=True))
            if originals := [(file, header) for file, header in images if not header.source_digest]:
                _validate_unambiguous(name, [file for file, _ in originals])
                return originals[0]
            if images and rank == 0 and not self._has_original(name):
                return images[0]
        raise _make_not_found_error(annotation_file, name)

    def _locate_frame(self, annotation_file: SourcePath, name: str) -> Frame | None:
        """Returns `None` if `name` has no page number, or a file has that literal name."""
        file_name, frame_index = parse_frame_name(name)
        if frame_index is None or self._find_by_filename(name):
            return None
        return Frame(self._locate_file(annotation_file, file_name), frame_index)

    def _locate_file(self, annotation_file: SourcePath, name: str) -> SourcePath:
        for candidates in self._rank_candidates(annotation_file, name):
            if candidates:
                _validate_unambiguous(name, candidates)
                return candidates[0]
        raise _make_not_found_error(annotation_file, name)

    def _find_by_filename(self, name: str) -> list[SourcePath]:
        # `PureWindowsPath` splits at both kinds of slash, on any operating system.
        return self._files_by_name.get(PureWindowsPath(name).name.casefold(), [])

    def _has_original(self, name: str) -> bool:
        return any(not read_header(file).source_digest for file in self._find_by_filename(name))

    def _rank_candidates(
        self, annotation_file: SourcePath, name: str
    ) -> Iterator[list[SourcePath]]:
        """Yields lists of equally good matches, from the best to the worst. A list may be empty."""
        directory, path = get_parent(annotation_file), PureWindowsPath(name)
        if name:
            for prefix in _list_search_prefixes(annotation_file):
                yield _list_existing_files([find_child(directory, prefix + path.as_posix())])
        for part_count in range(len(path.parts), 0, -1):
            suffix = "/".join(("", *path.parts[-part_count:])).casefold()
            yield _list_existing_files(
                file
                for file in self._find_by_filename(name)
                if PureWindowsPath(f"/{file}").as_posix().casefold().endswith(suffix)
            )


def _list_search_prefixes(annotation_file: SourcePath) -> list[str]:
    """Lists the directories to search, relative to the annotation file.

    For `annotations/instances_SUBSET.json`, CVAT writes `images/SUBSET/`, and COCO has `SUBSET/`.
    """
    words = annotation_file.name.rpartition(".")[0].split("_")
    subsets = ["_".join(words[index:]) for index in range(1, len(words))] or words
    subset_prefixes = [f"{root}images/{subset}/" for root in ("../", "") for subset in subsets]
    return ["", *subset_prefixes, "images/", "../images/", f"../{subsets[-1]}/"]


def _list_existing_files(paths: Iterable[SourcePath]) -> list[SourcePath]:
    """Resolves `paths`, and drops missing files and duplicates."""
    files = {str(file): file for file in map(resolve_path, paths) if file.is_file()}
    return list(files.values())


def _validate_unambiguous(name: str, candidates: list[SourcePath]) -> None:
    if len(candidates) > 1:
        raise ValueError(f'the image "{name}" may be {candidates[0]} or {candidates[1]}')


def _make_not_found_error(annotation_file: SourcePath, name: str) -> ValueError:
    return ValueError(f'the image "{name}" was not found from {get_parent(annotation_file)}')
