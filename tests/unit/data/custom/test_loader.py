import errno
import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn import load_images

from support.custom_datasets import CLASS_NAMES, IMAGES, LABELS, RELATIVE_PATHS


def measure_line_slope(**options):
    """Loads a 45-degree line in a wide image at a square size, and returns its new slope."""
    image = np.zeros((40, 120), "uint8")
    image[np.arange(40), np.arange(40, 80)] = 255
    dataset = load_images(([image, np.zeros((50, 50))], ["line", "none"]), size=30, **options)
    rows, columns, _ = np.nonzero(dataset.splits["train"].images[0] > 30)
    return rows.std() / columns.std()


def test_load_images_preserves_angles_by_default():
    assert measure_line_slope() == pytest.approx(1, abs=0.05)


def test_load_images_stretches_without_keep_aspect():
    assert measure_line_slope(keep_aspect=False) > 2.5


@pytest.mark.parametrize(
    ("image_shapes", "options", "expected_shape"),
    [
        ([(90, 100), (91, 100)], {}, (64, 64, 1)),
        ([(90, 100), (90, 100)], {}, (58, 64, 1)),
        ([(2, 12)], {"channels": 3}, (8, 24, 3)),
    ],
)
def test_load_images_infers_input_shape(image_shapes, options, expected_shape):
    images = [np.zeros(shape) for shape in image_shapes]
    assert load_images((images, range(len(images))), **options).framing.shape == expected_shape


def test_load_images_rejects_invalid_channels():
    with pytest.raises(ValueError, match="channels is 2, expected 1 or 3"):
        load_images((IMAGES, LABELS), channels=2)


def test_load_images_scales_16_bit_images_but_not_8_bit_ones():
    ramp = np.tile(np.arange(24) * 10, (24, 1)).astype("uint16") + 1000
    images = [ramp, Image.fromarray(ramp), np.full((24, 24), 7, "uint8")]
    dataset = load_images((images, [0, 0, 1]))
    expected_ramp = (ramp - 1000) * (255 / 230)
    actual = np.asarray(dataset.splits["train"].images)[..., 0]
    assert dataset.framing.levels == (1000, 1230)
    assert_allclose(actual, [expected_ramp, expected_ramp, images[2]], atol=1e-3)


def test_load_images_ignores_operating_system_files(dataset_directory):
    for name in ".DS_Store", "class 2/.DS_Store", "class 2/._00.PNG", "class 2/Thumbs.db":
        (dataset_directory / name).write_text("metadata")
    dataset = load_images(dataset_directory)
    assert len(dataset.splits["train"]) == 12
    assert not dataset.skipped


def test_load_images_reports_empty_class_and_corrupt_image(dataset_directory, caplog):
    (dataset_directory / "empty").mkdir()
    content = (dataset_directory / RELATIVE_PATHS[0]).read_bytes()
    (dataset_directory / CLASS_NAMES[2] / "truncated.png").write_bytes(content[:90])
    dataset = load_images(dataset_directory)
    assert dataset.class_names == CLASS_NAMES
    assert len(dataset.splits["train"]) == 12
    empty_message, corrupt_message = dataset.skipped
    assert "empty" in empty_message
    assert "truncated.png" in corrupt_message
    assert "truncated.png" in caplog.text


def test_load_images_rejects_dataset_of_corrupt_images(dataset_directory):
    for relative_path in RELATIVE_PATHS:
        (dataset_directory / relative_path).write_bytes(b"corrupt")
    with pytest.raises(ValueError, match="no image of dataset could be read"):
        load_images(dataset_directory)


def test_load_images_explains_full_temporary_directory(monkeypatch):
    class FullFile:
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

        def close(self):
            pass

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullFile())
    with pytest.raises(OSError, match=r"No space left on device\): set TMPDIR"):
        load_images((IMAGES, LABELS))
