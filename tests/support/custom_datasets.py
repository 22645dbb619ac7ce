"""A small classification dataset, and the files in which a user might provide it."""

import io

import numpy as np
from PIL import Image

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(12, 24, 32)
LABELS = np.repeat([0, 1, 2], 4)
CLASS_NAMES = ["class 2", "Class 10", "знак"]
"""They are in natural sort order, which differs from lexicographic order."""
RELATIVE_PATHS = [f"{CLASS_NAMES[label]}/{index:02d}.PNG" for index, label in enumerate(LABELS)]


def write_class_directories(directory):
    for image, relative_path in zip(IMAGES, RELATIVE_PATHS, strict=True):
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / relative_path)
    return directory


def write_label_table(directory, header="image,label", row_format="{path},{label}"):
    """Writes `labels.csv`. In `row_format`, consecutive pairs of images have the same `pair`."""
    rows = [
        row_format.format(path=path, label=CLASS_NAMES[label], pair=index // 2)
        for index, (path, label) in enumerate(zip(RELATIVE_PATHS, LABELS, strict=True))
    ]
    (directory / "labels.csv").write_text("\n".join([header, *rows]), "utf-8")
    return directory / "labels.csv"


def write_npz(path, **arrays):
    np.savez(path, **arrays)
    return path


def recompress_image(image):
    """Returns a near duplicate: `image` after upscaling, JPEG compression and downscaling."""
    file = io.BytesIO()
    Image.fromarray(image).resize((60, 60)).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file).resize(image.shape[1::-1]))


def get_array_indices(data):
    """Returns the index that each of the loaded images had in its source array."""
    return np.array([int(name.split()[-1]) for name in data.names])
