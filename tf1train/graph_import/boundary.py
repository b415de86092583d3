"""A graph's inputs and outputs, and their names, where nobody says which tensors to take."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.graph_import import ends, values
from tf1train.graph_import.cutting import nested_among
from tf1train.graph_import.heads import forward_nodes
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import (
    SWITCHES,
    VARIABLES,
    GraphError,
    Wiring,
    node_name,
    operands,
    output_types,
    port,
    with_port,
)
from tf1train.io.text import some_of

_ENTRIES = re.compile(r"Placeholder(V2)?|QueueDequeue\w*|IteratorGetNext\w*|(Map)?Unstage\w*")
_MEASURES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike")
# What these give is no result: a handle, an update, a summary, or a part of a loop.
_NO_RESULT = re.compile(
    r"Placeholder\w*|(Ref)?(Switch|Enter|NextIteration)|TensorArray(V\d|Write\w*|Scatter\w*)?"
    r"|Assign\w*|Scatter(Add|Sub|Update)|\w*Apply\w+|Restore\w*|ShardedFilename|\w*Summary\w*"
)
_IN_A_LOSS = re.compile(r"loss|entropy|xent", re.I)
_BEFORE_A_LOSS = ("ArgMax", "Reshape", "Cast", "ClipByValue", "Minimum", "Maximum")
_SIZES_OF_AN_ERROR = ("SquaredDifference", "Square", "Abs", "Pow", "L2Loss")
# The most that programs add to keep a logarithm finite.
_EPSILON = 1e-3
_LAYERS = re.compile(rf"{ends.WEIGHTED.pattern}|Conv3D|(Block)?LSTM\w*")


@dataclasses.dataclass(frozen=True)
class Signature:
    """Tensors by the names that the model gives them."""

    inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    outputs: Mapping[str, str] = dataclasses.field(default_factory=dict)


def signatures_of(stored: Stored) -> list[str]:
    """TensorFlow's own start with two underscores."""
    return sorted(name for name in stored.meta.signature_def if not name.startswith("__"))


def default_signature(stored: Stored) -> str | None:
    names = signatures_of(stored)
    if tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY in names:
        return str(tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY)
    return names[0] if len(names) == 1 else None


def signature_of(stored: Stored, name: str) -> Signature:
    if name not in (names := signatures_of(stored)):
        others = f" It has {some_of(names)}." if names else ""
        raise GraphError(f"has no signature {name!r}.{others}")
    found = stored.meta.signature_def[name]

    def in_order(infos: Mapping[str, Any]) -> dict[str, str]:
        tensors = dict(_tensors(infos))
        return {key: tensors[key] for key in (*stored.order, *tensors) if key in tensors}

    return Signature(in_order(found.inputs), in_order(found.outputs))


def short(tensor: str) -> str:
    return tensor.removesuffix(":0")


def is_entry(node: tf.NodeDef) -> bool:
    """Whether values come into the graph here, from a feed or from an input pipeline."""
    return bool(_ENTRIES.fullmatch(node.op))


def name_of_input(graph: Wiring, tensor: str) -> str:
    """A batch from a queue or an iterator goes by the name that its program gave it, if any."""
    name = short(tensor)
    if not _is_a_pipeline(graph[tensor]):
        return name
    consumers = graph.consumers()
    while True:
        users = [user for user in consumers[node_name(tensor)] if tensor in user.input]
        if len(users) != 1 or users[0].op != "Identity":
            return name
        tensor = f"{users[0].name}:0"
        if not re.search(r"(^|/)Identity(_\d+)?$", users[0].name):
            name = users[0].name


def entries(graph: Wiring, outputs: Sequence[str]) -> list[str]:
    """The tensors that must be fed for `outputs`, in the graph's order."""
    needed = graph.upstream(outputs, stop=is_entry)
    used = [*outputs, *(t for node in needed if not is_entry(node) for t in operands(node))]
    places = {name: place for place, name in enumerate(graph.nodes)}
    found = {tensor for tensor in used if is_entry(graph[tensor])}
    return sorted(found, key=lambda tensor: (places[node_name(tensor)], tensor))


