"""A model's inputs and outputs as `.npz` or `.npy` files, with no pickles either way."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tf1train.errors import UserError
from tf1train.io import limits, outputs
from tf1train.io.text import printable


def read(path: Path) -> dict[str, np.ndarray] | np.ndarray:
    try:
        with path.open("rb") as file:
            is_bare = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
            file.seek(0)
            if is_bare:
                return np.lib.format.read_array(file, allow_pickle=False)
            with zipfile.ZipFile(file) as archive:
                return _read_all(path, archive)
    except (ValueError, EOFError, MemoryError, zlib.error, zipfile.BadZipFile) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds Python objects, which are never unpickled. Save arrays of numbers, "
                "or of text with dtype=str or dtype=bytes."
            ) from None
        raise UserError(
            f"{path} is damaged, or not a file of numpy.savez or numpy.save ({error})."
        ) from None


def write(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """A path that ends in `.npy` takes the only array."""
    plain = {name: _plain(name, array) for name, array in arrays.items()}
    with outputs.replacing_file(path) as file:
        if is_for_one(path):
            [array] = plain.values()
            np.lib.format.write_array(file, array, allow_pickle=False)
            return
        # `numpy.savez` would take an output named `file` for its own parameter.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in plain.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def is_for_one(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _read_all(path: Path, archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    size = sum(member.file_size for member in archive.infolist())
    limits.check_unpacking(str(path), path.stat().st_size, size)
    limits.check_arrays(str(path), size, "Split it into several files.")
    arrays = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def _plain(name: str, array: np.ndarray) -> np.ndarray:
    """In a type that NumPy's files have."""
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype != object:
        return array
    if any(text.endswith(b"\0") for text in array.flat):
        raise UserError(
            f"The output {printable(name)} has strings that end in a zero byte, which NumPy's "
            "files would lose. Call tf1train.load_graph from Python."
        )
    return array.astype(bytes)
