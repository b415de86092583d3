"""Files that hold many images of one size: IDX, CIFAR's binary files and `.npz`."""

import dataclasses
import functools
import gzip
import math
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO

import numpy as np

from tf1train.data.bad_examples import BadExampleError, check_pixels
from tf1train.data.examples import ArrayExamples, Source
from tf1train.data.formats.names import group_by_split, read_start, split_within
from tf1train.data.types import Array, Pixels
from tf1train.errors import UserError

IDX_NAME = re.compile(r"images.idx[34].ubyte(\.gz)?$", re.IGNORECASE)
CIFAR_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin$")

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# Its files are named exactly as MNIST's, so Fashion-MNIST is told by its first labels.
_FASHION_STARTS = ("9003027255095579", "9211614657457341")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_PIXELS = 3 * 32 * 32
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "inputs", "features"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}


def idx_source(image_files: Sequence[str]) -> Source:
    # Downloaders leave the unpacked file beside the packed one.
    files = [f for f in image_files if not (f.endswith(".gz") and f[:-3] in image_files)]
    parts = {
        split: functools.partial(_read_idx_part, paths)
        for split, paths in group_by_split(files).items()
    }
    start = "".join(map(str, _read_idx(_label_file(files[0])).ravel()[:16].tolist()))
    return Source("IDX", parts, FASHION_CLASSES if start in _FASHION_STARTS else ())


def cifar_source(files: Sequence[str]) -> Source:
    groups: dict[str, list[str]] = {}
    for path in files:
        groups.setdefault(split_within(os.path.basename(path)) or "train", []).append(path)
    return Source(
        "CIFAR", {s: functools.partial(_read_cifar, paths) for s, paths in groups.items()}
    )


def npz_source(files: Sequence[str], image_key: str | None, label_key: str | None) -> Source:
    """Splits are told by the arrays' names, as in `x_train`, or else by the files'."""
    members: dict[str, list[_NpzPart]] = {}
    class_names: Sequence[str] = ()
    for file_split, paths in group_by_split(files).items():
        for path in paths:
            names = _npz_names(path)
            for split, keys in _npz_keys(path, names, image_key, label_key).items():
                members.setdefault(split or file_split, []).append(_NpzPart(path, *keys))
            for name in {"class_names", "classes", "label_names"}.intersection(names):
                class_names = _npz_array(path, name).astype(str).ravel().tolist()
    parts = {split: functools.partial(_read_npz, found) for split, found in members.items()}
    return Source("npz", parts, class_names)


def as_pixels(array: Array, where: str) -> Pixels:
    """[N, H, W, 1 or 3] uint8 from the layouts and types that images are saved in."""
    shape = array.shape
    if array.ndim == 2 and math.isqrt(shape[1]) ** 2 == shape[1]:
        array = array.reshape(shape[0], math.isqrt(shape[1]), math.isqrt(shape[1]))
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[3] > 4 >= array.shape[1]:
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or not 1 <= array.shape[3] <= 4 or array.dtype.kind not in "buif":
        raise UserError(f"{where} is {array.dtype} of shape {shape}, not [N, H, W(, C)] images.")
    _check_image_size(array.shape[1:3], where)
    array = array[..., : 1 if array.shape[3] < 3 else 3]
    if array.dtype != np.uint8 and array.size:
        low, high = array.min(), array.max()
        if array.dtype == np.uint16 and high > 255:
            array = array >> 8
        elif not 0 <= low <= high <= 255:
            raise UserError(f"{where} has values from {low} to {high}. Save 0 to 255, or 0 to 1.")
        elif array.dtype.kind in "bf":
            array = np.rint(array * np.float32(255 if high <= 1 else 1))
    return np.ascontiguousarray(array, np.uint8)


def _check_image_size(size: Sequence[int], where: str) -> None:
    try:
        check_pixels(*size)
    except BadExampleError as error:
        raise UserError(f"Cannot read the images of {where}: {error}.") from None


def _join(pieces: Sequence[tuple[str, Pixels, Array]]) -> ArrayExamples:
    """One part from each file's name, pixels and labels."""
    columns = []
    for name, pixels, labels in pieces:
        if pixels.shape[1:] != pieces[0][1].shape[1:]:
            raise UserError(f"The images of {name} and {pieces[0][0]} differ in size.")
        columns.append(_as_labels(labels, name))
        if len(labels) != len(pixels):
            raise UserError(f"{name} has {len(pixels)} images, but {len(labels)} labels.")
    labels, vocabulary = np.concatenate(columns), None
    if labels.dtype.kind in "SU":
        words, labels = np.unique(labels, return_inverse=True)
        vocabulary = [os.fsdecode(word) for word in words.tolist()]
    pixels = np.concatenate([piece[1] for piece in pieces]) if len(pieces) > 1 else pieces[0][1]
    examples = ArrayExamples(pixels, labels, [(name, len(piece)) for name, piece, _ in pieces])
    examples.vocabulary = vocabulary
    return examples


def _as_labels(labels: Array, where: str) -> Array:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    whole = labels.dtype.kind != "f" or (np.isfinite(labels) & (labels == np.rint(labels))).all()
    if labels.ndim != 1 or not whole:
        raise UserError(f"The labels of {where} must be a whole number or a name for each image.")
    return labels


