"""Which file holds a graph. Commands ask this before TensorFlow loads."""

import contextlib
import os
import re
from pathlib import Path

from tf1train.checkpoints.files import (
    NAMELESS,
    checkpoint_at,
    list_checkpoints,
    looks_like_checkpoint,
)
from tf1train.errors import CheckpointError

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_FROZEN_SUFFIXES = (".pb", ".pbtxt", ".pb.txt", ".graphdef", ".frozen")
_HDF5_SUFFIXES = (".h5", ".hdf5")
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


def whole_model_at(path: str | os.PathLike[str]) -> Path | None:
    """The SavedModel's file, frozen graph or Keras file that `path` means, if no checkpoint."""
    place = Path(path).expanduser()
    if not place.is_dir():
        is_named_so = place.name.lower().endswith(_FROZEN_SUFFIXES)
        is_named_so |= place.suffix == ".meta" and not checkpoint_at(place)
        return place if place.is_file() and (is_named_so or is_keras_file(place)) else None
    if list_checkpoints(place):
        return None
    found = _saved_models([place]) or sorted(place.glob("*.[pP][bB]"))
    # An estimator, and TensorFlow Serving, keep each version in a folder with a number.
    versions = [folder for folder in place.iterdir() if folder.name.isdecimal()]
    found = found or _saved_models(sorted(versions, key=lambda folder: -int(folder.name)))
    if len(found) > 1:
        raise CheckpointError(f"{place} holds {', '.join(file.name for file in found)}. Name one.")
    return found[0] if found else None


def is_keras_file(file: Path) -> bool:
    """Programs gave them any name, such as `best.model`."""
    with contextlib.suppress(OSError), file.open("rb") as content:
        if content.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC:
            return True
    return file.suffix.lower() in _HDF5_SUFFIXES


def looks_like_model(path: str | os.PathLike[str]) -> bool:
    return looks_like_checkpoint(path) or whole_model_at(path) is not None


def graph_beside(prefix: Path) -> Path | None:
    """A checkpoint's `.meta` file. Many programs wrote one for the first checkpoint only."""
    name = "" if prefix.name == NAMELESS else prefix.name
    series = re.escape(re.sub(r"-\d+$", "", name))
    others = (re.fullmatch(rf"{series}(?:-(\d+))?\.meta", n) for n in os.listdir(prefix.parent))
    newest_first = sorted(filter(None, others), key=lambda found: -int(found[1] or 0))
    names = [f"{name}.meta", *(found[0] for found in newest_first), "graph.pbtxt"]
    return next(filter(Path.is_file, (prefix.parent / one for one in names)), None)


def variables_beside(file: Path) -> Path:
    """The prefix of a SavedModel's checkpoint."""
    return file.parent / "variables" / "variables"


def checkpoint_of(whole: Path) -> Path | None:
    """None for a frozen graph, and for a SavedModel without variables."""
    prefix = variables_beside(whole)
    return prefix if whole.name in SAVED_MODEL_FILES and checkpoint_at(prefix) else None


def _saved_models(folders: list[Path]) -> list[Path]:
    files = (folder / name for folder in folders for name in SAVED_MODEL_FILES)
    return [file for file in files if file.is_file()][:1]
