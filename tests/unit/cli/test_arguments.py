import argparse

import pytest

from keras_stn.cli.arguments import parse_budget, parse_fraction, parse_image_size, parse_setting


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_setting, "steps=500", ("steps", 500)),
        (parse_setting, "minutes=None", ("minutes", None)),
        (parse_setting, "images.keep_aspect=False", ("images.keep_aspect", False)),
        (parse_setting, 'network={"stages": 2}', ("network", {"stages": 2})),
        (parse_setting, "name=a=b", ("name", "a=b")),
        (parse_fraction, "0.02", 0.02),
        (parse_fraction, "-2%", -0.02),
        (parse_image_size, "640X480", (480, 640)),
        (parse_budget, "200", 200),
        (parse_budget, "paper", "paper"),
    ],
)
def test_argument_type_parses_valid_text(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_setting, "steps"), (parse_fraction, "two%"), (parse_image_size, "640")],
)
def test_argument_type_rejects_invalid_text(parse, text):
    with pytest.raises(argparse.ArgumentTypeError, match=f"got '{text}', expected"):
        parse(text)
