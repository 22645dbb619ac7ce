"""Runs an exported `.tflite` file, and stores its class names and preprocessing config in it."""

import functools
import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, SignatureRunner

from keras_stn.inference.migrations import validate_format
from keras_stn.io.paths import PathArg

METADATA_FILE = "keras_stn.json"
LABELS_FILE = "labels.txt"
SIGNATURE_16_BIT = "serving_16bit"
_MIN_ROWS_PER_THREAD = 2

type NamedArrays = dict[str, np.ndarray]


class TFLiteModel:
    """A TFLite export. Its signatures take any batch size, even if the file has a fixed one.

    Args:
        path: The `.tflite` file.
        thread_count: The number of threads. Since LiteRT runs the sampler's gather ops on one
            thread, a large batch is split into shards, each with its own interpreter.

    Attributes:
        metadata: What `attach_metadata` stored in the file. It is empty for any other file.
        signatures: LiteRT's runner for each signature, by name.

    Raises:
        FileNotFoundError: If `path` does not exist.
        ValueError: If it is not a TFLite model, or has a newer format.

    Examples:
        >>> from keras_stn.inference.artifacts import open_model_directory
        >>> model = TFLiteModel(open_model_directory("destnet_mnist").tflite_path)
        >>> model(np.zeros((2, 44, 44, 1), "uint8"))["probabilities"].shape
        (2, 10)
    """

    def __init__(self, path: PathArg, thread_count: int = 1) -> None:
        if not Path(path).is_file():
            raise FileNotFoundError(f"{path} does not exist")
        self._content = Path(path).read_bytes()
        self._thread_count = thread_count
        try:
            self.metadata = _read_attached_metadata(self._content)
            self.signatures = self._create_runners(thread_count)
        except (ValueError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is truncated or is not a TFLite model") from error
        validate_format(str(path), self.metadata.get("format", 1))
        self._input_shapes = {
            name: _read_image_shape(runner) for name, runner in self.signatures.items()
        }

    def __call__(self, images: np.ndarray) -> NamedArrays:
        """Runs `serving_default` on uint8 images, or `serving_16bit` on uint16 images."""
        if images.dtype == "uint16":
            return self.run(SIGNATURE_16_BIT, images=images.astype("float32"))
        return self.run("serving_default", images=images)

    def get_input_shape(self, signature: str) -> tuple[int | None, ...]:
        """Returns the shape of the signature's images, with `None` for each dynamic dimension."""
        if signature not in self.signatures:
            raise ValueError(
                f"signature is {signature!r}, expected one of {', '.join(self.signatures)}"
            )
        return self._input_shapes[signature]

    def run(self, signature: str, **inputs: np.ndarray) -> NamedArrays:
        """Runs any of the file's signatures, such as a document aligner's `live`.

        Args:
            signature: The signature's name.
            **inputs: Its batch-first inputs, by name.

        Returns:
            Its batch-first outputs, by name.

        Raises:
            ValueError: If the file has no such signature.
        """
        batch_size = self.get_input_shape(signature)[0]
        row_count, shard_count = _count_rows(inputs), self._thread_count
        if shard_count == 1 or row_count < shard_count * (batch_size or _MIN_ROWS_PER_THREAD):
            return map_fixed_batches(self.signatures[signature], batch_size, inputs)

        def run_shard(index: int, runners: dict[str, SignatureRunner]) -> NamedArrays:
            rows = slice(row_count * index // shard_count, row_count * (index + 1) // shard_count)
            return map_fixed_batches(runners[signature], batch_size, _select_rows(inputs, rows))

        with ThreadPoolExecutor(shard_count) as pool:
            shard_outputs = pool.map(run_shard, range(shard_count), self._shard_runners)
            return _concatenate_outputs(list(shard_outputs))

    @functools.cached_property
    def _shard_runners(self) -> list[dict[str, SignatureRunner]]:
        return [self._create_runners(thread_count=1) for _ in range(self._thread_count)]

    def _create_runners(self, thread_count: int) -> dict[str, SignatureRunner]:
        """Creates an interpreter, and returns its runner for each signature."""
        interpreter = Interpreter(model_content=self._content, num_threads=thread_count)
        interpreter.allocate_tensors()
        names = interpreter.get_signature_list()
        return {name: interpreter.get_signature_runner(name) for name in names}


def _read_image_shape(runner: SignatureRunner) -> tuple[int | None, ...]:
    """Returns the declared shape of the images, which are the input of the highest rank."""
    shapes = (details["shape_signature"] for details in runner.get_input_details().values())
    return tuple(None if length < 0 else int(length) for length in max(shapes, key=len, default=()))


def map_fixed_batches(
    function: Callable[..., NamedArrays], batch_size: int | None, inputs: Mapping[str, np.ndarray]
) -> NamedArrays:
    """Calls a function of a fixed batch size on any number of rows.

    Args:
        function: Takes the inputs as keyword arguments, and returns batch-first outputs.
        batch_size: The number of rows that it takes, or `None` for any number.
        inputs: The batch-first inputs. The last batch is padded by repeating the last row.

    Returns:
        The outputs for the rows of `inputs`.
    """
    row_count = _count_rows(inputs)
    if batch_size is None or batch_size == row_count:
        return function(**inputs)
    padded_count = row_count + -row_count % batch_size
    batch_indices = np.minimum(np.arange(padded_count), row_count - 1).reshape(-1, batch_size)
    outputs = [function(**_select_rows(inputs, indices)) for indices in batch_indices]
    return _select_rows(_concatenate_outputs(outputs), slice(row_count))


def attach_metadata(path: Path, metadata: Mapping[str, Any]) -> None:
    """Appends a zip archive to a model, as TFLite's metadata tools do. Interpreters ignore it.

    Args:
        path: The `.tflite` file.
        metadata: JSON content. Its `class_names` are also stored in `labels.txt`, one per line.
    """
    labels = "".join(" ".join(name.splitlines()) + "\n" for name in metadata["class_names"])
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in (METADATA_FILE, json.dumps(metadata)), (LABELS_FILE, labels):
            # A `ZipInfo` has a fixed timestamp, which makes the export reproducible.
            archive.writestr(zipfile.ZipInfo(name), text)


def is_export(path: Path) -> bool:
    """Returns whether the file `path` has the metadata that `attach_metadata` appends."""
    try:
        return bool(_read_attached_metadata(path.read_bytes()))
    except ValueError, zipfile.BadZipFile:
        return False


def _read_attached_metadata(content: bytes) -> dict[str, Any]:
    file = io.BytesIO(content)
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as archive:
        if METADATA_FILE not in archive.namelist():
            return {}
        return json.loads(archive.read(METADATA_FILE))


def _count_rows(arrays: Mapping[str, np.ndarray]) -> int:
    return len(next(iter(arrays.values())))


def _select_rows(arrays: Mapping[str, np.ndarray], rows: slice | np.ndarray) -> NamedArrays:
    return {name: values[rows] for name, values in arrays.items()}


def _concatenate_outputs(batches: Sequence[NamedArrays]) -> NamedArrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
