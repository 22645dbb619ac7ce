"""Plots the README's figure: the inputs and the aligned outputs of three presets.

python docs/scripts/readme_picture.py DATA_DIRECTORY OUTPUT.jpg

DATA_DIRECTORY contains gtsrb.zip, mnist.npz and documents.zip.
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from keras_stn import from_preset, load_dataset, perturb, rectify

COLUMN_COUNT = 5


def load_perturbed_signs(data_directory):
    signs = load_dataset("gtsrb", data_directory / "gtsrb.zip", "test").sample(200)
    indices_by_contrast = np.argsort(-signs.images.std(axis=(1, 2, 3)))  # many signs are too dark
    signs = signs.take(indices_by_contrast[20 : 20 + COLUMN_COUNT])
    images, _ = next(iter(perturb(signs.batches(COLUMN_COUNT), 0.1, 36, fill="nearest")))
    return np.asarray(images, "uint8")


def load_document_image(data_directory):
    with zipfile.ZipFile(data_directory / "documents.zip") as archive:
        files = (name for name in archive.namelist() if not name.endswith("/"))
        name = min(name for name in files if "pages/images/" in name)
        return np.asarray(Image.open(archive.open(name)))


def plot_alignment(axes_rows, images, preset_name):
    """Plots `images` in the first row of axes, and their aligned views in the second."""
    rows = {"before": images, "after": from_preset(preset_name).align(images)["aligned"]}
    for axes_row, (label, row_images) in zip(axes_rows, rows.items(), strict=True):
        axes_row[0].set_ylabel(label)
        for axes, image in zip(axes_row, row_images, strict=True):
            axes.imshow(np.asarray(image, "uint8"), cmap="gray")


def plot_rectification(image_axes, page_axes, image):
    corners = from_preset("document_aligner").align(image[None])["corners"][0]
    image_axes.imshow(image)
    image_axes.fill(*corners.T, fill=False, edgecolor="lime")
    page_axes.imshow(rectify(image, corners))


def main(data_directory, output_path):
    digits = load_dataset("mnist_rot", data_directory / "mnist.npz", "test").images[:COLUMN_COUNT]
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    classifier_panel, document_panel = figure.subfigures(1, 2, width_ratios=(2, 5))
    grid = classifier_panel.subplots(4, COLUMN_COUNT)
    plot_alignment(grid[:2], load_perturbed_signs(data_directory), "destnet_gtsrb")
    plot_alignment(grid[2:], digits, "deformable_mnist_rot")
    image_axes, page_axes = document_panel.subplots(1, 2, width_ratios=(5, 2))
    plot_rectification(image_axes, page_axes, load_document_image(data_directory))
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    figure.savefig(output_path, dpi=100, pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
