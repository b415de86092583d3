"""Writes splits as shuffled TFRecord shards with the ImageNet keys."""

import contextlib
import io
import json
import math
import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import IO

import numpy as np
from PIL import Image

from tf1train.data import images
from tf1train.data.bad_examples import BadExampleError, advice
from tf1train.data.examples import spread
from tf1train.data.formats.names import is_clutter
from tf1train.data.formats.record_files import frame
from tf1train.data.formats.record_schema import serialize
from tf1train.data.formats.records import FORMAT_VERSION, MANIFEST, UNFINISHED_MARKER
from tf1train.data.order import EpochOrder
from tf1train.data.scanning import map_examples
from tf1train.data.split import Split
from tf1train.data.types import Stored
from tf1train.durable import sync
from tf1train.errors import UserError

_SHARD_BYTES = 128 * 2**20
_CLASS_FILE = "labels.txt"
_OWN_FILE = re.compile(r"\.?(train|validation|test|data)-\d{5,}-of-\d{5,}(\.partial)?")


def write_shards(
    splits: Mapping[str, Split],
    class_names: Sequence[str],
    folder: str,
    *,
    num_shards: int | None = None,
    seed: int = 0,
    skip: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
) -> dict[str, tuple[int, int]]:
    """Returns each split's numbers of examples and of shards.

    Shards are hidden until all are complete, and a marker stands in the folder until the end.
    """
    _prepare(folder, overwrite)
    written, shards = {}, []
    for name, split in splits.items():
        groups = len(split) // split.group_size
        total = min(num_shards or _shards_for(split), groups)
        names = [f"{name}-{number:05d}-of-{total:05d}" for number in range(total)]
        records = _records(split, class_names, seed=seed, skip=skip, threads=threads)
        count = 0
        for number, shard in enumerate(names):
            with _synced(os.path.join(folder, f".{shard}.partial")) as file:
                for _ in range(groups * number // total, groups * (number + 1) // total):
                    group = next(records)
                    file.writelines(map(frame, group))
                    count += len(group)
        records.close()
        if not count:
            raise UserError(f"No example of the {name} split can be read.")
        written[name] = count, total
        shards += names

    manifest = {
        "format_version": FORMAT_VERSION,
        "class_names": list(class_names),
        "group_size": next(iter(splits.values())).group_size,
        "counts": {name: count for name, (count, _) in written.items()},
        "shards": shards,
    }
    with _synced(os.path.join(folder, MANIFEST)) as file:
        file.write(json.dumps(manifest, indent=1).encode())
    with _synced(os.path.join(folder, _CLASS_FILE)) as file:
        file.writelines(_text(f"{index}:{name}\n") for index, name in enumerate(class_names))
    for shard in shards:
        os.replace(os.path.join(folder, f".{shard}.partial"), os.path.join(folder, shard))
    sync(folder)
    os.remove(os.path.join(folder, UNFINISHED_MARKER))
    return written


def _prepare(folder: str, overwrite: bool) -> None:
    """Leaves a folder that holds only the marker. Only a conversion's files are ever deleted."""
    if os.path.isfile(folder):
        raise UserError(f"{folder} is a file. --output_dir must be a new or an empty folder.")
    os.makedirs(folder, exist_ok=True)
    names = os.listdir(folder)
    unfinished = UNFINISHED_MARKER in names
    if MANIFEST in names and not unfinished and not overwrite:
        raise UserError(f"{folder} holds a finished conversion. --overwrite replaces it.")
    if MANIFEST not in names and not unfinished and not all(map(is_clutter, names)):
        raise UserError(f"{folder} holds other files. --output_dir must be new or empty.")
    with _synced(os.path.join(folder, UNFINISHED_MARKER)) as file:
        file.write(b"tf1train convert is still writing here, or was interrupted. Run it again.\n")
    sync(folder)
    for name in names:
        if _OWN_FILE.fullmatch(name) or name in (MANIFEST, _CLASS_FILE):
            os.remove(os.path.join(folder, name))


def _shards_for(split: Split) -> int:
    sizes = [0]
    for index in spread(len(split), 32):
        with contextlib.suppress(BadExampleError):
            stored = split.read(index)
            sizes.append(len(stored) if isinstance(stored, bytes) else stored.size)
    return max(1, math.ceil(np.mean(sizes) * len(split) / _SHARD_BYTES))


def _records(
    split: Split, class_names: Sequence[str], *, seed: int, skip: bool, threads: int | None
) -> Generator[list[bytes], None, None]:
    """The shuffled groups' records. A group with a bad example is empty."""
    order = EpochOrder(len(split), group_size=split.group_size, seed=seed)
    results = map_examples(_encode, split, order.indices(np.arange(len(split))), threads=threads)
    for group in zip(*[results] * split.group_size, strict=True):
        records = []
        for index, result in group:
            if not isinstance(result, BadExampleError):
                label = int(split.labels[index])
                labels: dict[str, bytes | int] = {
                    "image/class/label": label,
                    "image/class/text": _text(class_names[label]),
                    "image/filename": _text(os.path.basename(split.describe(index))),
                }
                records.append(serialize(result | labels))
            elif skip:
                split.note_skipped(index, result)
            else:
                raise UserError(advice(split.describe(index), result))
        yield records if len(records) == len(group) else []


def _encode(stored: Stored) -> dict[str, bytes | int]:
    """JPEGs and plain PNGs stay as they are. The rest become PNGs, which TensorFlow reads."""
    pixels = images.decode(stored)
    header = images.read_header(stored)
    if not (isinstance(stored, bytes) and (header.format == "JPEG" or header.plain)):
        buffer = io.BytesIO()
        images.to_pillow(pixels).save(buffer, "PNG", compress_level=3)
        stored = buffer.getvalue()
    # The size that TensorFlow will decode, which is before any EXIF orientation.
    width, height = Image.open(io.BytesIO(stored)).size
    return {
        "image/encoded": stored,
        "image/format": b"jpeg" if header.format == "JPEG" else b"png",
        "image/height": height,
        "image/width": width,
        "image/channels": pixels.shape[2],
    }


def _text(text: str) -> bytes:
    return text.encode(errors="replace")


@contextlib.contextmanager
def _synced(path: str) -> Iterator[IO[bytes]]:
    try:
        with open(path, "wb") as file:
            yield file
        sync(path)
    except OSError as error:
        raise UserError(f"Cannot write in {os.path.dirname(path)}: {error.strerror}.") from None
