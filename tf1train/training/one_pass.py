"""The one evaluation pass, behind validation, `tf1train test` and `run_epoch`."""

import contextlib
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

import tensorflow.compat.v1 as tf

from tf1train.towers.prefetcher import Prefetcher

_T = TypeVar("_T")


def one_pass(
    sess: tf.Session, run_batch: Callable[[], _T], inputs: Iterable[Prefetcher] = ()
) -> Generator[_T, None, None]:
    """Starts `inputs` from their beginning and yields `run_batch()` until the data ends.

    A caller that stops early closes the iterator, which stops the inputs.
    """
    with contextlib.ExitStack() as stack:
        for prefetcher in inputs:
            stack.enter_context(prefetcher.running(sess))
        while True:
            try:
                result = run_batch()
            except tf.errors.OutOfRangeError:
                return
            yield result
