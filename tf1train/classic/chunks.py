"""What a classic generator yields: chunks, which are lists of arrays with a row an example."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Generator: TypeAlias = Callable[[int, int], Iterable[Sequence[Any]]]
Chunk: TypeAlias = list[np.ndarray]


def read_chunks(generator: Generator, thread: int = 0, threads: int = 1) -> Iterator[Chunk]:
    """Checked copies of the chunks, since a generator may reuse its buffer."""
    if not callable(generator):
        raise TypeError(
            f"Expected a function of (thread_idx, n_threads), not {generator!r}. Pass the "
            "generator function uncalled, with functools.partial for its other arguments."
        )
    first = None
    for item in generator(thread, threads):
        if not isinstance(item, list | tuple) or not item:
            raise ValueError(f"A generator must yield a list of arrays, not {type(item).__name__}.")
        chunk = [np.array(part) for part in item]
        shapes = [part.shape for part in chunk]
        if not all(shape and shape[0] == shapes[0][0] for shape in shapes):
            raise ValueError(f"A generator's arrays need equal first dimensions, but are {shapes}.")
        example = [shape[1:] for shape in shapes]
        first = first or example
        if example != first:
            raise ValueError(f"A generator's examples changed shape from {first} to {example}.")
        yield chunk


def rebatch(chunks: Iterable[Chunk], size: int, limit: int | None = None) -> Iterator[Chunk]:
    """Batches of `size` examples in their order, `limit` in all. Only the last can be short."""
    pending: list[Chunk] = []
    held = taken = 0
    for chunk in chunks:
        kept = chunk if limit is None else [part[: limit - taken] for part in chunk]
        pending.append(kept)
        held += len(kept[0])
        taken += len(kept[0])
        if held >= size:
            joined = _join(pending)
            whole, held = divmod(held, size)
            for start in range(0, whole * size, size):
                yield [part[start : start + size] for part in joined]
            pending = [[part[whole * size :] for part in joined]]
        if taken == limit:
            break
    if held:
        yield _join(pending)


def labelled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        if len(chunk) != 2:
            raise ValueError(f"A generator must yield [images, labels], not {len(chunk)} arrays.")
        yield chunk


def _join(chunks: list[Chunk]) -> Chunk:
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
