"""The lazy public names of `keras_stn`, and its configuration of TensorFlow."""

import ast
import importlib
import os
import sys
from pathlib import Path
from unittest import mock

import pytest

import keras_stn

from support.subprocesses import run_python

SUBPACKAGES = sorted(set(dir(keras_stn)) - {*keras_stn.__all__, "__version__"})


def test_import_does_not_load_tensorflow():
    program = "import sys, keras_stn; print({'keras', 'tensorflow'} & set(sys.modules))"
    assert run_python("-c", program).stdout.strip() == "set()"


def test_static_imports_match_lazy_attributes():
    module = ast.parse(Path(keras_stn.__file__).read_text())
    type_checking_block = next(node for node in module.body if isinstance(node, ast.If))
    static_objects = {
        alias.name: getattr(importlib.import_module(statement.module), alias.name)
        for statement in type_checking_block.body
        for alias in statement.names
    }
    lazy_names = [*keras_stn.__all__, *SUBPACKAGES]
    assert static_objects == {name: keras_stn.__getattr__(name) for name in lazy_names}


def test_documented_subpackages_are_attributes():
    documented_names = "addons data evaluation export geometry layers models training"
    assert set(documented_names.split()) <= set(SUBPACKAGES)


def test_unknown_attribute_raises():
    with pytest.raises(AttributeError, match="module 'keras_stn' has no attribute 'Wrap'"):
        _ = keras_stn.Wrap


@pytest.mark.parametrize(
    ("system", "machine", "environment", "expected"),
    [
        ("linux", "x86_64", {}, "1"),
        ("linux", "x86_64", {"TF_ENABLE_ONEDNN_OPTS": "0"}, "0"),
        ("linux", "aarch64", {}, None),
        ("darwin", "x86_64", {}, None),
    ],
)
def test_configure_tensorflow_sets_onednn_default(system, machine, environment, expected):
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(sys, "platform", system),
        mock.patch.object(os, "uname", return_value=mock.Mock(machine=machine), create=True),
    ):
        keras_stn.configure_tensorflow()
        assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected
