"""Images in a folder for each class, or in `cover/` and `stego/`."""

import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np

from tf1train.data import images
from tf1train.data.examples import FileExamples, PathList
from tf1train.data.formats.names import list_folder, read_start
from tf1train.data.types import PathLike
from tf1train.errors import UserError

logger = logging.getLogger(__name__)

PAIR_CLASSES = ("cover", "stego")


def is_image(folder: str, name: str) -> bool:
    """A file named as an image counts unopened: if it is not one, it is a bad example."""
    return name.lower().endswith(images.SUFFIXES) or bool(
        images.image_format(read_start(os.path.join(folder, name), images.SIGNATURE_BYTES))
    )


def find_images(
    folder: str, *, ignored: list[str] | None = None, also: tuple[str, ...] = ()
) -> Iterator[str]:
    """The images at any depth, relative to `folder`, in an order that every machine agrees on."""

    def walk(prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        here = os.path.join(folder, prefix)
        real = os.path.realpath(here)
        if real in ancestors:
            return
        files, folders = list_folder(here)
        for name in files:
            if is_image(here, name) or name.lower().endswith(also):
                yield prefix + name
            elif ignored is not None:
                ignored.append(os.path.join(here, name))
        for name in folders:
            yield from walk(f"{prefix}{name}/", ancestors | {real})

    return walk("", frozenset())


def holds_images(folder: str) -> bool:
    return next(find_images(folder), None) is not None


def holds_pairs(folder: str) -> bool:
    return len(_pair_folders(folder)) == len(PAIR_CLASSES)


def _pair_folders(folder: str) -> list[str]:
    return sorted((n for n in list_folder(folder)[1] if n.lower() in PAIR_CLASSES), key=str.lower)


def read_class_folders(root: str) -> FileExamples:
    paths, counts = PathList(), {}
    files, folders = list_folder(root)
    ignored: list[str] = []
    for name in folders:
        before = len(paths)
        for path in find_images(os.path.join(root, name), ignored=ignored):
            paths.append(f"{name}/{path}")
        if len(paths) > before:
            counts[name] = len(paths) - before
        else:
            logger.warning("Ignoring %s, which holds no images.", os.path.join(root, name))
    loose = [os.path.join(root, name) for name in files if is_image(root, name)]
    if loose and not counts:
        raise UserError(
            f"The images in {root} have no labels. Put them in a folder for each class, or give "
            "a list file with a path and a label on each line."
        )
    _mention(ignored, "not images of a known format")
    _mention(loose, "in no class folder")
    labels = np.repeat(np.arange(len(counts)), list(counts.values()))
    return FileExamples(root, paths, labels, tuple(counts))


def read_pairs(root: str) -> FileExamples:
    cover, stego = _pair_folders(root)
    if others := [name for name in list_folder(root)[1] if name not in (cover, stego)]:
        logger.warning("Ignoring the other folders in %s: %s.", root, ", ".join(others))
    paths = PathList()
    for first, second in _match(os.path.join(root, cover), os.path.join(root, stego), ()):
        paths.append(f"{cover}/{first}")
        paths.append(f"{stego}/{second}")
    return FileExamples(root, paths, np.arange(len(paths)) % 2, PAIR_CLASSES, group_size=2)


def match_pairs(
    cover_dir: PathLike, stego_dir: PathLike, *, also: tuple[str, ...] = ()
) -> list[tuple[str, str]]:
    """The sorted (cover, stego) paths. `also` admits suffixes that are not images', like .mat."""
    folders = os.fspath(cover_dir), os.fspath(stego_dir)
    return [
        (os.path.join(folders[0], cover), os.path.join(folders[1], stego))
        for cover, stego in _match(*folders, also)
    ]


def _match(cover_dir: str, stego_dir: str, also: tuple[str, ...]) -> list[tuple[str, str]]:
    """Pairs by name, whatever the suffixes."""
    for folder in (cover_dir, stego_dir):
        if not os.path.isdir(folder):
            raise UserError(f"There is no folder {folder}.")
    covers, stegos = (list(find_images(folder, also=also)) for folder in (cover_dir, stego_dir))
    if not covers and not stegos:
        raise UserError(f"{cover_dir} and {stego_dir} hold no images.")
    if covers == stegos:
        return list(zip(covers, stegos, strict=True))
    by_stem = _by_stem(cover_dir, covers), _by_stem(stego_dir, stegos)
    for own, other, here, there in (
        (*by_stem, cover_dir, stego_dir),
        (*by_stem[::-1], stego_dir, cover_dir),
    ):
        if lonely := [name for stem, name in own.items() if stem not in other]:
            more = f" (nor have {len(lonely) - 1} more)" if len(lonely) > 1 else ""
            raise UserError(
                f"{os.path.join(here, lonely[0])} has no image of the same name in {there}{more}. "
                "Add its partner, or remove it."
            )
    return [(name, by_stem[1][stem]) for stem, name in by_stem[0].items()]


def _by_stem(folder: str, names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        first = found.setdefault(os.path.splitext(name)[0], name)
        if first != name:
            raise UserError(f"{first} and {name} in {folder} compete for one partner. Remove one.")
    return found


def _mention(paths: Sequence[str], reason: str) -> None:
    if paths:
        logger.warning("Ignoring %d files that are %s, such as %s.", len(paths), reason, paths[0])
