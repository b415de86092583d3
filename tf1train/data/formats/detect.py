"""Tells a data set's format from what lies at its path."""

import dataclasses
import difflib
import functools
import os
from collections.abc import Sequence

from tf1train.data.classes import some_of
from tf1train.data.examples import UNSPLIT, Source
from tf1train.data.formats import arrays, folders, lists, records
from tf1train.data.formats.names import (
    group_by_split,
    list_folder,
    read_class_names,
    read_start,
    split_named,
    split_within,
)
from tf1train.data.formats.record_files import is_record_file
from tf1train.data.formats.record_schema import RecordKeys
from tf1train.errors import UserError

_KNOWN = (
    "Expected a folder for each class, cover/ and stego/, TFRecord shards, a list file, "
    "IDX or CIFAR binary files, or an .npz file."
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".rar", ".7z")


def detect(path: str, keys: RecordKeys) -> Source:
    if not os.path.exists(path):
        raise UserError(_missing(path))
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if os.path.exists(os.path.join(folder, records.UNFINISHED_MARKER)):
        raise UserError(f"The conversion into {folder} did not finish. Run tf1train convert again.")
    return _from_folder(path, keys) if folder == path else _from_file(path, keys)


def _missing(path: str) -> str:
    parent, name = os.path.split(path.rstrip(os.sep))
    siblings = os.listdir(parent or ".") if os.path.isdir(parent or ".") else []
    near = difflib.get_close_matches(name, siblings, n=1, cutoff=0.75)
    hint = f" Did you mean {os.path.join(parent, near[0])}?" if near else ""
    return f"The data folder or file {path} does not exist.{hint}"


def _from_file(path: str, keys: RecordKeys) -> Source:
    folder, name = os.path.split(path)
    source = _packed([path], keys, alone=True)
    if source is None:
        if folders.is_image(folder, name):
            raise UserError(f"{path} is one image, not a data set. {_KNOWN}")
        start = read_start(path, 4096)
        if name.lower().endswith(_ARCHIVES) or (b"\0\0" in start and not name.endswith(".txt")):
            raise UserError(_nothing_in(path, [name]))
        source = lists.list_source([path], keys.label)
    if len(source.parts) == 1:  # A file that was chosen by name is taken whole.
        source = dataclasses.replace(source, parts={UNSPLIT: next(iter(source.parts.values()))})
    return _with_class_names(source, folder)


def _from_folder(folder: str, keys: RecordKeys) -> Source:
    names, inner = list_folder(folder)
    files = [os.path.join(folder, name) for name in names if not folders.is_image(folder, name)]
    texts = [path for path in files if path.lower().endswith(lists.LIST_SUFFIXES)]
    split_texts = [path for path in texts if split_within(os.path.basename(path))]
    splits = _split_folders(folder, inner)
    if sum(_has_own_images(os.path.join(folder, name)) for name in inner[:8]) > 1:
        # Beside class folders, an .npz file holds someone's features or statistics.
        files = [path for path in files if not path.lower().endswith(".npz")]

    if split_lists := [path for path in split_texts if lists.is_list(path)]:
        source: Source | None = lists.list_source(split_lists, keys.label)
    else:
        source = _in_split_folders(splits, keys) or _packed(files, keys, alone=False)
    if source:
        return _with_class_names(source, folder)

    if len(inner) == 1 and not texts and _only_wraps(only := os.path.join(folder, inner[0])):
        return _from_folder(only, keys)
    classes = [name for name in inner if folders.holds_images(os.path.join(folder, name))]
    if (splits or len(classes) < 2) and (found := list(filter(lists.is_list, texts[:20]))):
        return _with_class_names(lists.list_source(found, keys.label), folder)
    if split_texts and len(classes) < 2:
        return lists.list_source(split_texts, keys.label)  # It says what is wrong with them.
    if splits and classes:
        return _image_folders(splits)
    if classes or len(files) < len(names):
        return _image_folders({UNSPLIT: folder})
    raise UserError(_nothing_in(folder, [*names, *(f"{name}/" for name in inner)]))


def _split_folders(folder: str, names: Sequence[str]) -> dict[str, str]:
    """The folders that are splits. Beside `bus/` and `car/`, a `train/` of images is a class."""
    splits: dict[str, str] = {}
    for name in names:
        if split := split_named(name):
            path = os.path.join(folder, name)
            if splits.setdefault(split, path) != path:
                raise UserError(f"Both {splits[split]} and {path} are the {split} split. Move one.")
    if len(splits) == 1 < len(names):
        (path,) = splits.values()
        if not list_folder(path)[1] and _has_own_images(path):
            return {}
    return splits


def _in_split_folders(splits: dict[str, str], keys: RecordKeys) -> Source | None:
    shards, labelled = {}, {}
    for split, folder in splits.items():
        names, inner = list_folder(folder)
        paths = [os.path.join(folder, n) for n in names if not folders.is_image(folder, n)]
        if found := list(filter(is_record_file, paths)):
            shards[split] = found
        # An unlabelled test folder, as competitions have, is no split.
        if inner or split != "test":
            labelled[split] = folder
    if shards:
        return records.record_source(shards, keys, alone=False)
    if any(list_folder(path)[1] and folders.holds_images(path) for path in labelled.values()):
        return _image_folders(labelled)
    return None


def _image_folders(splits: dict[str, str]) -> Source:
    pairs = all(map(folders.holds_pairs, splits.values()))
    read = folders.read_pairs if pairs else folders.read_class_folders
    parts = {split: functools.partial(read, path) for split, path in splits.items()}
    return Source("cover and stego pairs" if pairs else "class folders", parts)


def _packed(files: Sequence[str], keys: RecordKeys, *, alone: bool) -> Source | None:
    """The formats that hold many images in a file."""
    if found := [path for path in files if arrays.IDX_NAME.search(path)]:
        return arrays.idx_source(found)
    if found := list(filter(is_record_file, files)):
        return records.record_source(group_by_split(found), keys, alone=alone)
    if found := [path for path in files if path.lower().endswith(".npz")]:
        return arrays.npz_source(found, keys.image, keys.label)
    if found := [path for path in files if arrays.CIFAR_NAME.match(os.path.basename(path))]:
        return arrays.cifar_source(found)
    return None


def _only_wraps(folder: str) -> bool:
    """Whether this is the kind of extra level that unpacking an archive leaves."""
    return any(list_folder(folder)) and not _has_own_images(folder) and not os.path.islink(folder)


def _has_own_images(folder: str) -> bool:
    return any(folders.is_image(folder, name) for name in list_folder(folder)[0])


def _with_class_names(source: Source, folder: str) -> Source:
    # A `labels.txt` may be the list itself.
    own_list = os.path.join(folder, "labels.txt")
    if source.class_names or (os.path.isfile(own_list) and lists.is_list(own_list)):
        return source
    return dataclasses.replace(source, class_names=read_class_names(folder))


def _nothing_in(path: str, names: Sequence[str]) -> str:
    if not names:
        return f"{path} is empty. {_KNOWN}"
    if any(n in ("data_batch_1", "batches.meta") or n.endswith((".pkl", ".pickle")) for n in names):
        return (
            f"{path} holds pickled data, and unpickling can run code. "
            "Use CIFAR's binary version, or save the arrays as .npz."
        )
    if any(name.lower().endswith(_ARCHIVES) for name in names):
        return f"Found no images in {path}, but an archive: unpack it first."
    return f"Found no images in {path}, only {some_of(names, 5)}. {_KNOWN}"
