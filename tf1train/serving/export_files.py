"""The files of an export, and how to know them by their content."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tf1train.data.formats.names import is_clutter
from tf1train.errors import UserError
from tf1train.io import outputs

LABELS_FILE, PREPROCESSING_FILE, WRITER = "labels.txt", "preprocessing.json", "tf1train"
SIGNATURE_FILE = "signature.json"
_GRAPH = "saved_model.pb"
_VARIABLES = {"variables.index", "variables.data-00000-of-00001"}
_OUTPUTS = {"probabilities", "class_index", "class_name", "class_names"}


@contextlib.contextmanager
def replacing(
    folder: Path, inputs: outputs.Inputs, *, overwrite: bool
) -> Iterator[outputs.Replacement]:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is in use. --export_dir must be a new or an empty folder.")
    with outputs.replacing_in(folder, proof=_own_entries, inputs=inputs) as output:
        if others := [name for name in output.others if not is_clutter(name)]:
            raise UserError(
                f"{folder} is in use: it holds {others[0]}, which is not just what tf1train "
                "exported. --export_dir must be a new or an empty folder."
            )
        if output.own and not overwrite:
            raise UserError(f"{folder} already holds an export. --overwrite replaces it.")
        yield output


def write_described(
    output: outputs.Replacement,
    files: Mapping[str, bytes],
    name: str,
    description: Mapping[str, object],
) -> None:
    """Writes the description as `name`, with what it takes to know all these files again."""
    digests = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    text = json.dumps({**description, "written_by": WRITER, "sha256": digests}, indent=1)
    # The first of `files` comes last: a server takes its presence for a complete model.
    for file, content in reversed({**files, name: f"{text}\n".encode()}.items()):
        with output.open(file) as stream:
            stream.write(content)


def _own_entries(folder: Path) -> Iterator[str]:
    yield from _saved_model_entries(folder)
    for name in (PREPROCESSING_FILE, SIGNATURE_FILE):
        yield from _described_entries(folder, name)


def _described_entries(folder: Path, file: str) -> Iterator[str]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        description = json.loads((folder / file).read_bytes())
        if description["written_by"] == WRITER:
            yield file
            for name in description["sha256"].keys() & os.listdir(folder):
                digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
                if digest == description["sha256"][name]:
                    yield name


def _saved_model_entries(folder: Path) -> Iterator[str]:
    try:
        [graph] = SavedModel.FromString((folder / _GRAPH).read_bytes()).meta_graphs
    except (OSError, ValueError, DecodeError):
        return
    signatures = graph.signature_def
    if all(
        n in signatures and {*signatures[n].outputs} == _OUTPUTS
        for n in ("serving_default", "pixels")
    ):
        yield from (_GRAPH, "fingerprint.pb")
        with contextlib.suppress(OSError):
            if {*os.listdir(folder / "variables")} - {".DS_Store"} <= _VARIABLES:
                yield "variables"
