"""What names tell: which split a file belongs to, what to ignore, and what classes are called."""

import codecs
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from tf1train.data.examples import UNSPLIT

logger = logging.getLogger(__name__)

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate", "eval"], "validation"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__"}
_CLASS_FILES = (
    *("labels.txt", "label.labels.txt", "classes.txt", "class_names.txt"),
    *("batches.meta.txt", "fine_label_names.txt"),
)


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.lower())


def split_within(name: str) -> str | None:
    """The split in a name such as `flowers_train_00000-of-00005.tfrecord`."""
    name = name.lower()
    words = [_SPLITS[word] for word in re.findall(r"t10k|[a-z]+", name) if word in _SPLITS]
    return words[-1] if words else next((s for s in ("validation", "train") if s in name), None)


def group_by_split(paths: Iterable[str]) -> dict[str, list[str]]:
    """Files by the split in their names; all of them under UNSPLIT if no name has one."""
    groups: dict[str, list[str]] = {}
    for path in sorted(paths):
        groups.setdefault(split_within(os.path.basename(path)) or UNSPLIT, []).append(path)
    if len(groups) > 1 and (strays := groups.pop(UNSPLIT, None)):
        logger.warning("Ignoring %d files whose names give no split: %s", len(strays), strays[0])
    return groups


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def list_folder(folder: str) -> tuple[list[str], list[str]]:
    """The sorted names of the files and of the folders in `folder`, without the clutter."""
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.is_file() or not os.path.exists(entry):  # A dead link is to be named.
                files.append(entry.name)
    return sorted(files), sorted(folders)


def read_start(path: str, count: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError:
        return b""


def text_encoding(path: str) -> str:
    """UTF-8 or UTF-16 where the bytes say so, and otherwise what Windows saves in the West."""
    start = read_start(path, 4)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(start) == 4 and start.count(0) == 2:
        return "utf-16-le" if start[0] else "utf-16-be"
    try:
        with open(path, encoding="utf-8") as file:
            while file.read(2**20):
                pass
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def read_class_names(folder: str) -> Mapping[int, str] | Sequence[str]:
    """The names in a file such as `labels.txt`: one a line, or slim's `0:daisy`."""
    for name in _CLASS_FILES:
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            continue
        with open(path, encoding=text_encoding(path), errors="replace") as file:
            lines = [line.strip() for line in file if line.strip()]
        matches = [re.fullmatch(r"(\d{1,6})\s*[:,;\t ]\s*(.+)", line) for line in lines]
        numbered = {int(match[1]): match[2] for match in matches if match}
        if lines and len(numbered) == len(lines) and min(numbered) <= 1:
            return numbered
        return lines
    return ()
