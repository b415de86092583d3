"""Where the images enter a graph, and what its file says of a tensor."""

import difflib
import re
from collections.abc import Iterable, Sequence

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import (
    GraphError,
    Wiring,
    attribute,
    definition_of,
    node_name,
    operands,
    output_types,
    port,
    with_port,
)
from tf1train.io.text import some_lines

Shape = list[int | None]

WEIGHTED = re.compile(
    r"Conv(2D|2DBackpropInput)?|DepthwiseConv2dNative|(Batch)?MatMul(V\d)?|Einsum"
    r"|(Stateful)?PartitionedCall"
)
_SOURCES = re.compile(
    r"Placeholder(V2)?|QueueDequeue\w*|IteratorGetNext\w*|(Map)?Unstage\w*"
    r"|Decode(Jpeg|Png|Gif|Bmp|Image|Raw)"
)
_KEEP_SHAPE = ("Identity", "Cast", "Sub", "Add", "AddV2", "Mul", "RealDiv", "Div", "Enter")
_AFTER_DECODING = re.compile(r"Resize\w+|TensorArrayGatherV3|TensorListStack")


def named(graph: Wiring, name: str, flag: str, other_names: Iterable[str] = ()) -> str:
    if node_name(name) in graph.nodes and re.fullmatch(r"[^:^]+(:\d{1,4})?", name):
        node, tensor = graph[name], with_port(name)
        # An op that is unknown here may still mark the place of an input.
        is_known = definition_of(registry := tf.Graph(), node.op)
        if is_known and port(tensor) >= (count := len(output_types(registry, graph, node))):
            raise GraphError(f"has no tensor {name!r} for --{flag}: its op has {count} outputs.")
        return tensor
    near = difflib.get_close_matches(node_name(name), [*other_names, *graph.nodes], n=3)
    hint = f" The nearest names are {', '.join(near)}." if near else ""
    raise GraphError(f"has no tensor {name!r} for --{flag}.{hint}")


def is_source(node: tf.NodeDef) -> bool:
    return bool(_SOURCES.fullmatch(node.op))


def inputs(graph: Wiring, output: str) -> list[str]:
    """The tensors from which `output` is computed. One is the images, if all is well."""
    above = graph.upstream([output], stop=is_source)
    sources = list(filter(is_source, above)) or [
        node for node in above if node.op == "PlaceholderWithDefault"
    ]
    pixels = before_the_layers(graph, sources)
    is_encoded = any(
        node.op.startswith("Decode") or attribute(node, "dtype").type == tf.string
        for node in sources
    )

    def takes_them_anew(node: tf.NodeDef) -> bool:
        if node.op == "ExpandDims" and graph.constant(node.input[1]) == 0:
            return is_encoded or is_source(graph[graph.source(node.input[0], ["Identity", "Cast"])])
        is_decoded = is_encoded and _AFTER_DECODING.fullmatch(node.op)
        return bool(is_decoded) or node.op == "PlaceholderWithDefault"

    starts = {node.name for node in (*sources, *filter(takes_them_anew, pixels))}
    below = graph.upstream([output], stop=lambda node: node.name in starts)
    used = (t for node in below if node.name not in starts for t in operands(node))
    return list(dict.fromkeys(tensor for tensor in used if node_name(tensor) in starts))


def before_the_layers(graph: Wiring, sources: Sequence[tf.NodeDef]) -> list[tf.NodeDef]:
    """The nodes that the values of `sources` reach before any weights."""
    names = graph.downstream(
        sources, lambda node: not WEIGHTED.fullmatch(node.op) and node.op not in ("Shape", "Size")
    )
    return [node for node in graph.nodes.values() if node.name in names]


def whole_of(graph: Wiring, node: tf.NodeDef) -> str | None:
    """The batch, if this node takes a tower's share of one."""
    if node.op == "Split":
        return str(node.input[1]) if graph.constant(node.input[0]) == 0 else None
    begin = graph.constant(node.input[1]) if node.op == "StridedSlice" else None
    masks = (attribute(node, f"{kind}_mask").i for kind in ("ellipsis", "new_axis", "shrink_axis"))
    takes_rows = begin is not None and begin.shape == (1,) and not any(masks)
    return str(node.input[0]) if takes_rows else None


def shape_of(graph: Wiring, tensor: str) -> Shape | None:
    """As far as the file says. A frozen graph says little."""
    node = graph[tensor]
    if node.op.startswith("QueueDequeue") and "_output_shapes" not in node.attr:
        queue = attribute(graph[graph.source(node.input[0])], "shapes").list.shape
        counts = map(graph.constant, operands(node)[1:])
        rows = [None if count is None else int(count) for count in counts]
        return [*rows, *(_sizes(queue[port(tensor)]) or [])] if queue else None
    for key in ("_output_shapes", "output_shapes"):
        if port(tensor) < len(shapes := attribute(node, key).list.shape):
            return _sizes(shapes[port(tensor)])
    if node.op.startswith("Placeholder") and "shape" in node.attr:
        return _sizes(node.attr["shape"].shape)
    if node.op.startswith("Resize") and (size := graph.constant(node.input[1])) is not None:
        return [None, *size.tolist(), None]
    if (source := graph.source(tensor, _KEEP_SHAPE)) != tensor:
        return shape_of(graph, source)
    if node.op == "ExpandDims" and graph.constant(node.input[1]) == 0:
        picture = shape_of(graph, node.input[0])
        return picture and [1, *picture]
    if whole := whole_of(graph, node):
        batch = shape_of(graph, whole)
        return batch and [None, *batch[1:]]
    return None


def type_of(graph: Wiring, tensor: str) -> tf.DType:
    node = graph[tensor]
    for key in ("component_types", "output_types", "dtypes"):
        if port(tensor) < len(types := attribute(node, key).list.type):
            return tf.as_dtype(types[port(tensor)])
    interpolates = node.op.startswith("Resize") and node.op != "ResizeNearestNeighbor"
    keys = () if interpolates else ("DstT", "out_type", "dtype", "element_dtype", "T")
    plain = tf.uint8 if node.op.startswith("Decode") else tf.float32
    return next((tf.as_dtype(node.attr[key].type) for key in keys if key in node.attr), plain)


def listed(graph: Wiring, tensors: Sequence[str]) -> str:
    described = [f"{t} ({graph[t].op}) {shape_of(graph, t) or ''}".rstrip() for t in tensors]
    return some_lines(described, 20)


def _sizes(shape: object) -> Shape | None:
    known = tf.TensorShape(shape)
    return None if known.rank is None else list(known.as_list())
