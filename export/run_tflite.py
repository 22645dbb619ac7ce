"""Runs an exported `.tflite` file on image files, and prints one line of JSON for each.

python export/run_tflite.py model.tflite sign.jpg ...

It requires only LiteRT, NumPy and Pillow, and shows every step that a mobile port needs.
"""

import json
import math
import sys
import zipfile
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import ExifTags, Image, ImageFile

# This script is copied to devices without keras_stn, so it repeats the library's constants.
METADATA_FILE = "keras_stn.json"
"""The file that holds the class names and the preprocessing config, in the appended zip archive."""
SIGNATURES = "corners", "serving_16bit", "serving_default"
"""In order of preference. Every export has the last one."""
MAX_DETECTION_SIDE = 1100
"""Larger images are downscaled for a document aligner, since its stages would alias."""
BACKGROUND_MARGIN = 0.2
"""Paper is unevenly lit, so this fraction of the range from background to peak also maps to 0."""
PIXEL_ASPECT_LIMITS = 1.02, 4.5
"""Resolutions that differ by a smaller factor are rounding errors, and by a larger one invalid."""
BIT_DEPTHS = 8, 10, 12, 14, 16
"""The depths that cameras and scanners store in 16-bit files."""
OPAQUE_FRACTION = 0.8
"""Pixels with at least this fraction of the highest alpha are content, and not its soft edge."""
LIGHT_LEVEL = 192
"""Content with no luminance below this would be invisible on a white background."""
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""For each EXIF orientation. `ImageOps.exif_transpose` fails on an entry of an unusual type."""
MIN_FULL_DEPTH_HIGH_BYTE = 2 ** (BIT_DEPTHS[-2] - 8)
"""If every upper byte is below this, a 16-bit file holds fewer bits and needs its lower bytes."""

Framing = dict[str, Any]
"""The preprocessing config: the fields of `keras_stn.inference.preprocessing.Framing`."""


class ModelInput(NamedTuple):
    """A preprocessed image. `point * scale + shift` maps its `(x, y)` to the source image's."""

    pixels: np.ndarray
    scale: np.ndarray
    shift: np.ndarray


def open_image(path: str, framing: Framing) -> Image.Image:
    """Returns an oriented, opaque image. 16-bit gray keeps its values if the model has `levels`."""
    with Image.open(path) as file:
        validate_image_file(file, path)
        # Pillow reports the depth of a color image only in its decoder arguments, until it loads.
        is_16_bit_color = ";16" in str(file.tile[:1]) and not file.mode.startswith("I")
        file.load()
        transposition = TRANSPOSITIONS.get(file.getexif().get(ExifTags.Base.Orientation))
        image = file.copy() if transposition is None else file.transpose(transposition)

    if is_16_bit_color:
        max_high_byte = np.asarray(image.convert("RGB")).max()
        if framing["levels"] or max_high_byte < MIN_FULL_DEPTH_HIGH_BYTE:
            raise ValueError(f"Pillow would drop the lower 8 bits of the 16-bit colors of {path}")
    if image.mode.startswith("I"):
        values = np.asarray(image).clip(0, 65535)
        pixels = values.astype("float32") if framing["levels"] else convert_to_8_bits(values)
        return Image.fromarray(pixels)
    return remove_transparency(image).convert("L" if framing["shape"][2] == 1 else "RGB")


def validate_image_file(file: ImageFile.ImageFile, path: str) -> None:
    """Raises `ValueError` for the files that only the library reads."""
    alternative = "use keras-stn predict or align"
    if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
        raise ValueError(f"{path} has several pages, expected one: {alternative}")
    densities = [float(density) or 1 for density in file.info.get("dpi", (1, 1))]
    min_aspect, max_aspect = PIXEL_ASPECT_LIMITS
    if file.mode == "F" or min_aspect < max(densities) / min(densities) < max_aspect:
        raise ValueError(f"{path} has float or non-square pixels: {alternative}")


