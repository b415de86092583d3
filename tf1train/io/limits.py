"""Sizes past which a request is a slip or a bomb, and is refused before anything is allocated."""

import math
import os
from collections.abc import Sequence

from tf1train.errors import UserError

MAX_CLASSES = 4_000_000
MAX_IMAGE_SIZE = 16_384
MAX_PAD = 1_024
MAX_BATCH_SIZE = 65_536
MAX_BATCH_VALUES = 2**31
MAX_ARRAY_BYTES = 32 * 2**30
# The most that a protocol buffer holds.
MAX_GRAPH_BYTES = 2**31 - 1
MAX_GRAPH_NODES = 1_000_000
# A compressed file may unpack to this many bytes, or to so many times its size if that is more.
ALWAYS_UNPACKED_BYTES = 2**30
MAX_PACKING_RATIO = 250


def check_batch(count: int, shape: Sequence[int], *, pad: int = 0) -> None:
    """`count` is over all of a process's towers, and `shape` is an image's."""
    height, width, channels = shape[0] + 2 * pad, shape[1] + 2 * pad, shape[2]
    if (values := count * height * width * channels) > MAX_BATCH_VALUES:
        raise UserError(
            f"A step of {count:,} images of {height}×{width}×{channels} has {values:,} values, "
            f"over the limit of {MAX_BATCH_VALUES:,}. Lower --batch_size or --image_size"
            f"{' or --pad_crop' * bool(pad)}."
        )


def check_logits(count: int, classes: int) -> None:
    if count * classes > MAX_BATCH_VALUES:
        raise UserError(
            f"A step of {count:,} examples in {classes:,} classes has {count * classes:,} logits, "
            f"over the limit of {MAX_BATCH_VALUES:,}. Lower --batch_size or --num_classes."
        )


def check_unpacking(where: str, packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise UserError(
            f"{where} unpacks from {packed:,} to {unpacked:,} bytes, over the limit of "
            f"{MAX_PACKING_RATIO} times its size. If that is right, store it uncompressed."
        )


def check_graph_file(file: os.PathLike[str]) -> None:
    if (size := os.stat(file).st_size) > MAX_GRAPH_BYTES:
        raise UserError(
            f"{file} has {size:,} bytes, over the limit of {MAX_GRAPH_BYTES:,} for a graph. "
            "TensorFlow writes none so large."
        )


def check_constants(where: str, size: int) -> None:
    if size > 2 * MAX_GRAPH_BYTES:
        raise UserError(
            f"{where} has constants that unpack to {size:,} bytes, over the limit of "
            f"{2 * MAX_GRAPH_BYTES:,}."
        )


def check_arrays(
    where: str, size: int, advice: str = "Save the images as files or TFRecords."
) -> None:
    """For arrays that are held in memory at once."""
    memory = math.prod(map(os.sysconf, ("SC_PAGE_SIZE", "SC_PHYS_PAGES")))
    if size > min(MAX_ARRAY_BYTES, memory):
        bound = "the limit" if memory >= MAX_ARRAY_BYTES else "the limit, this machine's memory,"
        raise UserError(
            f"{where} holds {size:,} bytes of arrays, over {bound} of "
            f"{min(MAX_ARRAY_BYTES, memory):,}. {advice}"
        )
