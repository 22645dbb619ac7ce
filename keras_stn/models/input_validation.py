"""Validation of a model's images: their shape, and their pixel range in each form of data."""

import contextlib
import itertools
import types
from collections.abc import Iterator
from typing import Any

import keras

from keras_stn.backend.training import is_concrete_array, validate_dataset
from keras_stn.inference.pixel_range import validate_pixel_range
from keras_stn.validation import Shape, validate_shape


def validate_model_input_shape(input_shape: Shape) -> None:
    """Raises `ValueError` unless `input_shape` is `(height, width, channels)`."""
    validate_shape("an image of input_shape", input_shape, ("height", "width", "channels"))


def create_image_input(input_shape: Shape) -> keras.KerasTensor:
    """Returns the `images` input of a functional model, for `(height, width, channels)`."""
    validate_model_input_shape(input_shape)
    return keras.Input(tuple(input_shape), name="images")


def validate_images(data: Any) -> None:
    """Validates the pixel range of the images in `data`, unless they are symbolic.

    Args:
        data: Images, a dict or list of a model's inputs, or a tuple of those and the targets.

    Raises:
        ValueError: If the images were scaled to 0..1 or standardized.
    """
    images = _find_images(data)
    if is_concrete_array(images):
        validate_pixel_range("images", images)


@contextlib.contextmanager
def validate_data(data: Any) -> Iterator[Any]:
    """Validates the data of `fit`, `evaluate` or `predict` for the duration of a `with` block.

    Args:
        data: Arrays, which are validated in full, or a `tf.data.Dataset`, a `PyDataset` or a
            generator, of which the first batch is validated.

    Yields:
        The data to read in place of `data`, with the same batches.

    Raises:
        ValueError: If `data` is empty, or its images were scaled to 0..1 or standardized.
    """
    if _is_tensorflow_dataset(data):
        _validate_not_empty(data.cardinality() == 0)
        with validate_dataset(data, _find_images) as dataset:
            yield dataset
    elif isinstance(data, keras.utils.PyDataset):
        _validate_not_empty(data.num_batches == 0)
        validate_images(data[0])
        yield data
    elif isinstance(data, types.GeneratorType):
        first_batches = list(itertools.islice(data, 1))
        _validate_not_empty(not first_batches)
        validate_images(first_batches)
        # Keras accepts a generator, but no other kind of iterator.
        yield (batch for batch in itertools.chain(first_batches, data))
    else:
        shape = tuple(getattr(_find_images(data), "shape", ()))
        _validate_not_empty(shape[:1] == (0,))
        validate_images(data)
        yield data


def _is_tensorflow_dataset(data: object) -> bool:
    """Tests by attribute, because Keras reads `tf.data` on every backend."""
    return hasattr(data, "element_spec") and hasattr(data, "enumerate")


def _validate_not_empty(is_empty: bool) -> None:
    if is_empty:
        raise ValueError("the data has 0 images, expected at least one")


def _find_images(data: Any) -> Any:
    """Returns the first element of nested sequences, or its `images` entry if it is a dict."""
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data.get("images") if isinstance(data, dict) else data
