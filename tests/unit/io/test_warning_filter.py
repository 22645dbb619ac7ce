import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from keras_stn.io.warning_filter import suppress_warnings


def test_suppress_warnings_does_not_affect_other_threads(recwarn):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # A thread that starts inside the block may inherit its context.
        with suppress_warnings():
            warnings.warn("this thread", stacklevel=1)
            pool.submit(warnings.warn, "other thread").result()
    assert [str(warning.message) for warning in recwarn] == ["other thread"]


@pytest.mark.filterwarnings("error")
def test_suppress_warnings_overrides_filters_only_inside_block():
    with suppress_warnings():
        warnings.warn("inside", stacklevel=1)
    with pytest.raises(UserWarning, match="outside"):
        warnings.warn("outside", stacklevel=1)
