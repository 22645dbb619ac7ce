import pytest

from keras_stn.io.decimal_numbers import parse_decimal


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("12,5", [], 12.5),
        ("\u22121 234,5", [], -1234.5),
        ("1'234", [], 1234),
        ("1,234.5", [], 1234.5),
        ("1.234", [], 1.234),
        ("1.234", ["7,5"], 1234),
        ("1,234", ["7,5"], 1.234),
        ("1,234", ["7.5"], 1234),
        ("1,2E+3", [], 1200),
    ],
)
def test_parse_decimal_infers_separators(text, context, expected):
    assert parse_decimal("x", text, context) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,234", "decimal mark or a thousands separator"),
        ("1.234.5", "expected a number"),
        ("nan", "expected a number"),
    ],
)
def test_parse_decimal_rejects_ambiguous_or_invalid_text(text, message):
    with pytest.raises(ValueError, match=f'x is "{text}", .*{message}'):
        parse_decimal("x", text, context=["12", "5,678"])
