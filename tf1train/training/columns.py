"""One output of a pass, growing batch by batch in memory or in a file."""

import os
import tempfile
from pathlib import Path
from typing import IO

import numpy as np


class Column:
    """Joins arrays along axis 0. With `path`, they go straight into that `.npy` file."""

    def __init__(self, name: str, path: Path | None) -> None:
        self._name = name
        self._path = path
        self._parts: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._like: np.ndarray | None = None
        self._rows = 0
        self.bytes_in_memory = 0

    def append(self, part: np.ndarray) -> None:
        if self._like is None:
            self._like = np.empty((0, *part.shape[1:]), part.dtype)
        if part.shape[1:] != self._like.shape[1:]:
            raise ValueError(
                f"The examples of the output {self._name!r} changed shape from "
                f"{self._like.shape[1:]} to {part.shape[1:]}. Check batch_axis, or pad them."
            )
        if self._fixed_width and part.dtype != self._like.dtype:
            raise ValueError(
                f"The output {self._name!r} changed type from {self._like.dtype} to {part.dtype}."
            )
        # A function may return the same buffer each time.
        self._parts.append(part.copy())
        self._rows += len(part)
        self.bytes_in_memory += part.nbytes if self._fixed_width else 0
        if self._path or self._file:
            self.spill()

    def spill(self) -> None:
        """Moves the rows to disk, and those to come too. Strings stay in memory."""
        if not self._fixed_width:
            return
        if self._file is None:
            self._file = self._open()
            self._write_header(self._file)
        for part in self._parts:
            self._file.write(part.tobytes())
        self._parts.clear()
        self.bytes_in_memory = 0

    def finish(self) -> np.ndarray:
        """All rows. Those on disk come as a read-only memory map."""
        if self._file is None or self._like is None:
            joined = np.concatenate(self._parts)
            if self._path:
                # Byte strings need no pickle to load.
                plain = joined.dtype.hasobject and all(isinstance(s, bytes) for s in joined.flat)
                np.save(self._path, joined.astype(bytes) if plain else joined)
            return joined
        # NumPy leaves room in a header for the first dimension to grow.
        self._file.seek(0)
        self._write_header(self._file)
        offset = self._file.tell()
        self._file.flush()
        if self._path:
            os.fsync(self._file.fileno())
            os.replace(self._file.name, self._path)
        shape = (self._rows, *self._like.shape[1:])
        if 0 in shape:
            return np.empty(shape, self._like.dtype)
        return np.memmap(self._file, self._like.dtype, "r", offset, shape)

    def close(self) -> None:
        """Removes an unfinished file. A memory map outlives this."""
        if self._file:
            if self._path:
                Path(self._file.name).unlink(missing_ok=True)
            self._file.close()

    @property
    def _fixed_width(self) -> bool:
        return self._like is not None and self._like.dtype.kind not in "OSU"

    def _open(self) -> IO[bytes]:
        if self._path:
            return self._path.with_name(f".{self._path.name}.partial").open("w+b")
        return tempfile.TemporaryFile()

    def _write_header(self, file: IO[bytes]) -> None:
        assert self._like is not None
        header = np.lib.format.header_data_from_array_1_0(self._like)
        shape = (self._rows, *self._like.shape[1:])
        np.lib.format.write_array_header_1_0(file, {**header, "shape": shape})
