"""The standalone scripts and configuration files of the top-level `export` directory."""

import importlib
import sys
from unittest import mock

from support.paths import REPOSITORY_ROOT

DEPLOYMENT_DIRECTORY = REPOSITORY_ROOT / "export"


def import_deployment_script(name):
    """Imports a script with its directory on the module search path, as running it would."""
    with mock.patch.object(sys, "path", [str(DEPLOYMENT_DIRECTORY), *sys.path]):
        return importlib.import_module(name)
