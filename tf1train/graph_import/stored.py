"""A model as its files hold it: the graph, the variables' values, and the names for its ends."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.errors import CheckpointError
from tf1train.graph_import import contrib_ops, ends, files
from tf1train.graph_import.old_ops import modernise
from tf1train.graph_import.weights import Keys, checkpoint_keys
from tf1train.graph_import.wiring import GraphError, Wiring, add_body, become, operands
from tf1train.io import limits
from tf1train.ops.sampler import stock_ops_only
from tf1train.runtime import cause_of

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_LEAST_BULK_BYTES = 2**14


@dataclasses.dataclass(frozen=True)
class Stored:
    file: Path
    # Edit only a copy.
    graph: Wiring
    # Everything but the graph: signatures, collections and the saver.
    meta: tf.MetaGraphDef
    values: Mapping[str, np.ndarray]
    # Those of each graph in the file.
    tag_sets: Sequence[list[str]]
    # Further names for tensors: those of a Keras model's layers.
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # The names of its inputs and outputs in their order, which a signature does not keep.
    order: Sequence[str] = ()

    @classmethod
    def read(
        cls, file: Path, values: Mapping[str, np.ndarray], tags: Sequence[str] = ()
    ) -> "Stored":
        """`values` are those of the graph's checkpoint, if it has one."""
        return cls.of(file, files.read_graph(file, tags), values)

    @classmethod
    def of(cls, file: Path, content: files.Content, values: Mapping[str, np.ndarray]) -> "Stored":
        """Takes the large constants out of the content's graph."""
        graph_def, meta = content.graph_def, content.meta
        with naming(file, graph_def):
            limits.check_constants(str(file), sum(map(_size_of, graph_def.node)))
            bulk = dict(_take_bulk(graph_def))
            graph = _with_stock_ops(Wiring(graph_def, bulk))
            modernise(graph)
            if meta.HasField("object_graph_def"):
                _write_out_calls(graph)
        # A message's memory is freed only as a whole, so nothing of the file's may be kept.
        rest = tf.MetaGraphDef(
            meta_info_def={"tags": meta.meta_info_def.tags},
            saver_def=meta.saver_def,
            collection_def=meta.collection_def,
            signature_def=meta.signature_def,
            asset_file_def=meta.asset_file_def,
        )
        return cls(file, graph, rest, values, content.tag_sets)

    @functools.cached_property
    def keys(self) -> Keys:
        return checkpoint_keys(self.graph, self.meta.saver_def)

    def naming(self) -> contextlib.AbstractContextManager[None]:
        """Makes whole sentences of the block's errors, with the file's name."""
        return naming(self.file, self.graph.graph_def)


@contextlib.contextmanager
def naming(file: Path, graph_def: tf.GraphDef) -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise CheckpointError(f"{file} {error}", file=file, cause=f"it {error}") from error
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        if files.is_malformed(graph_def):
            raise files.damaged(file, "a node lacks an operand") from error
        cause = f"tf1train cannot follow its graph ({cause_of(error)})"
        raise CheckpointError(f"{file}: {cause}.", file=file, cause=cause) from error


def _size_of(node: tf.NodeDef) -> int:
    """The bytes of a constant. One that repeats a value takes next to none in the file."""
    if node.op != "Const":
        return 0
    tensor = node.attr["value"].tensor
    count = math.prod(abs(axis.size) for axis in tensor.tensor_shape.dim)
    return count * int(tf.as_dtype(tensor.dtype).size or 8)


def _take_bulk(graph_def: tf.GraphDef) -> Iterator[tuple[str, np.ndarray]]:
    for node in graph_def.node:
        if node.input or _size_of(node) < _LEAST_BULK_BYTES:
            continue
        tensor = node.attr["value"].tensor
        if tensor.dtype != tf.string and (content := tensor.tensor_content):
            shape = [axis.size for axis in tensor.tensor_shape.dim]
            kind = tf.as_dtype(tensor.dtype).as_numpy_dtype
            yield node.name, np.frombuffer(content, kind).reshape(shape)
            tensor.ClearField("tensor_content")


def _with_stock_ops(graph: Wiring) -> Wiring:
    def shapes_of(node: tf.NodeDef) -> list[tf.TensorShape]:
        return [tf.TensorShape(ends.shape_of(graph, tensor)) for tensor in operands(node)]

    lacking = {*contrib_ops.OPS, contrib_ops.OUR_SAMPLER}
    if not any(node.op in lacking for node in graph.with_called(graph.nodes.values())):
        return graph
    edited = graph.copy().graph_def
    with stock_ops_only():
        contrib_ops.replace_all(edited)
    contrib_ops.replace_our_sampler(edited, shapes_of)
    return Wiring(edited, graph.bulk)


def _write_out_calls(graph: Wiring) -> None:
    """TensorFlow 2 stores a model as nested functions. Only a flat graph can be searched."""
    results: dict[str, str] = {}
    pending = [(node, 0) for node in graph.nodes.values() if node.op in _CALLS]
    while pending:
        call, depth = pending.pop()
        if depth > len(graph.functions) or len(graph.nodes) > limits.MAX_GRAPH_NODES:
            raise GraphError(f"has functions that grow to over {limits.MAX_GRAPH_NODES:,} ops.")
        count = len(graph.nodes)
        returned = add_body(graph, call.attr["f"].func.name, call.name, operands(call))
        results |= {f"{call.name}:{place}": tensor for place, tensor in enumerate(returned)}
        if returned:
            become(call, "IdentityN", returned, T=call.attr["Tout"])
        else:
            become(call, "NoOp", [])
        pending += ((node, depth + 1) for node in graph.graph_def.node[count:] if node.op in _CALLS)
    graph.redirect(results)