def stand_ins(graph: Wiring, outputs: Sequence[str]) -> list[str]:
    """Where a graph without placeholders was fed: over a default, or over a stored picture."""
    found = []
    for node in reversed(graph.upstream(outputs)):
        if node.op == "PlaceholderWithDefault":
            found.append(f"{node.name}:0")
        elif node.op.startswith("Decode") and graph[node.input[0]].op == "Const":
            found.append(node.input[0])
    firsts = (t for t in found if len(graph.upstream([t], stop=lambda n: n.op == "Const")) <= 2)
    return list(firsts) or found[:1]


def unread(graph: Wiring) -> list[str]:
    """The tensors that nothing reads. Those of a training graph are the network's, not the loss."""
    forward = forward_nodes(graph)
    nested = nested_among(forward)
    results = [n for n in forward if n.name not in nested and _may_be_a_result(graph, n)]
    if any(node.op in VARIABLES for node in forward):
        found = _of_a_program(graph, forward, results)
    else:
        found = _of_a_function(forward, results)
    for is_start in (ends.is_source, lambda node: node.op == "PlaceholderWithDefault"):
        fed = graph.downstream(filter(is_start, forward))
        if computed := [node for node in found if node.name in fed]:
            found = computed
            break
    registry = tf.Graph()
    return [
        f"{node.name}:{place}"
        for node in found
        for place, kind in enumerate(output_types(registry, graph, node))
        if kind not in (tf.resource, tf.variant) and not (place and _has_one_result(node))
    ]


def declared(stored: Stored, signature: str | None) -> list[dict[str, tf.TensorSpec]]:
    """The inputs and the outputs as far as the file describes them, for a graph that cannot run."""
    graph, registry = stored.graph, tf.Graph()
    if signature:
        named = signature_of(stored, signature)
    else:
        outputs = unread(graph)
        named = Signature(
            *({short(t): t for t in some} for some in (entries(graph, outputs), outputs))
        )

    def spec_of(tensor: str) -> tf.TensorSpec:
        kind = output_types(registry, graph, graph[tensor])[port(tensor)]
        return tf.TensorSpec(noted_shape(graph, tensor), kind.base_dtype)

    return [{n: spec_of(t) for n, t in some.items()} for some in (named.inputs, named.outputs)]


def noted_shape(graph: Wiring, tensor: str) -> tf.TensorShape:
    origin = graph[graph.source(tensor, ["Identity"])]
    is_fed = is_entry(origin) or origin.op == "PlaceholderWithDefault"
    is_noted = is_fed or "_output_shapes" in graph[tensor].attr
    return tf.TensorShape(ends.shape_of(graph, tensor) if is_noted else None)


