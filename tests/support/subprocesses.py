"""Runs Python in a child process."""

import os
import subprocess
import sys

from support.paths import REPOSITORY_ROOT


def run_python(*arguments, env=os.environ, expected_status=0, **options):
    """Runs a new interpreter that imports this checkout, and asserts its exit status.

    Args:
        *arguments: The interpreter's arguments. They are converted to strings.
        env: The environment variables. `PYTHONPATH` is replaced.
        expected_status: The exit status to assert.
        **options: Further arguments of `subprocess.run`.

    Returns:
        The completed process, with its `stdout` and `stderr` as text.
    """
    search_path = os.pathsep.join([str(REPOSITORY_ROOT), str(REPOSITORY_ROOT / "tests")])
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**env, "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        **options,
    )
    assert process.returncode == expected_status, process.stderr
    return process
