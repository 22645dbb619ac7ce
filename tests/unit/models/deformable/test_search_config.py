import numpy as np
import pytest

from keras_stn.models.deformable.search_config import SearchConfig


def test_config_from_lists_is_hashable():
    from_lists = SearchConfig(starts=[[0.5], [1.0]], keep=[[2, 1]])
    assert {from_lists} == {SearchConfig(starts=np.array([[0.5], [1.0]]), keep=((2, 1),))}


def test_get_beam_size_repeats_the_last_entry():
    config = SearchConfig(keep=[(3, 2), (2, 1)])
    assert [config.get_beam_size(step) for step in range(3)] == [(3, 2), (2, 1), (2, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": [[np.nan]]}, "starts contains NaN"),
        ({"steps": -1}, "steps is -1"),
        ({"keep": []}, "keep is empty"),
        ({"keep": [[0, 1]]}, "a count in keep is"),
        ({"refine": "newton"}, "expected gradient or probe"),
        ({"penalty": -1}, "penalty is -1"),
    ],
)
def test_config_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        SearchConfig(**options)
