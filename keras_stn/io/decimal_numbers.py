"""Parses decimal numbers as spreadsheets write them in any locale."""

import re
from collections.abc import Iterable

_BLANK_SEPARATOR = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
"""A space or an apostrophe that groups thousands, as in `1 234` or `1'234`."""
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
"""One mark before exactly three digits, as in `1,234`."""
_GROUPED_DECIMAL = re.compile(r"[-+]?\d{1,3}(?P<mark>[.,])\d{3}(?!(?P=mark))[.,]\d+")
"""Both marks, as in `1.234,5`. The first groups thousands."""
_UNAMBIGUOUS_DECIMAL = re.compile(r"[-+\d.,]*(?P<mark>[.,])(\d\d?|\d{4,})")
"""A number whose last mark cannot group thousands, as in `12,5`."""
_UNGROUPED_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?")
_UNICODE_MINUS = "\u2212"


def parse_decimal(name: str, text: str, context: Iterable[str] = ()) -> float:
    """Parses a number with a decimal point or comma, and with or without a thousands separator.

    Args:
        name: What the number is, for error messages.
        text: The number.
        context: Other text from the same source. Its decimal marks disambiguate `1,234`.

    Returns:
        The number's value.

    Raises:
        ValueError: If `text` is not a number, or is ambiguous.

    Examples:
        >>> parse_decimal("x", "1.080,25"), parse_decimal("x", "1.100", context=["10,5"])
        (1080.25, 1100.0)
    """
    number = _BLANK_SEPARATOR.sub("", text).replace(_UNICODE_MINUS, "-")
    if separator := _infer_thousands_separator(name, number, context):
        number = number.replace(separator, "")
    if not _UNGROUPED_NUMBER.fullmatch(number):
        raise ValueError(f'{name} is "{text}", expected a number')
    return float(number.replace(",", "."))


def _infer_thousands_separator(name: str, number: str, context: Iterable[str]) -> str | None:
    """Returns the point or comma that groups the thousands of `number`, if there is one."""
    if match := _GROUPED_DECIMAL.fullmatch(number):
        return match["mark"]
    if not (match := _AMBIGUOUS_NUMBER.fullmatch(number)):
        return None
    mark = match["mark"]
    decimals = map(_UNAMBIGUOUS_DECIMAL.fullmatch, context)
    if decimal_marks := {decimal["mark"] for decimal in decimals if decimal}:
        return None if mark in decimal_marks else mark
    if mark == ",":
        raise ValueError(
            f'{name} is "{number}", in which the comma may be a decimal mark or a thousands '
            "separator: write it with a decimal point and no separator"
        )
    return None
