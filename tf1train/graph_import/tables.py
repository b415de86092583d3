"""Fills a graph's lookup tables from constants, so that it needs no file once it is read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef

from tf1train.graph_import.stored import Stored
from tf1train.graph_import.weights import restored_key
from tf1train.graph_import.wiring import GraphError, Wiring, attribute, become, node_name, operands
from tf1train.io.text import MAX_TEXT_BYTES
from tf1train.runtime import cause_of

_TABLE = re.compile(r"(Mutable(Dense)?)?HashTable(OfTensors)?(V2)?")
_FILLS = re.compile(r"(InitializeTable(FromTextFile)?|LookupTableImport)(V2)?")
_TEXT_OPTIONS = {"key_index": "i", "value_index": "i", "vocab_size": "i", "offset": "i"}
_ASSETS = "saved_model_assets"


def initializers(
    graph: Wiring, nodes: Sequence[tf.NodeDef], stored: Stored
) -> dict[str, Path | None]:
    """For each table among `nodes`, the op that fills it, and the file that this had read."""
    tables = [node for node in nodes if _TABLE.fullmatch(node.op)]
    fills = [node for node in graph.nodes.values() if _FILLS.fullmatch(node.op)] if tables else []
    found: dict[str, Path | None] = {}
    for table in tables:
        fill = _fill_of(graph, table, fills)
        if fill.name not in found:
            found[fill.name] = _from_constants(graph, table, fill, stored)
    return found


def _fill_of(graph: Wiring, table: tf.NodeDef, fills: Sequence[tf.NodeDef]) -> tf.NodeDef:
    filled = [(graph[graph.source(fill.input[0])], fill) for fill in fills]
    own = [fill for other, fill in filled if other.name == table.name]
    name = attribute(table, "shared_name").s
    shared = [fill for other, fill in filled if name and attribute(other, "shared_name").s == name]
    if not own and not shared:
        raise GraphError(
            f"has the lookup table {table.name}, but not what fills it. Freeze the graph with "
            "init_all_tables among its outputs, or name the lookup's result with --input_tensor."
        )
    return (own or shared)[0]


def _from_constants(
    graph: Wiring, table: tf.NodeDef, fill: tf.NodeDef, stored: Stored
) -> Path | None:
    file, saved = None, [restored_key(graph, tensor) for tensor in operands(fill)[1:]]
    if "TextFile" in fill.op:
        file = _vocabulary(graph, fill, stored)
        contents = _read(file, table, fill)
    elif all(saved):
        names = [key[0] for key in saved if key]
        if missing := [name for name in names if name not in stored.values]:
            raise GraphError(f"needs the table {missing[0]}, which the checkpoint lacks.")
        contents = [stored.values[name] for name in names]
    else:
        return None
    keys, values = (graph.add_constant(f"{fill.name}/entries", array) for array in contents)
    op = "LookupTableImportV2" if table.op.endswith("V2") else "LookupTableImport"
    types = {"Tin": table.attr["key_dtype"], "Tout": table.attr["value_dtype"]}
    become(fill, op, [graph.source(fill.input[0]), keys, values], **types)
    return file


def _vocabulary(graph: Wiring, fill: tf.NodeDef, stored: Stored) -> Path:
    """Only the file's name counts: a graph must not choose what is read on this machine."""
    named = next(_file_names(graph, fill, stored), None)
    if named is None:
        raise GraphError(f"does not name the file from which {fill.name} fills its table.")
    name, folder = re.split(r"[/\\]", named)[-1], stored.file.parent
    # A cache of downloads links all of a model's files to one other folder.
    homes = (folder.resolve(), stored.file.resolve().parent)
    for file in (folder / "assets" / name, folder / name):
        if file.is_file() and any(map(file.resolve().is_relative_to, homes)):
            if file.stat().st_size > MAX_TEXT_BYTES:
                raise GraphError(
                    f"has {name}, over the limit of {MAX_TEXT_BYTES:,} bytes for text."
                )
            return file
    raise GraphError(
        f"fills a lookup table from {named}. Only the model's own folder is read: "
        f"copy that file to {folder / 'assets' / name}."
    )


def _file_names(graph: Wiring, fill: tf.NodeDef, stored: Stored) -> Iterator[str]:
    assets = list(stored.meta.asset_file_def)
    if _ASSETS in stored.meta.collection_def:
        packed = stored.meta.collection_def[_ASSETS].any_list.value
        assets += (AssetFileDef.FromString(asset.value) for asset in packed)
    path = graph[graph.source(fill.input[1])]
    # TensorFlow 2 keeps the path in a variable, which a placeholder sets.
    setters = (user for user in graph.consumers()[path.name] if user.op == "AssignVariableOp")
    holders = {path.name, *(graph[graph.source(setter.input[1])].name for setter in setters)}
    yield from (asset.filename for asset in assets if node_name(asset.tensor_info.name) in holders)
    constant = graph.constant(graph.source(f"{path.name}:0", ["PlaceholderWithDefault"]))
    if constant is not None:
        yield constant.item().decode(errors="surrogateescape")


def _read(file: Path, table: tf.NodeDef, fill: tf.NodeDef) -> list[np.ndarray]:
    """TensorFlow's own op reads it, so that each line means what it did."""
    options = {name: fill.attr[name].i for name in _TEXT_OPTIONS if name in fill.attr}
    options["delimiter"] = attribute(fill, "delimiter", s=b"\t").s
    key, value = table.attr["key_dtype"].type, table.attr["value_dtype"].type
    with (
        tf.Graph().as_default(),
        tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess,
    ):
        handle = tf.raw_ops.HashTableV2(key_dtype=key, value_dtype=value)
        filling = tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=handle, filename=bytes(file.resolve()), **options
        )
        with tf.control_dependencies([filling]):
            entries = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
        try:
            keys, values = sess.run(entries)
        except tf.errors.OpError as error:
            raise GraphError(f"cannot fill a table from {file}: {cause_of(error)}") from error
    order = np.argsort(keys)
    return [keys[order], values[order]]
