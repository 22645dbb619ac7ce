"""Maps a function over images in a thread pool, in order and in bounded memory."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

from keras_stn.io.warning_filter import suppress_warnings

MAX_WORKER_COUNT = 4
"""Each worker holds one decoded image, so this bounds the peak memory."""
WORKER_COUNT = min(MAX_WORKER_COUNT, os.process_cpu_count() or 1)
_SMALL_IMAGE_CHUNK_SIZE = 16
"""Decoding a small image is too fast to justify a task of its own."""


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    worker_count: int,
    chunk_size: int,
    prefetch_count: int,
) -> Generator[tuple[Item, Result]]:
    """Calls `function` on each item in a thread pool. Closing the generator cancels the rest.

    Args:
        function: A thread-safe function. Its warnings, such as Pillow's about a file's metadata,
            are suppressed.
        items: The inputs, which are consumed lazily.
        worker_count: The number of threads.
        chunk_size: The number of items in one task.
        prefetch_count: The number of tasks to submit ahead of the one being consumed.

    Yields:
        Each item with its result, in the order of `items`.
    """

    def process_chunk(chunk: tuple[Item, ...]) -> list[tuple[Item, Result]]:
        with suppress_warnings():
            return [(item, function(item)) for item in chunk]

    chunks = itertools.batched(items, chunk_size, strict=False)
    pool = ThreadPoolExecutor(worker_count)
    try:
        for results in pool.map(process_chunk, chunks, buffersize=prefetch_count):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def map_with_errors[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[tuple[Item, Result | ValueError | OSError]]:
    """Calls `function` on each item in a thread pool, and continues past unreadable inputs.

    Args:
        function: A thread-safe function that decodes an item to a small result.
        items: The inputs, which are consumed lazily.

    Returns:
        A generator of each item with its result, or with the `ValueError` or `OSError` that
        `function` raised, in the order of `items`.
    """

    def call_or_return_error(item: Item) -> Result | ValueError | OSError:
        try:
            return function(item)
        except (ValueError, OSError) as error:
            return error

    return map_in_threads(
        call_or_return_error,
        items,
        worker_count=WORKER_COUNT,
        chunk_size=_SMALL_IMAGE_CHUNK_SIZE,
        prefetch_count=WORKER_COUNT,
    )
