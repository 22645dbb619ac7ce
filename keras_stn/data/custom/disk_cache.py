"""Arrays in a temporary file, so that memory use does not grow with the size of a dataset."""

import copy
import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import overload

import numpy as np
import numpy.typing as npt


class ArrayFile:
    """Arrays of one shape and dtype that are appended, and then read by index from any thread.

    The file is not memory-mapped. The operating system's page cache makes reads fast, and does not
    count toward the memory of the process.
    """

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self._shape = tuple(shape)
        self._dtype = np.dtype(dtype)
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, array: np.ndarray) -> None:
        """Writes `array` after the previous ones.

        Raises:
            OSError: If the temporary directory is full.
        """
        content = array.astype(self._dtype).tobytes()
        try:
            while content:  # An unbuffered write may be partial.
                written_count = self._file.write(content)
                content = content[written_count:]
        except OSError as error:
            raise OSError(
                f"the resized images do not fit in {tempfile.gettempdir()} ({error.strerror}): set "
                "TMPDIR to a directory with more free space"
            ) from error

    def read(self, indices: np.ndarray) -> np.ndarray:
        """Returns the arrays at `indices`, stacked."""
        arrays = np.empty((len(indices), *self._shape), self._dtype)
        byte_count = self._dtype.itemsize * math.prod(self._shape)
        with self._lock:
            for index, array in zip(indices.tolist(), arrays, strict=True):
                self._file.seek(index * byte_count)
                self._file.readinto(array.data.cast("B"))
        return arrays


class LazyImageArray:
    """An array-like view of images on disk.

    An integer index reads one image, and `np.asarray` reads all. Any other index returns a view.

    Args:
        read_images: Returns the images at an array of storage indices.
        indices: The storage index of each image in this view.
        image_shape: `(height, width, channels)`.
    """

    def __init__(
        self,
        read_images: Callable[[np.ndarray], np.ndarray],
        indices: np.ndarray,
        image_shape: tuple[int, ...],
    ) -> None:
        self._read_images = read_images
        self._indices = indices
        self._image_shape = tuple(image_shape)
        self.dtype = read_images(indices[:0]).dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """`(image_count, height, width, channels)`."""
        return (len(self), *self._image_shape)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, key: int | np.integer) -> np.ndarray: ...

    @overload
    def __getitem__(self, key: np.ndarray | Sequence[int] | slice) -> LazyImageArray: ...

    def __getitem__(
        self, key: int | np.integer | np.ndarray | Sequence[int] | slice
    ) -> np.ndarray | LazyImageArray:
        if isinstance(key, int | np.integer):
            return self._read_images(self._indices[int(key), None])[0]
        view = copy.copy(self)
        view._indices = self._indices[key]
        return view

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self._read_images(self._indices).astype(dtype or self.dtype, copy=False)
