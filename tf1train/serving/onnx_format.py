"""Converts a function with tf2onnx, and steers that around its faults."""

import functools
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf
import tf2onnx

from tf1train.graph_import.wiring import node_name
from tf1train.serving.function import Function
from tf1train.serving.retracing.tables import Table

_OPSET = 17
# tf2onnx selects by multiplying, which spreads NaN, and compares integers as floats.
_EXACT = {
    "SelectV2": "Where",
    "Less": "Less",
    "Greater": "Greater",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
}


def to_onnx(plain: Function, tables: Mapping[str, Table]) -> bytes:
    """`plain` has been retraced."""
    ends = [*plain.inputs.items(), *plain.outputs.items()]
    graph_def = tf.graph_util.extract_sub_graph(plain.graph_def, [node_name(t) for _, t in ends])
    for number, function in enumerate(graph_def.library.function):
        _prefix_names(function, f"f{number}_")
    handlers: dict[str, Any] = {op: (_keep, [exact]) for op, exact in _EXACT.items()}
    handlers["LookupTableFindV2"] = (functools.partial(_find_text, tables), [])
    handlers["HashTableV2"] = (_keep, [])
    converted, _ = tf2onnx.convert.from_graph_def(
        graph_def,
        input_names=list(plain.inputs.values()),
        output_names=list(plain.outputs.values()),
        opset=_OPSET,
        custom_op_handlers=handlers,
        tensors_to_rename={tensor: name for name, tensor in ends},
    )
    return bytes(converted.SerializeToString())


def _prefix_names(function: Any, prefix: str) -> None:
    """In ONNX a body sees the names around it, so an inner loop must not repeat them."""
    for named in (*function.signature.input_arg, *function.node_def):
        named.name = prefix + named.name
    for node in function.node_def:
        node.input[:] = [prefix + tensor for tensor in node.input if not tensor.startswith("^")]
    for results in (function.ret, function.control_ret):
        for key in results:
            results[key] = prefix + results[key]


def _keep(*_: object) -> None:
    """A handler that changes nothing. tf2onnx gives the node the type that is listed with it."""


def _find_text(tables: Mapping[str, Table], graph: Any, node: Any, *_: object) -> None:
    handle = node.inputs[0]
    keys = list(tables[handle.get_attr_value("shared_name").decode()].keys)
    graph.replace_inputs(node, [node.input[1]])
    graph.remove_node(handle.name)
    node.type, node.domain = "CategoryMapper", tf2onnx.constants.AI_ONNX_ML_DOMAIN
    node.set_attr("cats_strings", keys)
    node.set_attr("cats_int64s", list(range(len(keys))))
    node.set_attr("default_int64", len(keys))
