"""Text that comes from users' files, and goes to their terminals."""

import os
import re
from collections.abc import Sequence

from tf1train.errors import UserError

MAX_TEXT_BYTES = 2**30

# Tried in this order, unless a byte order mark names another.
_ENCODINGS = ["utf-8", "cp1252"]
# Control characters, those that reorder a line, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def read_text(path: str | os.PathLike[str]) -> str:
    from bs4 import UnicodeDammit  # Its import is too slow for commands that read no text.

    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_TEXT_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes for text.")
        # It takes an empty result for a failure, and logs that.
        decoded = UnicodeDammit(file.read() or b"\n", user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    is_known = (decoded.original_encoding or "utf-8").startswith(("utf", "cp1252"))
    if text and (not is_known or decoded.contains_replacement_characters or "\0" in text):
        raise UserError(f"{path} is not text in a known encoding. Save the file as UTF-8.")
    return text


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def some_of(names: Sequence[str], most: int = 12, *, separator: str = ", ") -> str:
    shown = [printable(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"and {len(names) - most:,} more")
    return separator.join(shown)


def described_array(dtype: str, shape: Sequence[int | None] | None) -> str:
    """As in `float32 [?, 28, 28]`."""
    if shape is None:
        return f"{dtype} of any shape"
    return f"{dtype} [{', '.join('?' if size is None else str(size) for size in shape)}]"


def some_lines(lines: Sequence[str], most: int) -> str:
    """As an indented list, to follow a sentence."""
    return "\n  " + some_of(lines, most, separator="\n  ")
