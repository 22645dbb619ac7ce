"""Writes class and corner annotations, as users and annotation tools do."""

import json

import numpy as np
from PIL import Image

CORNER_HEADER = "image,tl_x,tl_y,tr_x,tr_y,br_x,br_y,bl_x,bl_y"
IMAGE_SIZE = 1200, 90
CORNERS = np.array([[10.5, 12], [1080.25, 20], [1100, 70], [8, 60]])
CORNER_CELLS = ",".join(map(str, CORNERS.ravel()))
CLASS_LABELS = ["even", "odd"] * 4


def write_blank_image(path):
    """Writes an image that contains `CORNERS`, and any missing parent directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", IMAGE_SIZE).save(path)


def make_labelme_json(*shapes, **fields):
    """Returns a LabelMe file for `images/a.jpg`. Each shape is its type and its points."""
    shapes = [
        {"shape_type": shape_type, "points": np.array(points).tolist()}
        for shape_type, points in shapes
    ]
    return json.dumps({"imagePath": "images\\a.jpg", "shapes": shapes, **fields})


def make_coco_json(image_size=IMAGE_SIZE, info=None, **annotation):
    """Returns a COCO file with one annotation, of id 3, for `a.jpg`."""
    image = {"id": 7, "file_name": "a.jpg", "width": image_size[0], "height": image_size[1]}
    annotations = [{"id": 3, "image_id": 7, **annotation}]
    return json.dumps({"info": info, "images": [image], "annotations": annotations})


def write_class_dataset(root, template, parts=("", ""), tables=()):
    """Writes one image for each of `CLASS_LABELS`, and returns `root`.

    Args:
        root: The dataset's directory.
        template: Each image's directory, with the fields `part` and `label`.
        parts: The value of `part` for images 0 to 3, and for images 4 to 7.
        tables: For each table, its path, its header and the indices of its images.
    """
    paths = []
    for index, label in enumerate(CLASS_LABELS):
        path = root / template.format(part=parts[index // 4], label=label) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 30 * index).save(path)
        paths.append(path)
    for name, header, indices in tables:
        table = root / name
        rows = [
            f"{paths[index].relative_to(table.parent).as_posix()},{CLASS_LABELS[index]}"
            for index in indices
        ]
        table.write_text("\n".join([header, *rows]))
    return root
