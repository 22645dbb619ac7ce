import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.document_images import DOCUMENT_IMAGE
from support.paths import REPOSITORY_ROOT

IMAGE_COUNT = 2000
# A test runner in the background may have passed on an ignored SIGINT.
RESTORE_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
PROGRAMS = {
    "command": "from keras_stn import cli; cli.main('align document_aligner in --out out'.split())",
    "function": "import keras_stn; keras_stn.align_photos('document_aligner', 'in', 'out')",
}


def list_page_names():
    return {path.name for path in Path("out").glob("*.jpg")}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_interrupted_align_has_one_row_for_each_page(tmp_path, monkeypatch, program, signal_number):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
    Path("in").mkdir()
    DOCUMENT_IMAGE.save("a.jpg")
    for index in range(IMAGE_COUNT):
        os.link("a.jpg", f"in/{index}.jpg")
    command = [sys.executable, "-c", RESTORE_SIGINT + program]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while len(list_page_names()) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal_number)
        process.communicate()
    page_names = list_page_names()
    assert process.returncode and 3 <= len(page_names) < IMAGE_COUNT
    assert not list(Path("out").glob(".partial*"))
    rows = csv.DictReader(Path("out/corners.csv").read_text().splitlines())
    assert {Path(row["image"]).name for row in rows} == page_names