def _label_file(image_file: str) -> str:
    folder, name = os.path.split(image_file)
    wanted = re.sub(r"images(.)idx[34]", r"labels\1idx1", name.removesuffix(".gz"), flags=re.I)
    for candidate in (wanted, wanted + ".gz"):
        if os.path.isfile(os.path.join(folder, candidate)):
            return os.path.join(folder, candidate)
    raise UserError(f"{image_file} has no {wanted} beside it.")


def _read_idx_part(paths: Sequence[str]) -> ArrayExamples:
    return _join([(p, as_pixels(_read_idx(p), p), _read_idx(_label_file(p))) for p in paths])


def _read_idx(path: str) -> Array:
    try:
        with gzip.open(path) if read_start(path, 2) == b"\x1f\x8b" else open(path, "rb") as file:
            zero, kind, rank = struct.unpack(">HBB", file.read(4))
            if zero or kind not in _IDX_TYPES or not rank:
                raise UserError(f"{path} is not an IDX file.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            if rank >= 3:
                _check_image_size(shape[1:3], path)
            return _read_exactly(file, shape, np.dtype(_IDX_TYPES[kind]), path)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is truncated or damaged ({error}). Fetch it again.") from None


def _read_exactly(
    file: IO[bytes] | gzip.GzipFile, shape: Sequence[int], dtype: np.dtype[np.generic], where: str
) -> Array:
    """Reads in pieces, so that a header's claim alone allocates nothing."""
    size, data = math.prod(shape) * dtype.itemsize, bytearray()
    while len(data) < size and (piece := file.read(min(size - len(data), 2**24))):
        data += piece
    if len(data) < size:
        have = len(data) * shape[0] // size if shape else 0
        raise UserError(
            f"{where} is truncated: it ends in entry {have} of {shape[:1] and shape[0]}."
        )
    file.read(1)  # Reaching the end makes gzip and zip check their sums.
    return np.frombuffer(data, dtype).reshape(shape)


def _read_cifar(paths: Sequence[str]) -> ArrayExamples:
    pieces = []
    for path in paths:
        data = np.fromfile(path, np.uint8)
        # CIFAR-100 puts a coarse label before the fine one.
        usual = _CIFAR_PIXELS + (1 if "batch" in os.path.basename(path) else 2)
        lengths = [n for n in (usual, _CIFAR_PIXELS + 1, _CIFAR_PIXELS + 2) if len(data) % n == 0]
        if not lengths:
            raise UserError(f"{path} is truncated: it ends in record {len(data) // usual}.")
        records = data.reshape(-1, lengths[0])
        planes = records[:, -_CIFAR_PIXELS:].reshape(-1, 3, 32, 32)
        pieces.append((path, as_pixels(planes, path), records[:, -_CIFAR_PIXELS - 1]))
    return _join(pieces)


@dataclasses.dataclass(frozen=True)
class _NpzPart:
    path: str
    images: str
    labels: str


def _read_npz(parts: Sequence[_NpzPart]) -> ArrayExamples:
    pieces = []
    for part in parts:
        where = f"{part.path}[{part.images}]"
        pixels = as_pixels(_npz_array(part.path, part.images), where)
        pieces.append((where, pixels, _npz_array(part.path, part.labels)))
    return _join(pieces)


def _npz_names(path: str) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    except zipfile.BadZipFile:
        raise UserError(f"{path} is truncated, or is not an .npz file.") from None


def _npz_keys(
    path: str, names: Sequence[str], image_key: str | None, label_key: str | None
) -> dict[str | None, tuple[str, str]]:
    """The names of the image and label arrays of each split."""

    def named(key: str | None, words: set[str], positional: str) -> dict[str | None, str]:
        if key and key in names:
            return {None: key}
        found = {}
        for name in names:
            rest = re.sub(r"training|train|validation|valid|val|test", "", name.lower()).strip(
                "_- "
            )
            if rest in ({key.lower()} if key else {*words, positional}):
                found[split_within(re.sub(r"^[xy]|[xy]$", "", name.lower()))] = name
        return found

    pixels, labels = (
        named(image_key, _IMAGE_WORDS, "arr_0"),
        named(label_key, _LABEL_WORDS, "arr_1"),
    )
    keys = {split: (name, labels[split]) for split, name in pixels.items() if split in labels}
    if not keys:
        raise UserError(
            f"Cannot tell the images and the labels in {path}. Its keys: {', '.join(names)}. "
            "Name them with --image_key and --label_key."
        )
    return keys


def _npz_array(path: str, name: str) -> Array:
    where = f"{path}[{name}]"
    try:
        with zipfile.ZipFile(path) as archive, archive.open(name + ".npy") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, fortran, dtype = read(file)
            if dtype.hasobject:
                raise UserError(
                    f"{where} holds pickled Python objects, and unpickling can run code. "
                    "Save it as an array of numbers or strings."
                )
            if len(shape) >= 3:
                _check_image_size(sorted(shape[1:])[-2:], where)
            array = _read_exactly(file, shape[::-1] if fortran else shape, dtype, where)
            return array.T if fortran else array
    except (ValueError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"{where} is truncated or damaged ({error}).") from None
