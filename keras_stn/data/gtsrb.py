"""The tensorflow-datasets builder of the German Traffic Sign Recognition Benchmark."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from keras_stn.data.datasets.gtsrb_files import CLASS_COUNT, SignRecord, list_signs
from keras_stn.io.paths import PathArg

type _Examples = Iterator[tuple[str, dict[str, object]]]

URL = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
ARCHIVES = {
    "GTSRB_Final_Training_Images.zip": "f33fd80ac59bff73c82d25ab499e03a3",
    "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
    "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
}
"""The MD5 checksum of each official archive."""
_DIGEST_LENGTH = 12


class _OfflineDatasetInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. The base class makes a network request when a builder is constructed."""


class Gtsrb(tfds.core.GeneratorBasedBuilder):
    """A tensorflow-datasets builder of GTSRB, with the splits `train` and `test`.

    An example has `image`, uint8 `(height, width, 3)` at its original size; `label`, from 0 to 42;
    `track`, which the frames of one physical sign share, and which is -1 in `test`; and `key`, a
    string that is unique in its split.

    Args:
        source: The path of a local copy in the official or the Kaggle layout, zipped or not. With
            it, the builder makes no network request. With `None`, it downloads the official
            archives and verifies their checksums.
        **kwargs: Arguments of `tfds.core.DatasetBuilder`, such as `data_dir`.

    Raises:
        FileNotFoundError: If `source` does not exist.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, source: PathArg | None = None, **kwargs: Any) -> None:
        self._source = None if source is None else Path(source).resolve()
        # The config's name is a cache directory, so each source must have a different one.
        name = "official" if self._source is None else f"local_{_hash_file_stats(self._source)}"
        super().__init__(**{**kwargs, "config": tfds.core.BuilderConfig(name=name)})

    def download_and_prepare(self, **kwargs: Any) -> None:
        """Writes the dataset to the cache, without looking for it in the tfds bucket.

        Args:
            **kwargs: Arguments of `tfds.core.DatasetBuilder.download_and_prepare`.

        Raises:
            OSError: If a download fails.
            ValueError: If an archive or the local copy is incomplete or corrupt.
        """
        kwargs.setdefault("download_config", tfds.download.DownloadConfig(try_download_gcs=False))
        super().download_and_prepare(**kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3)),
            "label": tfds.features.ClassLabel(num_classes=CLASS_COUNT),
            "track": np.int64,
            "key": tfds.features.Text(),
        }
        return _OfflineDatasetInfo(
            builder=self,
            description="Images of German traffic signs in 43 classes.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            homepage="https://benchmark.ini.rub.de",
            citation="Johannes Stallkamp, Marc Schlipsing, Jan Salmen and Christian Igel: "
            "The German Traffic Sign Recognition Benchmark.",
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, _Examples]:
        if self._source:
            paths = [self._source]
        else:
            paths = [_download_archive(dl_manager, name) for name in ARCHIVES]
        return {
            split: self._generate_examples(signs) for split, signs in list_signs(*paths).items()
        }

    def _generate_examples(self, signs: list[SignRecord]) -> _Examples:
        for key, label, track, load_image in signs:
            image = np.asarray(load_image().convert("RGB"))
            yield key, {"image": image, "label": label, "track": track, "key": key}


def _download_archive(manager: tfds.download.DownloadManager, name: str) -> Path:
    """Downloads one of `ARCHIVES`, and verifies its checksum."""
    try:
        path = Path(manager.download(URL + name))
    except (OSError, tfds.download.DownloadError) as error:
        raise OSError(f"could not download {URL}{name}: {error}") from error
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "md5").hexdigest()
    if digest != ARCHIVES[name]:
        # Otherwise the next attempt would find the corrupt file in the cache.
        for cached_path in path, path.with_name(f"{path.name}.INFO"):
            cached_path.unlink(missing_ok=True)
        raise ValueError(
            f"{name} is truncated or was modified: its MD5 is {digest}, expected {ARCHIVES[name]}"
        )
    return path


def _hash_file_stats(source: Path) -> str:
    """Hashes the path, size and modification time of `source`, or of each entry under it."""
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist")
    digest = hashlib.sha256()
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    for path in paths:
        stat = path.stat()
        digest.update(repr((path, stat.st_size, stat.st_mtime_ns)).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]
