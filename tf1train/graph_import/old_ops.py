"""Rewrites the ops that TensorFlow runs only in a graph of their own time.

Such a graph runs as it is, but not as a part of a new one, and so not in an export.
"""

import re

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import Wiring, attribute, become, operands, pass_on

_RENAMED = re.compile(r"Batch((?:Matrix(?!Mul)|Cholesky|Svd|SelfAdjointEigV2|I?FFT)\w*)")
_ARRAY_OP = re.compile(r"TensorArray(|Read|Write|Gather|Scatter|Size|Concat|Split|Close)(V2)?")
_HANDS_ON = ("Identity", "Enter", "Switch", "Merge")
_INT32 = tf.AttrValue(type="DT_INT32")


def modernise(graph: Wiring) -> None:
    old_arrays = [n for n in graph.nodes.values() if n.op in ("TensorArray", "TensorArrayV2")]
    for node in list(graph.nodes.values()):
        if node.op == "BatchNormWithGlobalNormalization":
            _spell_out_batch_norm(graph, node)
        elif node.op == "TopK":
            node.op = "TopKV2"
            node.input.insert(1, _add_number(graph, node, node.attr["k"].i, _INT32))
            del node.attr["k"]
        elif node.op in ("TensorArrayPack", "TensorArrayUnpack"):
            _give_indices(graph, node)
        elif found := _ARRAY_OP.fullmatch(node.op):
            node.op = f"TensorArray{found[1]}V3"
        elif found := _RENAMED.fullmatch(node.op):
            node.op = found[1]
    if old_arrays:
        _hold_by_resources(graph, old_arrays)


def _add_number(graph: Wiring, user: tf.NodeDef, number: float, kind: tf.AttrValue) -> str:
    value = tf.AttrValue(tensor=tf.make_tensor_proto(number, tf.as_dtype(kind.type)))
    # In a loop, a constant must wait for something in that loop.
    beside = graph[user.input[0]]
    is_in_place = beside.op not in ("Switch", "RefSwitch")
    anchor = beside if is_in_place else graph[_add_copy(graph, user)]
    return graph.add(f"{user.name}/number", "Const", [f"^{anchor.name}"], value=value, dtype=kind)


def _add_copy(graph: Wiring, user: tf.NodeDef) -> str:
    """A control edge cannot tell the outputs of a switch apart."""
    operand = user.input[0]
    return graph.add(f"{user.name}/operand", "Identity", [operand], T=graph[operand].attr["T"])


def _spell_out_batch_norm(graph: Wiring, node: tf.NodeDef) -> None:
    values, mean, variance, offset, scale = operands(node)
    kind = node.attr["T"]

    def add(op: str, *inputs: str) -> str:
        return graph.add(f"{node.name}/{op}", op, inputs, T=kind)

    # It waits for the variance only, so that the factor can be folded into a constant.
    spread = graph[add("Identity", variance)]
    epsilon = _add_number(graph, spread, node.attr["variance_epsilon"].f, kind)
    factor = add("Rsqrt", add("Add", variance, epsilon))
    if attribute(node, "scale_after_normalization").b:
        factor = add("Mul", factor, scale)
    become(node, "Add", [add("Mul", add("Sub", values, mean), factor), offset], T=kind)


def _give_indices(graph: Wiring, node: tf.NodeDef) -> None:
    """Packing gathers all elements, and unpacking scatters all rows."""
    handle, *others = operands(node)
    if node.op == "TensorArrayPack":
        node.op = "TensorArrayGatherV3"
        count = graph.add(f"{node.name}/size", "TensorArraySizeV3", [handle, *others])
    else:
        node.op = "TensorArrayScatterV3"
        shape = graph.add(f"{node.name}/shape", "Shape", others[:1], T=node.attr["T"])
        first = _add_number(graph, graph[shape], 0, _INT32)
        count = graph.add(
            f"{node.name}/size", "Gather", [shape, first], Tparams=_INT32, Tindices=_INT32
        )
    start, step = (_add_number(graph, graph[count], number, _INT32) for number in (0, 1))
    node.input.insert(1, graph.add(f"{node.name}/all", "Range", [start, count, step]))


def _hold_by_resources(graph: Wiring, arrays: list[tf.NodeDef]) -> None:
    """Their handles were text, and their first flow a constant."""
    carriers = graph.downstream(arrays, lambda node: node.op.removeprefix("Ref") in _HANDS_ON)
    for node in map(graph.nodes.__getitem__, carriers - {array.name for array in arrays}):
        node.op = node.op.removeprefix("Ref")
        node.attr["T"].type = tf.resource.as_datatype_enum
    for node in graph.nodes.values():
        if node.op.startswith("TensorArray") and len(operands(node)) > 1:
            flow = graph[graph.source(operands(node)[-1], _HANDS_ON)]
            array = graph[graph.source(node.input[0], _HANDS_ON)]
            if flow.op == "Const":
                pass_on(flow, f"{array.name}:1")
