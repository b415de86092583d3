"""Reads a `.meta` file, a frozen graph or a SavedModel as plain messages. Nothing in it runs."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from google.protobuf import message, text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tf1train.errors import CheckpointError
from tf1train.graph_import.wiring import definition_of, operands
from tf1train.io import limits
from tf1train.io.text import some_of


class Content(NamedTuple):
    graph_def: tf.GraphDef
    # What the file says of that graph, and the tags of each graph that it holds.
    meta: tf.MetaGraphDef
    tag_sets: Sequence[list[str]] = ()


def read_graph(file: Path, tags: Sequence[str] = ()) -> Content:
    """`tags` choose among the graphs of a SavedModel."""
    read = _read_message(file)
    if isinstance(read, tf.GraphDef):
        return Content(read, _tagged(file, [tf.MetaGraphDef()], tags))
    graphs = read.meta_graphs if isinstance(read, SavedModel) else [read]
    meta = _tagged(file, graphs, tags)
    return Content(meta.graph_def, meta, [sorted(graph.meta_info_def.tags) for graph in graphs])


def is_malformed(graph_def: tf.GraphDef) -> bool:
    """Whether a node has fewer operands than its op always takes."""
    registry = tf.Graph()
    for node in graph_def.node:
        arguments = getattr(definition_of(registry, node.op), "input_arg", [])
        needed = [one for one in arguments if not one.number_attr and not one.type_list_attr]
        if len(operands(node)) < len(needed):
            return True
    return False


def damaged(file: Path, cause: str) -> CheckpointError:
    return CheckpointError(
        f"{file} is damaged, or not a TensorFlow graph: {cause}.", file=file, cause=cause
    )


def _read_message(file: Path) -> Any:
    """Programs write any of the three messages under any name, as text or as bytes."""
    limits.check_graph_file(file)
    content = file.read_bytes()
    for is_text, kind in itertools.product(
        (False, True), (SavedModel, tf.MetaGraphDef, tf.GraphDef)
    ):
        with contextlib.suppress(message.DecodeError, text_format.ParseError, UnicodeDecodeError):
            if is_text:
                read = text_format.Parse(content.decode("utf-8-sig"), kind())
            else:
                read = kind.FromString(content)
            if _holds_a_graph(read):
                return read
            del read  # It holds a copy of the file, as fields that it does not know.
    if content.startswith(b"version https://git-lfs"):
        raise damaged(file, "it is Git LFS's pointer to the file. Run `git lfs pull`")
    raise damaged(file, "no graph can be read from it")


def _holds_a_graph(read: Any) -> bool:
    if isinstance(read, SavedModel):
        return any(map(_holds_a_graph, read.meta_graphs))
    nodes = getattr(read, "graph_def", read).node
    return bool(nodes) and all(node.op for node in nodes)


def _tagged(file: Path, graphs: Sequence[tf.MetaGraphDef], tags: Sequence[str]) -> tf.MetaGraphDef:
    def tags_of(graph: tf.MetaGraphDef) -> set[str]:
        return set(graph.meta_info_def.tags)

    if not tags:
        serving = [graph for graph in graphs if tf.saved_model.SERVING in tags_of(graph)]
        # TensorFlow Hub gives the graph for inference no tag.
        return min(serving or graphs, key=lambda graph: len(tags_of(graph)))
    for graph in graphs:
        if tags_of(graph) == set(tags):
            return graph
    known = some_of(
        [",".join(sorted(tags_of(graph))) or "none" for graph in graphs], separator="; "
    )
    raise CheckpointError(f"{file} has no graph with these --tags. Its graphs have: {known}.")
