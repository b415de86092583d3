"""Turns a `tf.data.Dataset` or a Python generator into enqueue calls."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np
import tensorflow.compat.v1 as tf

# What a feeder passes as `feed_dict` for one enqueue.
Feed: TypeAlias = dict[Any, Any] | None


class Source(Protocol):
    # A nest of tensors that holds the next batch.
    element: Any
    num_threads: int

    def feeds(self, sess: tf.Session, thread: int) -> Iterator[Feed]:
        """Starts from the beginning."""


class DatasetSource:
    # tf.data works in parallel by itself, and a second feeder would upset the order.
    num_threads = 1

    def __init__(
        self, dataset: tf.data.Dataset, batch_size: int | None, shuffle_buffer: int, seed: int
    ) -> None:
        if shuffle_buffer:
            dataset = dataset.shuffle(shuffle_buffer, seed)
        if batch_size:
            dataset = dataset.batch(batch_size)
        # Closing a session can cancel a wait on a prefetch buffer, but not a read that is stuck.
        self._iterator = tf.data.make_initializable_iterator(dataset.prefetch(1))
        self._initializer = self._iterator.initializer
        self.element = self._iterator.get_next()

    def feeds(self, sess: tf.Session, thread: int) -> Iterator[Feed]:
        sess.run(self._initializer)
        return itertools.repeat(None)


class PythonSource:
    """Reads the first batch at once, to learn the types and shapes."""

    def __init__(
        self,
        source: Iterable[Any] | Callable[..., Iterable[Any]],
        num_threads: int | None,
        batch_size: int | None,
        shuffle_buffer: int,
        seed: int,
    ) -> None:
        if num_threads is not None and not callable(source):
            raise ValueError("num_threads needs a function source(thread_index, num_threads).")
        self._source = source
        self._threaded = num_threads is not None
        self.num_threads = num_threads or 1
        self._batch_size = batch_size
        self._shuffle_buffer = shuffle_buffer
        self._seeds = random.Random(seed)
        rest = self._batches(0)
        first = next(rest, None)
        if first is None:
            raise ValueError("The source yields nothing.")
        self._unread: Iterator[Any] | None = itertools.chain([first], rest)
        self.element = tf.nest.map_structure(_placeholder, first)

    def feeds(self, sess: tf.Session, thread: int) -> Iterator[Feed]:
        if thread == 0 and self._unread is not None:
            batches, self._unread = self._unread, None
        elif isinstance(self._source, Iterator):
            raise ValueError("A generator runs only once. To restart, pass the function making it.")
        else:
            batches = self._batches(thread)
        placeholders = tf.nest.flatten(self.element)
        return (dict(zip(placeholders, tf.nest.flatten(b), strict=True)) for b in batches)

    def _batches(self, thread: int) -> Iterator[Any]:
        source = self._source
        if callable(source):
            source = source(thread, self.num_threads) if self._threaded else source()
        items: Iterator[Any] = map(_copy, source)
        if self._shuffle_buffer:
            items = _shuffled(items, self._shuffle_buffer, random.Random(self._seeds.random()))
        return _batched(items, self._batch_size) if self._batch_size else items


def _copy(item: Any) -> Any:
    """Generators often reuse a buffer, and TensorFlow would keep a view of it."""
    if isinstance(item, dict):
        return {key: _copy(value) for key, value in item.items()}
    if isinstance(item, tuple | list) and not (isinstance(item, list) and np.isscalar(item[0])):
        parts = [_copy(part) for part in item]
        return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
    return np.array(item)


def _placeholder(array: np.ndarray) -> tf.Tensor:
    dtype = tf.string if array.dtype.kind in "SUO" else array.dtype
    return tf.placeholder(dtype, [None, *array.shape[1:]] if array.ndim else [])


def _shuffled(items: Iterator[Any], capacity: int, generator: random.Random) -> Iterator[Any]:
    buffer = list(itertools.islice(items, capacity))
    for item in items:
        slot = generator.randrange(capacity)
        yield buffer[slot]
        buffer[slot] = item
    generator.shuffle(buffer)
    yield from buffer


def _batched(items: Iterator[Any], size: int) -> Iterator[Any]:
    while group := list(itertools.islice(items, size)):
        yield tf.nest.map_structure(lambda *parts: np.stack(parts), *group)
