import numpy as np
import pytest

from keras_stn import validation


def test_validate_shape_accepts_unconstrained_dimensions():
    validation.validate_shape("points", (None, 7, 2), (3, "n", 2))


@pytest.mark.parametrize("shape", [(3, 7), (3, 7, 3), (3, 7, 2, 1)])
def test_validate_shape_rejects_mismatch(shape):
    with pytest.raises(ValueError, match=r"points has shape \(3, 7.*\), expected \(batch, n, 2\)"):
        validation.validate_shape("points", shape, ("batch", "n", 2))


@pytest.mark.parametrize("value", [1, 2.0, True, "3", None])
def test_validate_integer_rejects_invalid_value(value):
    with pytest.raises(ValueError, match=f"steps is {value!r}, expected an integer, 2 or more"):
        validation.validate_integer("steps", value, minimum=2)


@pytest.mark.parametrize("value", [-0.1, np.inf, np.nan, "1"])
def test_validate_non_negative_rejects_invalid_value(value):
    with pytest.raises(ValueError, match=f"penalty is {value!r}, expected a number, 0 or more"):
        validation.validate_non_negative("penalty", value)


def test_validate_keys_lists_unknown_keys():
    with pytest.raises(ValueError, match="options has c, d, expected some of a, b"):
        validation.validate_keys("options", ["d", "a", "c"], {"b", "a"})


@pytest.mark.parametrize(
    ("size", "expected"), [(3, (3, 3)), ([2, np.int64(5)], (2, 5)), (None, None)]
)
def test_normalize_optional_size_returns_height_then_width(size, expected):
    assert validation.normalize_optional_size("size", size) == expected


@pytest.mark.parametrize("size", [0, (1, 2, 3), (2, 2.5)])
def test_normalize_size_rejects_invalid_size(size):
    with pytest.raises(ValueError, match=r"expected \(height, width\) as positive integers"):
        validation.normalize_size("size", size)
