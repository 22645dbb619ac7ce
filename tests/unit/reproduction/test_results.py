import pytest

from keras_stn.reproduction.results import Result, format_markdown


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((1.234, 1.0, 1.5, 1500, 3, "yes"), "1.23 (1.00 to 1.50) | 1,500 | 3 | yes"),
        ((0.7, 0.654, 0.75, 10, 1, "no"), "0.700 (0.654 to 0.750) | 10 | 1 | no: inconclusive"),
        ((), "not run |  |  | "),
    ],
)
def test_format_markdown_writes_one_line_per_result(values, expected):
    _, _, line = format_markdown([Result("table", "CNN", "baked", 6.6, *values)]).splitlines()
    assert line == f"| CNN | baked | 6.6 | {expected} |"