def convert_to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scales 16-bit `values` from the smallest bit depth that holds them."""
    # An 8-bit image that was widened to 16 bits has only multiples of 256 or of 257.
    is_widened = not (values % 256).any() or not (values % 257).any()
    bit_depth = 16 if is_widened else next(bits for bits in BIT_DEPTHS if values.max() < 2**bits)
    return (values >> (bit_depth - 8)).astype("uint8")


def remove_transparency(image: Image.Image) -> Image.Image:
    """Composites `image` on white, or on black if all its content is light."""
    image = image.convert("RGBA")
    alpha = np.asarray(image.getchannel("A"))
    content_luminance = np.asarray(image.convert("L"))[alpha >= OPAQUE_FRACTION * alpha.max()]
    is_light = alpha.any() and content_luminance.min() >= LIGHT_LEVEL
    background = Image.new("RGBA", image.size, "black" if is_light else "white")
    return Image.alpha_composite(background, image)


def preprocess_image(image: Image.Image, framing: Framing, is_classifier: bool) -> ModelInput:
    """Resizes, normalizes and pads `image`. All sizes here are `(width, height)` vectors."""
    height, width, channels = framing["shape"]
    image_size = np.array(image.size)
    if width is None and not is_classifier:
        block_size = math.ceil(image_size.max() / MAX_DETECTION_SIDE)
        input_size = np.maximum(image_size // block_size, 1)
    else:
        input_size = np.array([width or image.width, height or image.height])

    # An image of exactly the input size is assumed to include the margin.
    margin = 0 if (image_size == input_size).all() else framing["margin"]
    resized_size = input_size - 2 * margin
    if framing["keep_aspect"] or framing["black_ground"]:
        ratio = min(resized_size / image_size)
        resized_size = np.maximum(np.round(image_size * ratio), 1).astype(int)
    resized = image.resize(resized_size.tolist(), Image.Resampling.BICUBIC)
    pixels, background = normalize_intensity(resized, framing)

    left, top = (input_size - resized_size) // 2
    padded = np.full((*input_size[::-1], channels), int(background))
    padded[top : top + resized.height, left : left + resized.width] = pixels.round()
    scale = image_size / resized_size
    return ModelInput(padded, scale, -scale * (left, top))


def normalize_intensity(image: Image.Image, framing: Framing) -> tuple[np.ndarray, float]:
    """Returns float pixels in the model's range and polarity, and the value to pad them with."""
    pixels = np.atleast_3d(image).astype(float)
    if framing["levels"] and image.mode != "F":
        pixels = np.interp(pixels, (0, 255), framing["levels"])
    # The median is the background, and a darker foreground lowers the mean below it.
    if framing["light_on_dark"] and np.median(pixels) > pixels.mean():
        pixels = 255 - pixels
    background = float(np.median(pixels))
    if not framing["black_ground"]:
        return pixels, background
    peak = pixels.max()
    if background > 0:
        background += BACKGROUND_MARGIN * (peak - background)
    return (pixels - background).clip(0) * 255 / max(peak - background, 1), 0


def format_outputs(
    outputs: dict[str, np.ndarray], model_input: ModelInput, class_names: list[str]
) -> dict[str, Any]:
    """Returns the first row of `outputs` as JSON values, in the source image's pixels."""
    corners = outputs["corners"][0] * model_input.scale + model_input.shift
    record = {"corners": corners.tolist()}
    if "probabilities" in outputs:
        probabilities = outputs["probabilities"][0]
        record["label"] = class_names[probabilities.argmax()]
        record["probability"] = float(probabilities.max())
    for name in "angle", "mirrored", "confidence":
        if name in outputs:
            record[name] = outputs[name][0].item()
    return record


def main(model_path: str, *image_paths: str) -> None:
    with zipfile.ZipFile(model_path) as archive:
        metadata = json.loads(archive.read(METADATA_FILE))
    framing, class_names = metadata["framing"], metadata["class_names"]

    interpreter = Interpreter(model_path)
    signature = next(name for name in SIGNATURES if name in interpreter.get_signature_list())
    run_signature = interpreter.get_signature_runner(signature)
    input_details = run_signature.get_input_details()["images"]
    batch_size = max(input_details["shape_signature"][0], 1)  # -1 is a dynamic batch size

    for path in image_paths:
        model_input = preprocess_image(open_image(path, framing), framing, bool(class_names))
        batch = np.repeat([model_input.pixels], batch_size, axis=0).astype(input_details["dtype"])
        record = format_outputs(run_signature(images=batch), model_input, class_names)
        print(json.dumps({"image": path, **record}))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        sys.exit(f"error: {error}")
