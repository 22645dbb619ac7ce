import contextlib
import itertools
import warnings

from keras_stn.io.parallel import map_in_threads, map_with_errors


def test_map_with_errors_yields_results_and_errors_in_order():
    texts = [*map(str, range(100)), "invalid"]
    *pairs, (last_text, error) = map_with_errors(int, texts)
    assert pairs == [(str(value), value) for value in range(100)]
    assert last_text == "invalid" and isinstance(error, ValueError)


def test_map_in_threads_bounds_prefetched_items():
    items = itertools.count()
    results = map_in_threads(str, items, worker_count=2, chunk_size=2, prefetch_count=3)
    with contextlib.closing(results):
        assert next(results) == (0, "0")
    assert next(items) == 2 * (3 + 1)


def test_map_with_errors_suppresses_only_worker_warnings(recwarn):
    for _ in map_with_errors(warnings.warn, ["from the worker"]):
        warnings.warn("from the consumer", stacklevel=1)
    assert [str(warning.message) for warning in recwarn] == ["from the consumer"]
