"""Calls of sub-networks. The portable implementation never pads a batch."""

import contextlib
from collections.abc import Callable, Iterator

from keras_stn.validation import Tensor


@contextlib.contextmanager
def set_batch_padding(is_enabled: bool) -> Iterator[None]:
    """Overrides whether `call_network` pads, for a graph that will run on another machine."""
    yield


def call_network(network: Callable[..., Tensor], inputs: Tensor, training: bool | None) -> Tensor:
    """Returns `network(inputs, training=training)`. Inputs and outputs may be nested.

    An implementation may duplicate a single row where that is faster, and discard its outputs.
    """
    return network(inputs, training=training)
