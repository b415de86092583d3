"""Writes that survive a crash, and the lock on a run folder."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tf1train.errors import CheckpointError

TEMPORARY_SUFFIX = ".writing"
_LOCK_FILE = ".lock"


def sync(path: Path) -> None:
    """Forces a file's content, or a folder's entries, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
    temporary = path.with_name(f".{path.name}{TEMPORARY_SUFFIX}")
    with writing(path.parent):
        try:
            temporary.write_text(text, encoding="utf-8")
            sync(temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        sync(path.parent)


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
