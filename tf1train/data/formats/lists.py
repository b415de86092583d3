"""List files: a path and a label on each line, in whatever dialect they were typed or saved."""

import array
import csv
import dataclasses
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tf1train.data.examples import Examples, FileExamples, PathList, Source
from tf1train.data.formats.names import (
    group_by_split,
    list_folder,
    split_named,
    split_within,
    text_encoding,
)
from tf1train.data.images import SUFFIXES
from tf1train.errors import UserError

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")

_SAMPLED_LINES = 40
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target", "y")
_SPLIT_HEADINGS = ("split", "set", "subset", "partition")
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*)?([eE][+-]0\d)?")
_ANY_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_PATH_THEN_LABEL = re.compile(rf"(.*(?:{_ANY_SUFFIX}))\s+(.+)", re.IGNORECASE)
_WORD = re.compile(r""""[^"]*"|'[^']*'(?!\S)|“[^”]*”|\S+""")
_ANY_QUOTE = re.compile("[\"'“‘]")
_QUOTES = ('""', "''", "“”", "‘’")
_BLANKS = " \t\r\n\u00a0\u200b\ufeff\x1a\0"

Splitter = Callable[[str], list[str]]


@dataclasses.dataclass(frozen=True)
class _Layout:
    """How to read one list, found by trying which reading names files that exist."""

    path: str
    encoding: str
    split_line: Splitter
    root: str
    suffix: str
    first_line: int
    heading: list[str]
    path_column: int
    label_column: int = 0
    split_column: int | None = None


def list_source(paths: Sequence[str], label_key: str | None) -> Source:
    """One list for each split, or one list with or without a `split` column."""
    groups = group_by_split(paths)
    parts: dict[str, Callable[[], Examples]] = {}
    for split, (path, *others) in groups.items():
        if others:
            raise UserError(f"Both {path} and {others[0]} could be the list. Give the file itself.")
        layout = _find_layout(path, label_key)
        if layout.split_column is not None and len(groups) == 1:
            names = {_split_of(layout, number, cells) for number, cells in _rows(layout)}
            parts = {name: functools.partial(_read, layout, name) for name in names}
        else:
            parts[split] = functools.partial(_read, layout, None)
    return Source("list file", parts)


def is_list(path: str) -> bool:
    """Whether the file's first lines name files that exist, and something beside them."""
    return _best_reading(path) is not None


def _delimited(delimiter: str) -> Splitter:
    def split_line(line: str) -> list[str]:
        if '"' not in line:
            return line.split(delimiter)
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return [line]

    return split_line


def _words(line: str) -> list[str]:
    return _WORD.findall(line) if _ANY_QUOTE.search(line) else line.split()


def _path_then_label(line: str) -> list[str]:
    """Spaces part the two, and either may hold spaces."""
    found = _PATH_THEN_LABEL.fullmatch(line.strip())
    return list(found.groups()) if found else line.rsplit(None, 1)


_SPLITTERS: tuple[Splitter, ...] = (
    *map(_delimited, "\t,;|"),
    _words,
    _path_then_label,
    lambda line: line.split(None, 1),
)


def _cells(split_line: Splitter, line: str) -> list[str]:
    cells = [cell.strip(_BLANKS) for cell in split_line(line)]
    if not _ANY_QUOTE.search(line):
        return cells
    return [c[1:-1].strip() if len(c) > 1 and c[0] + c[-1] in _QUOTES else c for c in cells]


def _lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    with open(path, encoding=encoding, errors="replace") as file:
        for number, line in enumerate(file, 1):
            if line.strip(_BLANKS + ',;|"'):
                yield number, line.rstrip("\n")


def _resolve(root: str, cell: str, suffix: str) -> str:
    """The cell as a path from `root`, spelled as the disk spells it."""
    path = cell.replace("\\", "/") + suffix
    if not path.isascii() and not os.path.exists(os.path.join(root, path)):
        for form in ("NFC", "NFD"):
            if os.path.exists(os.path.join(root, spelled := unicodedata.normalize(form, path))):
                return spelled
    return path


def _roots(path: str) -> list[str]:
    """Where relative paths may start: beside the list, in a folder there, above it, or here."""
    folder = os.path.dirname(path)
    own = split_within(os.path.basename(path))
    inner = list_folder(folder or ".")[1]
    likely = [name for name in inner if split_within(name) == own or "image" in name.lower()][:8]
    likely.sort(key=lambda name: split_within(name) != own)
    return [
        folder,
        *(os.path.join(folder, name) for name in likely),
        os.path.join(folder, ".."),
        "",
    ]


def _best_reading(path: str) -> _Layout | None:
    encoding = text_encoding(path)
    lines = list(itertools.islice(_lines(path, encoding), _SAMPLED_LINES))
    tables = [[_cells(split_line, line) for _, line in lines] for split_line in _SPLITTERS]
    best, best_score = None, (0, False)
    for suffix, root in itertools.product(("", ".jpg", ".png", ".jpeg", ".tif"), _roots(path)):
        if best and (suffix != best.suffix or best_score[0] >= len(lines) - 3):
            break

        @functools.cache
        def exists(cell: str, root: str = root, suffix: str = suffix) -> bool:
            return os.path.isfile(os.path.join(root, _resolve(root, cell, suffix)))

        for split_line, table in zip(_SPLITTERS, tables, strict=True):
            for column in range(min(max(map(len, table), default=0), 16)):
                hits = [
                    row
                    for row, cells in enumerate(table)
                    if sum(map(bool, cells)) > 1 and column < len(cells) and exists(cells[column])
                ]
                if not hits:
                    continue
                # Rows above the first hit are data too if they name an image, which is missing.
                first = hits[0]
                while first and "".join(table[first - 1][column:][:1]).lower().endswith(SUFFIXES):
                    first -= 1
                heading = _heading(table[:first])
                score = len(hits), _is_regular([table[row] for row in hits], heading, split_line)
                if score > best_score:
                    start = lines[first][0]
                    best = _Layout(path, encoding, split_line, root, suffix, start, heading, column)
                    best_score = score
    return best


