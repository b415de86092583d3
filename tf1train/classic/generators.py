"""Endless generators of cover and stego pairs."""

import itertools
import random
from collections.abc import Iterable, Iterator

import numpy as np

from tf1train.classic.chunks import Chunk
from tf1train.data.formats.folders import match_pairs
from tf1train.data.images import read_image
from tf1train.data.types import PathLike
from tf1train.errors import UserError


def gen_flip_and_rot(
    cover_dir: PathLike, stego_dir: PathLike, thread_idx: int = 0, n_threads: int = 1
) -> Iterator[Chunk]:
    """Shuffled pairs, with one flip and rotation for both images. `random.seed` fixes them.

    Every thread goes through all pairs. Images that are not square turn by 0 or 180 degrees.
    """
    paths = match_pairs(cover_dir, stego_dir, also=(".mat",))
    epochs = (random.sample(paths, len(paths)) for _ in itertools.count())
    for images, labels in _read_pairs(itertools.chain.from_iterable(epochs)):
        square = images.shape[1] == images.shape[2]
        turned = np.rot90(images, random.randrange(0, 4, 1 if square else 2), axes=(1, 2))
        yield [turned[:, :, ::-1] if random.random() < 0.5 else turned, labels]


def gen_valid(
    cover_dir: PathLike, stego_dir: PathLike, thread_idx: int = 0, n_threads: int = 1
) -> Iterator[Chunk]:
    """The pairs as stored, in the order of their names. Threads share them out."""
    paths = match_pairs(cover_dir, stego_dir, also=(".mat",))
    yield from _read_pairs(itertools.cycle(paths[thread_idx::n_threads]))


def _read_pairs(pairs: Iterable[tuple[str, str]]) -> Iterator[Chunk]:
    first: tuple[str, tuple[int, ...]] | None = None
    for paths in pairs:
        images = [_read_grey(path) for path in paths]
        first = first or (paths[0], images[0].shape)
        for path, image in zip(paths, images, strict=True):
            if image.shape != first[1]:
                raise UserError(
                    f"{path} has the size {image.shape}, but {first[0]} has {first[1]}. "
                    "All images must have one size."
                )
        yield [np.stack(images)[..., None], np.array([0, 1], np.uint8)]


def _read_grey(path: str) -> np.ndarray:
    """Nothing is converted or rounded, since that would erase the payload."""
    image = _read_mat(path) if path.lower().endswith(".mat") else read_image(path)
    if image.ndim != 2:
        raise UserError(f"{path} is not a grey image: its shape is {image.shape}.")
    return image if image.dtype == np.uint8 else image.astype(np.float32, copy=False)


def _read_mat(path: str) -> np.ndarray:
    try:
        from scipy.io import loadmat
    except ImportError:
        raise UserError(f"Reading {path} needs SciPy: pip install scipy") from None
    try:
        stored = loadmat(path)
    except Exception as error:  # SciPy raises several types for a damaged or v7.3 file.
        raise UserError(f"Cannot read {path}: {error}") from None
    if "im" not in stored:
        names = [name for name in stored if not name.startswith("__")]
        raise UserError(f"{path} has no array named 'im', only {names}.")
    return np.asarray(stored["im"], np.float32)
