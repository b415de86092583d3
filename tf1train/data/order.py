"""Randomness as a function of (seed, position), in integer arithmetic that no release changes."""

import functools
import threading

import numpy as np

from tf1train.data.types import Array

_SHUFFLE, _AUGMENT = 1, 2


def scramble(values: Array) -> Array:
    """SplitMix64's output function. It is one to one, so distinct values never tie."""
    mixed = values.astype(np.uint64)
    mixed += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def _stream(*words: int) -> Array:
    state = np.zeros(1, np.uint64)
    for word in words:
        state = scramble(state ^ np.uint64(int(word) % 2**64))
    return state


def permutation(count: int, *, seed: int, epoch: int) -> Array:
    keys = scramble(np.arange(count, dtype=np.uint64) + _stream(_SHUFFLE, seed, epoch))
    return np.argsort(keys).astype(np.min_scalar_type(count))


def uniforms(positions: Array, columns: int, *, seed: int) -> Array:
    """Numbers in [0, 1), a row for each position."""
    rows = scramble(positions.astype(np.uint64) + _stream(_AUGMENT, seed))
    bits = scramble(rows[:, None] + np.arange(columns, dtype=np.uint64))
    return (bits >> np.uint64(11)) * 2.0**-53


class EpochOrder:
    """Which example stands at each position of the endless stream. Groups stay together."""

    def __init__(self, count: int, *, group_size: int, seed: int) -> None:
        self._groups = count // group_size
        self._group_size = group_size
        self._lock = threading.Lock()
        self._permutation = functools.lru_cache(maxsize=2)(
            lambda epoch: permutation(self._groups, seed=seed, epoch=epoch)
        )

    def indices(self, positions: Array) -> Array:
        groups, members = np.divmod(positions, self._group_size)
        epochs, places = np.divmod(groups, self._groups)
        with self._lock:
            for epoch in np.unique(epochs).tolist():
                within = epochs == epoch
                groups[within] = self._permutation(epoch)[places[within]]
        return groups * self._group_size + members


def ranks_in_class(keys: Array, labels: Array) -> tuple[Array, Array]:
    """Each example's rank among its class when ordered by key, and the size of its class."""
    order = np.lexsort((keys, labels))
    ordered = labels[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    counts = np.diff(starts, append=len(order))
    ranks, sizes = np.empty((2, len(order)), np.int32)
    ranks[order] = np.arange(len(order)) - np.repeat(starts, counts)
    sizes[order] = np.repeat(counts, counts)
    return ranks, sizes