def _heading(rows: Sequence[list[str]]) -> list[str]:
    """Among the rows above the data, the last that names the label's column, or else the last."""
    return max(rows[::-1], key=_names_label, default=[])


def _names_label(heading: Sequence[str]) -> bool:
    return any(_plain(cell) in _LABEL_HEADINGS for cell in heading)


def _is_regular(rows: Sequence[list[str]], heading: list[str], split_line: Splitter) -> bool:
    """Single words are columns only under a heading; otherwise they are a label with spaces."""
    if split_line is not _words:
        return True
    widths = {len(cells) for cells in rows}
    return widths == {2} or (_names_label(heading) and widths == {len(heading)})


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_layout(path: str, label_key: str | None) -> _Layout:
    layout = _best_reading(path)
    if layout is None:
        lines = list(itertools.islice(_lines(path, text_encoding(path)), 3))
        if not lines:
            raise UserError(f"{path} is empty.")
        raise UserError(
            f"{path} is not a list of images that exist, each with a label. Line {lines[-1][0]} "
            f"is {lines[-1][1][:120]!r}; paths start from the list's folder."
        )
    rows = [cells for _, cells in itertools.islice(_rows(layout), _SAMPLED_LINES)]
    headings = [_plain(cell) for cell in layout.heading]
    filled = sorted({column for cells in rows for column, cell in enumerate(cells) if cell})
    splits = [c for c in filled if c < len(headings) and headings[c] in _SPLIT_HEADINGS]
    others = [c for c in filled if c != layout.path_column and c not in splits] or splits
    wanted = [_plain(label_key)] if label_key else _LABEL_HEADINGS
    named = [c for name in wanted for c in others if c < len(headings) and headings[c] == name]
    if not named and (len(others) != 1 or (label_key and headings)):
        found = f"Its columns: {', '.join(layout.heading)}." if headings else "It has no header."
        raise UserError(
            f"Cannot tell which column of {path} is the label. {found} "
            "Head that column `label`, or name it with --label_key."
        )
    label_column = (named or others)[0]
    split_column = next((column for column in splits if column != label_column), None)
    return dataclasses.replace(layout, label_column=label_column, split_column=split_column)


def _rows(layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    for number, line in _lines(layout.path, layout.encoding):
        if number < layout.first_line:
            continue
        cells = _cells(layout.split_line, line)
        comment = line[0] == "#" and not os.path.isfile(os.path.join(layout.root, cells[0]))
        if cells != layout.heading and not comment:
            yield number, cells


def _split_of(layout: _Layout, number: int, cells: Sequence[str]) -> str:
    value = "".join(cells[layout.split_column :][:1])
    split = split_named(value)
    if split is None:
        raise UserError(
            f"{layout.path}, line {number}: the split {value!r} is not train, validation or test."
        )
    return split


def _read(layout: _Layout, split: str | None) -> FileExamples:
    paths, codes = PathList(), array.array("q")
    seen: dict[str, int] = {}
    first_lines = []
    for number, cells in _rows(layout):
        if split and _split_of(layout, number, cells) != split:
            continue
        try:
            path, label = cells[layout.path_column], cells[layout.label_column]
        except IndexError:
            path = label = ""
        # A bare word that is no file, such as a spreadsheet's "Total", is not a missing image.
        stray = not (path and layout.suffix) and "." not in path and "/" not in path
        if not label or (stray and not os.path.isfile(os.path.join(layout.root, path))):
            raise UserError(
                f"{layout.path}, line {number}: expected a path and a label, "
                f"but found {' '.join(cells).strip()[:120]!r}. Complete or remove the line."
            )
        if label not in seen:
            seen[label] = len(seen)
            first_lines.append(number)
        paths.append(_resolve(layout.root, path, layout.suffix))
        codes.append(seen[label])
    labels = np.frombuffer(codes, np.int64)
    numbers = _as_numbers(list(seen), first_lines, layout.path)
    if numbers is None:
        return FileExamples(layout.root, paths, labels, list(seen))
    return FileExamples(layout.root, paths, np.array(numbers, np.int64)[labels], None)


def _as_numbers(labels: Sequence[str], lines: Sequence[int], path: str) -> list[int] | None:
    """The labels' values if they are numbers, or None if they are names."""
    matches = [_NUMBER.fullmatch(label.replace("−", "-")) for label in labels]
    words = [label for label, match in zip(labels, matches, strict=True) if not match]
    if not any(matches) or any(word.lower() not in _NO_VALUE for word in words):
        return None
    values = [float(match[0].replace(",", ".")) if match else 0.5 for match in matches]
    for label, value, line in zip(labels, values, lines, strict=True):
        if not value.is_integer() or abs(value) > 2**53:
            raise UserError(
                f"{path}, line {line}: the label {label!r} is not a whole number, as a class's "
                "is. Correct or remove the line."
            )
    return [int(value) for value in values]
