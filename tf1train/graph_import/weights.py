"""Takes a graph's weights out of it, so that towers and signatures share one copy."""

from collections.abc import Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import VARIABLES, GraphError, Wiring, become, operands, port

_LEAST_WEIGHT_BYTES = 1024
# A checkpoint's name for a variable, and the part of it that a partition holds.
Key = tuple[str, tuple[slice, ...]]
Keys = Mapping[str, Key]


def checkpoint_keys(graph: Wiring, saver: tf.train.SaverDef) -> Keys:
    """What the graph's saver restores each variable from. Mostly that is the variable's name."""
    if saver.restore_op_name not in graph.nodes:
        return {}
    restoring = graph.upstream([saver.restore_op_name], controls=True)
    return {
        graph[node.input[0]].name: key
        for node in restoring
        if "Assign" in node.op and (key := restored_key(graph, operands(node)[1]))
    }


def restored_key(graph: Wiring, tensor: str) -> Key | None:
    """Where a checkpoint has the tensor, if a saver reads it from there."""
    value = graph.source(tensor, ["Identity"])
    if graph[value].op != "RestoreV2":
        return None
    names, parts = map(graph.constant, operands(graph[value])[1:])
    if names is None or parts is None:
        return None
    # As in "10 4 0,5:-": the whole shape, then each axis's offset and size, or a dash.
    spans = parts[port(value)].decode().rpartition(" ")[2].split(":")
    return names[port(value)].decode(), tuple(map(_span, filter(None, spans)))


def take_weights(
    graph: Wiring, keys: Keys, stored: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Leaves a placeholder for each, of a value or of a variable's handle."""
    weights = {}
    for node in graph.nodes.values():
        if node.op in VARIABLES:
            key, part = keys.get(node.name, (node.name, ()))
            weights[node.name] = _stored_value(node, key, part, stored)
        elif node.op == "Const" and node.name in graph.bulk:
            weights[node.name] = graph.bulk[node.name]
        elif _is_frozen_weight(node):
            weights[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        elif node.op in ("RefSwitch", "RefMerge", "RefEnter", "RefIdentity"):
            node.op = node.op.removeprefix("Ref")
        if node.name in weights:
            handle = tf.AttrValue(type="DT_RESOURCE")
            kind = handle if node.op == "VarHandleOp" else node.attr["dtype"]
            become(node, "Placeholder", [], dtype=kind)
    return weights


def _span(text: str) -> slice:
    start, _, size = text.partition(",")
    return slice(int(start), int(start) + int(size)) if size else slice(None)


def _stored_value(
    variable: tf.NodeDef, key: str, part: tuple[slice, ...], stored: Mapping[str, np.ndarray]
) -> np.ndarray:
    if not stored:
        raise GraphError(
            f"is not frozen: {key} is a variable. Name its checkpoint instead, with this graph "
            "beside it as a .meta file or as graph.pbtxt."
        )
    if key not in stored:
        raise GraphError(f"needs the variable {key}, which the checkpoint lacks.")
    value, shape = np.asarray(stored[key][part]), tf.TensorShape(variable.attr["shape"].shape)
    if not shape.is_compatible_with(value.shape):
        raise GraphError(f"has {key} as {shape}, and the checkpoint as {value.shape}.")
    return value.astype(tf.as_dtype(variable.attr["dtype"].type).as_numpy_dtype, copy=False)


def _is_frozen_weight(node: tf.NodeDef) -> bool:
    return (
        node.op == "Const"
        and not node.input
        and node.attr["dtype"].type == tf.float32
        and len(node.attr["value"].tensor.tensor_content) >= _LEAST_WEIGHT_BYTES
    )
