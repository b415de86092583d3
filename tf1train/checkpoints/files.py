"""One checkpoint as files on disk: a V2 bundle, or the single file or shards of V1."""

import contextlib
import dataclasses
import math
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from tf1train.errors import CheckpointError

STATE_FILE = "checkpoint"
# Saving to "folder/" leaves the prefix no name, so its index file stands for it.
NAMELESS = ".index"
# Other names with a dot in front are unfinished writes, or another system's notes on a file.
_LOOKS_HIDDEN = re.compile(r"(\.ckpt(-\d+)?)?\.(index|data-\d{5}-of-\d{5})")
_BUNDLE_FILE = re.compile(r"(.*)\.(?:index|data-\d{5}-of-\d{5})")
_V1_SHARD = re.compile(r"-\d{5}-of-\d{5}$")
_V1_NAME = re.compile(r".+\.ckpt(-\d+)?")
_STEP = re.compile(r"(.*/)?global_step")
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


class DamagedCheckpointError(CheckpointError):
    """The files are there, but truncated, corrupt or incomplete."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    prefix: Path
    files: tuple[Path, ...]

    @property
    def step(self) -> int | None:
        """The number that a `Saver` puts at the end of the name."""
        found = re.search(r"-(\d+)$", self.prefix.name)
        return int(found[1]) if found else None

    def stored_step(self) -> int | None:
        with self._reader() as reader:
            shapes = reader.get_variable_to_shape_map()
            names = [
                name for name in shapes if _STEP.fullmatch(name) and math.prod(shapes[name]) == 1
            ]
            return int(np.ravel(reader.get_tensor(min(names, key=len)))[0]) if names else None

    def variables(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        """The shape and the TensorFlow type of each variable."""
        with self._reader() as reader:
            types = reader.get_variable_to_dtype_map()
            shapes = reader.get_variable_to_shape_map()
            return {name: (tuple(shapes[name]), types[name]) for name in sorted(shapes)}

    def read(self) -> dict[str, np.ndarray]:
        """Every variable's value. Reading a V2 bundle verifies its checksums."""
        import tensorflow.compat.v1 as tf

        with self._reader() as reader:
            types = reader.get_variable_to_dtype_map()
            types = {name: dtype for name, dtype in types.items() if dtype.is_numpy_compatible}
            with contextlib.suppress(tf.errors.UnimplementedError):
                return {name: np.asarray(reader.get_tensor(name)) for name in types}
            # Only the op can join the partitions in a V1 file.
            session = tf.Session(graph=tf.Graph(), config=tf.ConfigProto(device_count={"GPU": 0}))
            with self.readable_prefix() as prefix, session:
                tensors = tf.raw_ops.RestoreV2(
                    prefix=prefix,
                    tensor_names=list(types),
                    shape_and_slices=[""] * len(types),
                    dtypes=list(types.values()),
                )
                return dict(zip(types, map(np.asarray, session.run(tensors)), strict=True))

    @contextlib.contextmanager
    def readable_prefix(self) -> Iterator[str]:
        """A prefix for TensorFlow, which takes any path as a glob pattern."""
        sharded = any(_V1_SHARD.search(f.name) and ".data-" not in f.name for f in self.files)
        pattern = "-?????-of-?????" if sharded else ""
        name = "" if self.prefix.name == NAMELESS else self.prefix.name
        if not re.search(r"[][*?\\]", str(self.prefix)):
            yield os.path.join(self.prefix.parent, name + pattern)
            return
        with tempfile.TemporaryDirectory() as folder:
            for file in self.files:
                Path(folder, "ckpt" + file.name[len(name) :]).symlink_to(file)
            yield os.path.join(folder, "ckpt" + pattern)

    @contextlib.contextmanager
    def _reader(self) -> Iterator[Any]:
        import tensorflow.compat.v1 as tf

        try:
            with self.readable_prefix() as prefix:
                reader = tf.train.NewCheckpointReader(prefix)
                # A corrupt index reads as an empty one.
                if not reader.get_variable_to_shape_map():
                    raise ValueError("its index lists no variable")
                yield reader
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            cause = str(getattr(error, "message", error)).strip().partition("\n")[0]
            self._require_access()
            state = "incomplete" if "No such file" in cause else "damaged"
            raise DamagedCheckpointError(
                f"{self.prefix} is {state} ({cause})", file=self.prefix, cause=cause
            ) from error

    def _require_access(self) -> None:
        """TensorFlow's errors do not tell a file that it may not open from one that is corrupt."""
        for file in self.files:
            try:
                file.open("rb").close()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise CheckpointError(
                    f"Cannot read {file}: {error.strerror}.", file=file, cause=error.strerror
                ) from error


def list_checkpoints(folder: Path, *, also: str | None = None) -> list[Checkpoint]:
    """The checkpoints in `folder`, damaged ones included, by name.

    Only files whose names suggest one are opened to see if they are V1 checkpoints; `also` adds a
    name to those.
    """
    folder = Path(os.path.abspath(folder))
    names = set(os.listdir(folder)) if folder.is_dir() else set()
    announced = announced_name(folder)
    groups: dict[str, list[Path]] = {}
    for name in sorted(names):
        stem = _V1_SHARD.sub("", name)
        if name.startswith(".") and not _LOOKS_HIDDEN.fullmatch(name):
            continue
        if bundle := _BUNDLE_FILE.fullmatch(name):
            groups.setdefault(bundle[1] or NAMELESS, []).append(folder / name)
        elif (_V1_NAME.fullmatch(stem) and (folder / name).is_file()) or (
            (stem in (also, announced) or f"{stem}.meta" in names or "model" in stem.lower())
            and _is_table(folder / name)
        ):
            groups.setdefault(stem, []).append(folder / name)
    return [Checkpoint(folder / name, tuple(files)) for name, files in groups.items()]


def checkpoint_at(path: Path) -> Checkpoint | None:
    """The checkpoint that has `path` as its prefix or as one of its files."""
    bundle = _BUNDLE_FILE.fullmatch(path.name)
    name = bundle[1] if bundle else _V1_SHARD.sub("", path.name.removesuffix(".meta"))
    name = name or NAMELESS
    found = [c for c in list_checkpoints(path.parent, also=name) if c.prefix.name == name]
    return found[0] if found else None


def announced_name(folder: Path) -> str | None:
    """The newest checkpoint's name by the `checkpoint` file, which may be from another machine."""
    with contextlib.suppress(OSError, ValueError, text_format.ParseError):
        # TensorFlow's message class for this file would take seconds to import.
        tokens = text_format.Tokenizer((folder / STATE_FILE).read_text("utf-8-sig").splitlines())
        while not tokens.AtEnd():
            if tokens.TryConsume("model_checkpoint_path") and tokens.TryConsume(":"):
                name = re.split(r"[/\\]", tokens.ConsumeString())[-1]
                return NAMELESS if name in ("", ".") else name
            tokens.NextToken()
    return None


def looks_like_checkpoint(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a checkpoint's prefix, one of its files, or a folder that holds one."""
    place = Path(path)
    if place.name == STATE_FILE and place.is_file():
        place = place.parent
    found = list_checkpoints(place) if place.is_dir() else [checkpoint_at(place)]
    return any(".data-" in f.name or _is_table(f) for c in found if c for f in c.files)


def _is_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-len(_TABLE_MAGIC), os.SEEK_END)
            return file.read() == _TABLE_MAGIC
    except OSError:
        return False
