import functools
from pathlib import Path

import pytest

from keras_stn.rectification.pipeline import align_photos, open_aligner

from support.document_images import DOCUMENT_IMAGE


@pytest.fixture(scope="session")
def aligner():
    """The shipped preset. The test images do not come from the generator that trained it."""
    return open_aligner("document_aligner")


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    """The relative directory `inputs`, with one image of a document, `a.jpg`."""
    monkeypatch.chdir(tmp_path)
    Path("inputs").mkdir()
    DOCUMENT_IMAGE.save("inputs/a.jpg", quality=95)
    return Path("inputs")


@pytest.fixture
def align_inputs(aligner, input_directory):
    """`align_photos` from `inputs` to `pages`."""
    return functools.partial(align_photos, aligner, input_directory, "pages")
