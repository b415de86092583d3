"""From a path that a user gives to a checkpoint, without changing anything."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np

from tf1train.checkpoints.files import (
    STATE_FILE,
    Checkpoint,
    DamagedCheckpointError,
    checkpoint_at,
    list_checkpoints,
)
from tf1train.checkpoints.retention import Retention
from tf1train.errors import CheckpointError

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_ATTEMPTS = 10


def candidates(path: str | os.PathLike[str], which: str = "latest") -> list[Checkpoint]:
    """The checkpoints that `path` may mean, in the order to try them. Never empty."""
    place = Path(path).expanduser()
    if place.name == STATE_FILE and place.is_file():
        place = place.parent
    if not place.is_dir():
        if found := checkpoint_at(place):
            return [found]
        problem = "is not a checkpoint" if place.exists() else "does not exist"
        raise CheckpointError(
            f"{place} {problem}. Give a run folder, a checkpoint's prefix or one of its files."
        )
    retention = Retention.read(place) or Retention()
    present = retention.by_preference(list_checkpoints(place))
    if not present:
        raise CheckpointError(f"{place} holds no checkpoint.")
    if which == "latest":
        return present
    best = retention.best([checkpoint.step for checkpoint in present])
    if best is None:
        raise CheckpointError(f"No checkpoint in {place} has been validated, so none is the best.")
    return [checkpoint for checkpoint in present if checkpoint.step == best]


def first_readable(
    checkpoints: Iterable[Checkpoint], read: Callable[[Checkpoint], _T]
) -> tuple[Checkpoint, _T, list[DamagedCheckpointError]]:
    """The first checkpoint that `read` accepts, what it read, and the errors of those before."""
    errors: list[DamagedCheckpointError] = []
    for checkpoint in checkpoints:
        try:
            return checkpoint, read(checkpoint), errors
        except DamagedCheckpointError as error:
            errors.append(error)
    listed = "".join(f"\n  {error}" for error in errors[:5])
    raise DamagedCheckpointError(f"No checkpoint can be read:{listed}")


def _open(
    path: str | os.PathLike[str], which: str, read: Callable[[Checkpoint], _T]
) -> tuple[Checkpoint, _T]:
    attempts = 0
    while True:
        listed = candidates(path, which)
        try:
            checkpoint, content, errors = first_readable(listed, read)
        except DamagedCheckpointError:
            # A run that is still training may have replaced the files meanwhile.
            attempts += 1
            if attempts == _ATTEMPTS or candidates(path, which) == listed:
                raise
            continue
        for error in errors:
            logger.warning("%s. Using %s.", error, checkpoint.prefix.name)
        return checkpoint, content


def find_checkpoint(path: str | os.PathLike[str], which: str = "latest") -> Checkpoint:
    """The "latest" or "best" checkpoint of a folder, or the one that a prefix or file names."""
    return _open(path, which, Checkpoint.variables)[0]


def read_checkpoint(
    path: str | os.PathLike[str], which: str = "latest"
) -> tuple[Checkpoint, dict[str, np.ndarray]]:
    """As `find_checkpoint`, with the values. Once read, they outlive the files."""
    return _open(path, which, Checkpoint.read)