def _tensors(infos: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A sparse tensor is three, and a ragged one is its values and its splits."""
    for name, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                yield f"{name}/{part}", with_port(getattr(info.coo_sparse, f"{part}_tensor_name"))
        elif info.HasField("composite_tensor"):
            parts = enumerate(info.composite_tensor.components)
            yield from _tensors({f"{name}/{place}": part for place, part in parts})
        else:
            yield name, with_port(info.name)


def _is_a_pipeline(node: tf.NodeDef) -> bool:
    return is_entry(node) and not node.op.startswith("Placeholder")


def _has_one_result(node: tf.NodeDef) -> bool:
    """Its other outputs serve its gradient."""
    return node.op.startswith(("FusedBatchNorm", "Merge"))


def _may_be_a_result(graph: Wiring, node: tf.NodeDef) -> bool:
    if _NO_RESULT.fullmatch(node.op) or is_entry(node) or not operands(node):
        return False
    origin = graph[graph.source(f"{node.name}:0")]
    if node.op == "Identity" and node.name.rpartition("/")[2] == "pred_id":
        return False
    return origin.op not in (*SWITCHES, *VARIABLES) and not _is_a_pipeline(origin)


def _of_a_function(
    forward: Sequence[tf.NodeDef], results: Sequence[tf.NodeDef]
) -> list[tf.NodeDef]:
    awaited = {node_name(tensor) for node in forward for tensor in node.input}

    def loop_of(node: tf.NodeDef) -> str | None:
        return str(node.name.rpartition("/")[0]) if node.op == "Exit" else None

    # Beside the value that a loop is run for, its counter comes out too.
    used = {loop_of(node) for node in forward if node.name in awaited} - {None}
    return [node for node in results if node.name not in awaited and loop_of(node) not in used]


def _of_a_program(
    graph: Wiring, forward: Sequence[tf.NodeDef], results: Sequence[tf.NodeDef]
) -> list[tf.NodeDef]:
    """A graph that was never pruned is full of loose ends, and may go on to a loss."""
    sources = list(filter(is_entry, forward))
    sources = sources or [node for node in forward if node.op == "PlaceholderWithDefault"]
    data = [node for node in sources if ends.shape_of(graph, f"{node.name}:0") != []] or sources
    valued = graph.downstream(data, lambda node: node.op not in _MEASURES)
    useful = {node.name for node in results} & valued
    layers = [node for node in forward if _LAYERS.fullmatch(node.op) and node.name in valued]
    trains = len(forward) < len(graph.nodes)
    if trains and layers:
        useful -= _of_the_loss(graph, forward, layers)
    updates = [node for node in forward if node.op.startswith("Assign")]
    useful -= graph.downstream(updates)
    inner = graph.upstream(tensor for name in useful for tensor in graph[name].input)
    unread = useful - {node.name for node in inner}
    found = [node for node in forward if node.name in unread]
    statistics = {node.name for node in graph.upstream(t for n in updates for t in operands(n))}
    computed = graph.downstream(layers, lambda node: node.op not in _MEASURES) if layers else unread
    # Statistics of the batch, the last state of a loop and the like are seldom what is meant.
    main = [n for n in found if n.name in computed - statistics and not n.op.endswith("Exit")]
    return main or found


def _of_the_loss(
    graph: Wiring, forward: Sequence[tf.NodeDef], layers: Sequence[tf.NodeDef]
) -> set[str]:
    """The nodes after the last layers that read labels, or only serve those that do."""
    before = graph.upstream(node.name for node in layers)
    network = {tensor for node in before for tensor in operands(node)}
    inside = {node.name for node in before}
    later = [node for node in forward if node.name not in inside]

    def is_a_label(tensor: str) -> bool:
        node = graph[tensor]
        is_single = values.is_fed(node) and ends.shape_of(graph, tensor) == []
        return is_entry(node) and tensor not in network and not is_single

    starts = [
        node
        for node in later
        if any(map(is_a_label, operands(node)))
        or node.op == "Log"
        or _IN_A_LOSS.search(node.name)
        or ends.shape_of(graph, f"{node.name}:0") == []
    ]
    computed = graph.downstream(layers, lambda node: node.op not in _MEASURES)
    starts = [n for n in starts if n.name in computed or any(map(is_a_label, operands(n)))]
    starts += (one for node in later for one in _first_steps_of_a_loss(graph, node, computed))
    loss = graph.downstream(starts, lambda node: node.name not in inside)
    consumers = graph.consumers()
    # An arg max that only counts the right answers, or a reshape on the way to the loss.
    for node in reversed(later):
        users = [user.name for user in consumers[node.name] if user.op not in _MEASURES]
        if node.op in _BEFORE_A_LOSS and users and loss.issuperset(users):
            loss.add(node.name)
    return loss


def _first_steps_of_a_loss(
    graph: Wiring, node: tf.NodeDef, computed: Collection[str]
) -> Iterator[tf.NodeDef]:
    """Those that read no labels: an autoencoder's error, or `1 - p + 1e-10` before a logarithm."""
    if node.op in _SIZES_OF_AN_ERROR:
        error = node if node.op == "SquaredDifference" else graph[node.input[0]]
        if error.op in ("Sub", "SquaredDifference"):
            targets = [tensor for tensor in operands(error) if node_name(tensor) not in computed]
            if len(targets) == 1 and any(map(is_entry, graph.upstream(targets))):
                yield error
    elif node.op == "Log":
        step = graph[node.input[0]]
        while step.op in (*values.ADDS, "Sub"):
            first, second = (values.evaluate(graph, tensor, {}) for tensor in operands(step))
            offset = second if first is None else first
            if offset is None or not np.allclose(offset, step.op == "Sub", atol=_EPSILON):
                return
            yield step
            step = graph[step.input[0 if first is None else 1]]
