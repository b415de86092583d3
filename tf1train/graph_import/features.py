"""A stored graph's tensor as features: a row of numbers for each picture."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from tf1train.graph_import import ends
from tf1train.graph_import.heads import forward_nodes
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import GraphError, Wiring, attribute, node_name, operands
from tf1train.io.text import some_lines

_HAS_CHANNELS = re.compile(r"Conv2D.*|DepthwiseConv2dNative|(Max|Avg)Pool|FusedBatchNorm.*")
_FORGETS_THE_LAYOUT = re.compile(r"Reshape|Squeeze|ExpandDims|(Batch)?MatMul.*|Pack")
_KEEP_VALUES = ("Identity", "Squeeze", "Reshape", "StopGradient")
_CANDIDATES = 5


def pooled(values: tf.Tensor, count: tf.Tensor, channel_axis: int | None) -> tf.Tensor:
    """The mean of each channel, for each of `count` pictures."""
    if not values.dtype.is_floating:
        raise GraphError(f"gives {values.dtype.name} at --feature_tensor, and features are floats.")
    sizes = values.shape.as_list() if values.shape.rank else [None]
    if channel_axis is None or len(sizes) != 4:
        channel_axis = max((axis for axis, size in enumerate(sizes) if size != 1), default=0)
    if channel_axis != len(sizes) - 1:
        others = [axis for axis in range(len(sizes)) if axis != channel_axis]
        values = tf.transpose(values, [*others, channel_axis])
    depth = sizes[channel_axis] or tf.shape(values)[-1]
    return tf.reduce_mean(tf.reshape(tf.cast(values, tf.float32), [count, -1, depth]), 1)


def channel_axis(graph: Wiring, images: str, tensor: str) -> int | None:
    """Where the last convolution or pooling has put the channels, if it shows that."""
    unseen, orders = graph.downstream([graph[images]]), []
    node = graph[tensor]
    while not _HAS_CHANNELS.fullmatch(node.op):
        earlier = [t for t in operands(node) if node_name(t) in unseen]
        if not earlier or _FORGETS_THE_LAYOUT.fullmatch(node.op):
            return None
        if node.op == "Transpose":
            orders.append(graph.constant(node.input[1]))
        unseen.discard(node.name)
        node = graph[earlier[0]]
    axis = 1 if attribute(node, "data_format").s == b"NCHW" else 3
    for order in reversed(orders):
        if order is None or len(order) != 4:
            return None
        axis = order.tolist().index(axis)
    return axis


def candidates(stored: Stored) -> str:
    """As a list that follows a sentence: what the last layers read, with the best first."""
    graph, names = stored.graph, {tensor: name for name, tensor in stored.aliases.items()}
    lines = []
    for tensor in list(dict.fromkeys(_last_layers_inputs(graph)))[:_CANDIDATES]:
        shape = ends.shape_of(graph, tensor)
        lines.append(f"{names.get(tensor, tensor)} ({graph[tensor].op}) {shape or ''}".rstrip())
    return f" Likely ones are:{some_lines(lines, _CANDIDATES)}" if lines else ""


def _last_layers_inputs(graph: Wiring) -> Iterator[str]:
    """The deepest layer comes first, since an auxiliary head has fewer layers before it."""
    forward = forward_nodes(graph)
    fed = graph.downstream(filter(ends.is_source, forward))
    layers = [node for node in forward if ends.WEIGHTED.fullmatch(node.op) and node.name in fed]
    computed = graph.downstream(layers)
    with contextlib.suppress(GraphError):
        above = {layer.name: graph.upstream(operands(layer)) for layer in layers[:-40:-1]}
        depth = {
            name: sum(bool(ends.WEIGHTED.fullmatch(node.op)) for node in nodes)
            for name, nodes in above.items()
        }
        for name in sorted(depth, key=lambda name: -depth[name]):
            read = [tensor for tensor in operands(graph[name]) if node_name(tensor) in fed]
            if depth[name] and read:
                yield read[-1]
                yield _undropped(graph, graph.source(read[-1], _KEEP_VALUES), computed)


def _undropped(graph: Wiring, tensor: str, computed: set[str]) -> str:
    """What a dropout reads says more than what it gives."""

    def is_outside(node: tf.NodeDef) -> bool:
        return "dropout" not in node.name.lower()

    if is_outside(graph[tensor]):
        return tensor
    edges = filter(is_outside, graph.upstream([tensor], stop=is_outside))
    return next((f"{node.name}:0" for node in edges if node.name in computed), tensor)
