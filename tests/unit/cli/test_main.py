import inspect

import pytest

import keras_stn
from keras_stn.cli import build_parser, main
from keras_stn.inference.artifacts import list_preset_names


def list_subparsers():
    (action,) = (action for action in build_parser()._actions if action.dest == "command")
    return action.choices


@pytest.mark.parametrize("command", list_subparsers())
def test_command_documents_every_argument(command):
    """The manual's command reference is generated from these texts."""
    parser = list_subparsers()[command]
    assert parser.description in " ".join(parser.format_help().replace("-\n", "-").split())
    for action in parser._actions:
        assert action.help
        if action.option_strings and not action.required and action.dest != "help":
            assert "(default: " in action.help


@pytest.mark.parametrize(
    ("command", "function_name", "option_count"),
    [
        ("align model image --out pages", "align_photos", 8),
        ("reproduce all --data .", "reproduce", 5),
    ],
)
def test_command_defaults_equal_library_defaults(command, function_name, option_count):
    options = vars(build_parser().parse_args(command.split()))
    parameters = inspect.signature(getattr(keras_stn, function_name)).parameters
    defaults = {
        name: parameter.default
        for name, parameter in parameters.items()
        if name in options and parameter.default is not parameter.empty
    }
    assert len(defaults) == option_count
    assert {name: options[name] for name in defaults} == defaults


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train gtsbr", "the recipe is 'gtsbr'"),
        ("train gtsrb", "GTSRB needs data"),
        ("train drawn_signs --data images", "expected none because drawn_signs is generated"),
        ("train drawn_signs --set steps=0", "steps is 0"),
        ("train destnet_mnist --start missing.keras", "network is .* expected it to be unset"),
        ("evaluate nothing.keras", "nothing.keras does not exist"),
        ("evaluate destnet_mnist --out report.csv", "expected a directory"),
        ("predict destnet_mnist nothing.png", "nothing.png does not exist"),
        ("predict destnet_mnist .", "holds no images"),
        ("predict destnet_mnist a.png --out b.png", r"ending in \.csv"),
        ("export destnet_mnist saved --batch-size 1", "--batch-size is for TFLite files"),
        ("export destnet_mnist a.tflite --format saved_model", "expected a directory"),
        (
            "export destnet_mnist a.tflite --precision int8",
            "--precision is int8 and --data is None",
        ),
        ("export destnet_mnist a.tflite --data images", "--precision is float32 and --data is"),
        ("reproduce all --data . --budget long", "budget is 'long'"),
    ],
)
def test_main_reports_invalid_input_without_writing(command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(command.split())
    assert not list(tmp_path.iterdir())


def test_evaluate_rejects_run_directory_as_output(tmp_path):
    (tmp_path / "run.json").touch()
    with pytest.raises(SystemExit, match="which is a run directory"):
        main(["evaluate", "destnet_mnist", "--out", str(tmp_path)])


def test_presets_lists_each_preset_with_its_metric(capsys):
    main(["presets"])
    *lines, _ = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == list_preset_names()
    assert [line.split()[0] for line in lines if "% corner error" in line] == ["document_aligner"]
