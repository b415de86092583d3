"""The graphs of a run whose model is the user's function, or a head on another graph's features.

`graph-<step>.meta` serves the checkpoints after that step, up to the next such file: the function
or the images' size may change at a resume.
"""

import os
import re
from pathlib import Path

from tf1train.checkpoints import disk
from tf1train.io import durable, outputs

GRAPH_FILE = re.compile(r"graph-(\d+)\.meta")
# The names of the ends, by which such a file is also known to be tf1train's.
IMAGES, LOGITS, FEATURES = "tf1train_images", "tf1train_logits", "tf1train_features"


def graph_files(folder: Path) -> dict[int, Path]:
    found = filter(None, map(GRAPH_FILE.fullmatch, os.listdir(folder)))
    return dict(sorted((int(name[1]), folder / name[0]) for name in found))


def graph_for(folder: Path, step: int) -> Path | None:
    serving = [file for start, file in graph_files(folder).items() if start < max(step, 1)]
    return serving[-1] if serving else None


def store_graph(folder: Path, step: int, content: bytes) -> None:
    """For a run that goes on from `step`."""
    file, later = folder / f"graph-{step}.meta", graph_files(folder)
    later = {start: path for start, path in later.items() if start >= step}
    names = [path.name for path in later.values()]
    outputs.refuse_others(folder, names, (p.name for p in later.values() if _is_ours(p)))
    earlier = graph_for(folder, step) if step else None
    with disk.writing(folder):
        if not earlier or earlier.read_bytes() != content:
            with durable.replacing(file) as stream:
                stream.write(content)
            later.pop(step, None)
        for stale in later.values():
            stale.unlink()


def _is_ours(file: Path) -> bool:
    return not file.is_symlink() and file.is_file() and IMAGES.encode() in file.read_bytes()
