"""Reads document outlines from LabelMe and COCO files."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from keras_stn.annotations.corner_table import validate_corners
from keras_stn.annotations.image_index import ImageIndex
from keras_stn.annotations.outlines import orient_points, reduce_to_quadrilateral
from keras_stn.annotations.split_names import SPLIT_SYNONYMS
from keras_stn.io.image_metadata import swaps_axes
from keras_stn.io.images import ImageSource
from keras_stn.io.paths import SourcePath, get_parent

type JsonObject = dict[str, Any]


class Outline(NamedTuple):
    """A document's outline, as an annotation tool stored it.

    Attributes:
        image_name: The image's path.
        image_size: The `(width, height)` that the tool recorded. Either may be missing.
        points: The polygon's vertices in pixels, as pairs or as a flat list.
        split: The split that the annotation file's path denotes.
        is_label_studio: Whether Label Studio wrote it, which scales rotated images differently.
    """

    image_name: str
    image_size: tuple[int | None, int | None]
    points: npt.ArrayLike
    split: str
    is_label_studio: bool = False


def iterate_outlines(file: SourcePath) -> Iterator[tuple[str, Callable[[], Outline]]]:
    """Lists the annotations of a JSON file. An image without one is not labeled yet.

    Args:
        file: A LabelMe or COCO file. Any other JSON file has no annotations.

    Yields:
        Each annotation's location, for error messages, and a function that parses it. Parsing is
        deferred so that the caller can report the errors of all annotations together.

    Raises:
        ValueError: If the file is not JSON, or is a COCO file without a valid list of images.
    """
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is not JSON: {error}") from error
    if not isinstance(content, dict):
        return
    if content.get("shapes"):
        yield str(file), partial(_parse_labelme_file, file, content)
    elif isinstance(content.get("annotations"), list):
        yield from _iterate_coco_outlines(file, content)


def resolve_outline(
    outline: Outline, file: SourcePath, image_index: ImageIndex
) -> tuple[ImageSource, np.ndarray]:
    """Finds an outline's image, and converts the outline to four corners in it.

    Args:
        outline: The parsed annotation.
        file: The annotation file.
        image_index: Resolves the image's name.

    Returns:
        The image, and `(4, 2)` clockwise pixels in the image as it is displayed.

    Raises:
        ValueError: If the image is missing or has another size, or the outline is invalid.
    """
    image, header = image_index.find_original_image(file, outline.image_name)
    points = np.array(outline.points, float).reshape(-1, 2)
    width, height = outline.image_size
    if width and height and (width, height) != header.size:
        if not swaps_axes(header.orientation) or (height, width) != header.size:
            raise ValueError(
                f"it was labeled at {width}×{height}, but {image.name} is displayed at "
                f"{header.size[0]}×{header.size[1]}: it has been resized or rotated since"
            )
        points = orient_points(points, image, header, outline.is_label_studio)
    return image, validate_corners(reduce_to_quadrilateral(points, header.size), header.size)


def _parse_labelme_file(file: SourcePath, content: JsonObject) -> Outline:
    shapes = content["shapes"]
    points = [point for shape in shapes for point in shape["points"]]
    shape_types = {shape.get("shape_type") for shape in shapes}
    if shape_types == {"point"}:
        points = _sort_by_angle(points).tolist()
    elif len(shapes) > 1:
        raise ValueError(f"it has {len(shapes)} shapes, expected one outline or four points")
    elif shape_types == {"rectangle"} and len(points) == 2:
        (left, top), (right, bottom) = points
        points = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return Outline(
        image_name=content["imagePath"],
        image_size=(content.get("imageWidth"), content.get("imageHeight")),
        points=points,
        split=_infer_split([get_parent(file).name]),
    )


def _iterate_coco_outlines(
    file: SourcePath, content: JsonObject
) -> Iterator[tuple[str, Callable[[], Outline]]]:
    try:
        images_by_id = {image["id"]: image for image in content["images"]}
    except (KeyError, TypeError) as error:
        raise ValueError(f"{file} has no list of images with an id each") from error
    stem_words = file.name.rpartition(".")[0].replace("-", "_").split("_")
    split = _infer_split([*stem_words, get_parent(file).name])
    is_label_studio = "label studio" in str(content.get("info")).lower()

    def parse_annotation(annotation: JsonObject) -> Outline:
        image = images_by_id[annotation["image_id"]]
        points = _read_coco_points(annotation)
        image_size = image.get("width"), image.get("height")
        return Outline(image["file_name"], image_size, points, split, is_label_studio)

    for index, annotation in enumerate(content["annotations"]):
        annotation_id = annotation.get("id", index) if isinstance(annotation, dict) else index
        yield f"{file} annotation {annotation_id}", partial(parse_annotation, annotation)


def _read_coco_points(annotation: JsonObject) -> npt.ArrayLike:
    if any(annotation.get("keypoints") or ()):
        keypoints = np.array(annotation["keypoints"], float).reshape(-1, 3)
        is_labeled = keypoints[:, 2] > 0
        return _sort_by_angle(keypoints[is_labeled, :2])
    polygons = annotation.get("segmentation")
    if isinstance(polygons, list) and len(polygons) == 1:
        return polygons[0]
    raise ValueError("it has neither one polygon nor keypoints")


def _infer_split(names: list[str]) -> str:
    """Returns the split of the first name that denotes one, such as `val2017`, or `"train"`."""
    for name in names:
        word = name.lower().rstrip("0123456789")
        if word and word in SPLIT_SYNONYMS:
            return SPLIT_SYNONYMS[word]
    return "train"


def _sort_by_angle(unordered_points: npt.ArrayLike) -> np.ndarray:
    """Orders points clockwise around their centroid."""
    points = np.array(unordered_points, float).reshape(-1, 2)
    offsets = points - points.sum(axis=0) / max(1, len(points))
    return points[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
