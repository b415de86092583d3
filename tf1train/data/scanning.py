"""Passes over a whole split in Python, for the tools that check or rewrite it."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from tf1train.cores import usable_cores
from tf1train.data.bad_examples import BadExampleError
from tf1train.data.split import Split
from tf1train.data.types import Array, Stored

Result = TypeVar("Result")

_CHUNK = 16


def map_examples(
    function: Callable[[Stored], Result], split: Split, indices: Array, *, threads: int | None
) -> Iterator[tuple[int, Result | BadExampleError]]:
    """Each index with its result or its error, in order, with a progress bar on a terminal."""

    def attempt(index: int) -> tuple[int, Result | BadExampleError]:
        try:
            return index, function(split.read(index))
        except BadExampleError as error:
            return index, error

    def work(chunk: Sequence[int]) -> list[tuple[int, Result | BadExampleError]]:
        return [attempt(index) for index in chunk]

    threads = threads or usable_cores()
    pending: collections.deque[Future[list[tuple[int, Result | BadExampleError]]]]
    pending = collections.deque()
    bar = tqdm(desc=split.name, total=len(indices), unit="image", leave=False, disable=None)
    with bar, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(indices), _CHUNK):
            pending.append(pool.submit(work, indices[start : start + _CHUNK].tolist()))
            last = start + _CHUNK >= len(indices)
            while len(pending) > (0 if last else 2 * threads):
                results = pending.popleft().result()
                bar.update(len(results))
                yield from results
