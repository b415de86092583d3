"""Builds a stored node again, on other operands."""

from typing import TypeAlias

import tensorflow as tf

Node: TypeAlias = tf.compat.v1.NodeDef


def as_it_is(node: Node, *operands: tf.Tensor) -> list[tf.Tensor]:
    attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
    graph = tf.compat.v1.get_default_graph()
    return list(graph.create_op(node.op, list(operands), name=node.name, attrs=attributes).outputs)
