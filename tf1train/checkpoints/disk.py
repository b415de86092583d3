"""Writing in a run folder: its lock, and a full or read-only disk explained."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tf1train.durable import replacing, sync
from tf1train.errors import CheckpointError

_LOCK_FILE = ".lock"


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Explains a full or read-only disk."""
    try:
        yield
    except OSError as error:
        raise write_error(folder, error.strerror or str(error)) from error


def write_error(folder: Path, cause: str) -> CheckpointError:
    return CheckpointError(
        f"Cannot write to {folder}: {cause}. Earlier checkpoints are intact. Free some space, or "
        "copy the folder to a writable disk, and start again."
    )


def replace_text(path: Path, text: str) -> None:
    """Leaves either the old content or the new, whenever the process dies."""
    with writing(path.parent), replacing(path) as file:
        file.write(text.encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates `folder` and keeps other writers out. The kernel frees the lock of a dead process."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        sync(folder.parent)
        descriptor = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CheckpointError(
                f"Another process is training in {folder}. Stop it, or choose another folder."
            ) from None
        yield
    finally:
        os.close(descriptor)
