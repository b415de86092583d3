"""Ops that a converter lacks, written with ops that both have.

Each function takes the node and its operands, and returns its output or a list of them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf1train.graph_import.wiring import attribute
from tf1train.serving.retracing.arithmetic import ARITHMETIC_OPS
from tf1train.serving.retracing.control import loop
from tf1train.serving.retracing.lists import LIST_OPS, Unwritten
from tf1train.serving.retracing.nodes import Node, as_it_is
from tf1train.serving.retracing.pictures import PICTURE_OPS


def _suppression(node: Node, boxes: tf.Tensor, scores: tf.Tensor, *limits: tf.Tensor) -> tf.Tensor:
    """TFLite has only the version that pads its result."""
    most, *thresholds = limits
    overlap = thresholds[0] if thresholds else attribute(node, "iou_threshold", f=0.5).f
    least_score = thresholds[1] if len(thresholds) > 1 else np.finfo(np.float32).min
    chosen, count = tf.raw_ops.NonMaxSuppressionV4(
        boxes=boxes,
        scores=scores,
        max_output_size=most,
        iou_threshold=overlap,
        score_threshold=least_score,
        pad_to_max_output_size=True,
    )
    return tf.gather(chosen, tf.range(count))


def _lstm_cell(node: Node, *operands: tf.Tensor) -> list[tf.Tensor]:
    inputs, memory, hidden, kernel, *peepholes, bias = operands
    sums = tf.matmul(tf.concat([inputs, hidden], 1), kernel) + bias
    entry, candidate, forget, exit = tf.split(sums, 4, axis=1)
    peeps = attribute(node, "use_peephole").b
    if peeps:
        entry, forget = entry + memory * peepholes[0], forget + memory * peepholes[1]
    entry, candidate = tf.sigmoid(entry), tf.tanh(candidate)
    forget = tf.sigmoid(forget + attribute(node, "forget_bias", f=1.0).f)
    memory = candidate * entry + memory * forget
    if (limit := attribute(node, "cell_clip", f=3.0).f) > 0:
        memory = tf.clip_by_value(memory, -limit, limit)
    exit = tf.sigmoid(exit + memory * peepholes[2] if peeps else exit)
    squashed = tf.tanh(memory)
    return [entry, memory, forget, exit, candidate, squashed, squashed * exit]


def _lstm_layer(node: Node, steps: tf.Tensor, *operands: tf.Tensor) -> list[tf.Tensor | None]:
    """Of its outputs only the memory and the hidden state: the others serve its gradient."""
    sequence, first_memory, first_hidden, *weights = operands
    length, write = tf.shape(sequence)[0], LIST_OPS["TensorListSetItem"]

    def step(time: tf.Tensor, memory: Any, hidden: Any, memories: Any, hiddens: Any) -> list[Any]:
        gates = _lstm_cell(node, tf.gather(sequence, time), memory, hidden, *weights)
        memory, hidden = gates[1], gates[6]
        return [
            time + 1,
            memory,
            hidden,
            write(memories, time, memory),
            write(hiddens, time, hidden),
        ]

    first = [tf.constant(0), first_memory, first_hidden, Unwritten(length), Unwritten(length)]
    *_, memories, hiddens = loop(lambda time, *_: time < tf.cast(steps, tf.int32), step, first)
    return [None, memories, None, None, None, None, hiddens]


def _gru_cell(_: Node, inputs: tf.Tensor, hidden: tf.Tensor, *weights: tf.Tensor) -> list[Any]:
    gate_kernel, kernel, gate_bias, bias = weights
    gates = tf.sigmoid(tf.matmul(tf.concat([inputs, hidden], 1), gate_kernel) + gate_bias)
    reset, update = tf.split(gates, 2, axis=1)
    candidate = tf.tanh(tf.matmul(tf.concat([inputs, hidden * reset], 1), kernel) + bias)
    return [reset, update, candidate, update * hidden + (1 - update) * candidate]


def _reversed(_: Node, values: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    return tf.reverse(values, np.flatnonzero(tf.get_static_value(flags)).tolist())


def _select(node: Node, chosen: tf.Tensor, if_true: tf.Tensor, if_false: tf.Tensor) -> tf.Tensor:
    if node.op == "Select" and chosen.shape.rank == 1 and if_true.shape.rank != 1:
        # It chooses whole rows.
        rank = if_true.shape.rank or if_false.shape.rank
        chosen = tf.reshape(chosen, [-1] + [1] * (rank - 1))
    if if_true.dtype.is_bool:
        return (chosen & if_true) | (~chosen & if_false)
    return tf.where(chosen, if_true, if_false)


def _compare(node: Node, *operands: tf.Tensor) -> tf.Tensor:
    is_narrow = operands[0].dtype.is_integer and operands[0].dtype.size < 4
    x, y = (tf.cast(operand, tf.int32) if is_narrow else operand for operand in operands)
    return getattr(tf.raw_ops, node.op)(x=x, y=y)


def _squeeze(node: Node, values: tf.Tensor) -> tf.Tensor:
    axes, rank = list(attribute(node, "squeeze_dims").list.i), values.shape.rank
    if values.op.type != "Transpose" or not axes or not rank:
        return tf.squeeze(values, axes)
    # TFLite's converter spoils a squeeze that it moves through a transpose.
    gone = {axis % rank for axis in axes}
    return values[tuple(0 if axis in gone else slice(None) for axis in range(rank))]


def _slice(node: Node, values: tf.Tensor, *bounds: tf.Tensor) -> tf.Tensor:
    """TFLite adds an axis, as in `values[..., None]`, only to a tensor of fixed shape."""
    places = range(bounds[0].shape.num_elements() or 0)

    def marked(kind: str, among: Sequence[int] = places) -> list[bool]:
        return [bool(attribute(node, f"{kind}_mask").i >> place & 1) for place in among]

    is_new, is_shrunk, is_ellipsis = marked("new_axis"), marked("shrink_axis"), marked("ellipsis")
    if not any(is_new):
        return as_it_is(node, values, *bounds)[0]
    if kept := [place for place in places if not is_new[place]]:
        masks = {
            f"{kind}_mask": sum(bit << at for at, bit in enumerate(marked(kind, kept)))
            for kind in ("begin", "end", "ellipsis", "shrink_axis")
        }
        values = tf.strided_slice(values, *(_entries(bound, kept) for bound in bounds), **masks)
    ellipsis = is_ellipsis.index(True) if any(is_ellipsis) else len(places)
    for place in places[:ellipsis]:
        if is_new[place]:
            values = tf.expand_dims(values, place - sum(is_shrunk[:place]))
    # Those after an ellipsis count from the end.
    for place in reversed(places[ellipsis:]):
        if is_new[place]:
            values = tf.expand_dims(values, place - len(places) + sum(is_shrunk[place:]))
    return values


def _entries(vector: tf.Tensor, places: list[int]) -> tf.Tensor:
    """They stay constants if they were, so that shapes remain known."""
    known = tf.get_static_value(vector)
    return tf.gather(vector, places) if known is None else tf.constant(known[places])


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "NonMaxSuppression": _suppression,
    "NonMaxSuppressionV2": _suppression,
    "NonMaxSuppressionV3": _suppression,
    "LSTMBlockCell": _lstm_cell,
    "BlockLSTM": _lstm_layer,
    "GRUBlockCell": _gru_cell,
    "Inv": lambda _, values: 1 / values,
    "Concat": lambda _, axis, *parts: tf.concat(list(parts), axis),
    "Reverse": _reversed,
    "Squeeze": _squeeze,
    **PICTURE_OPS,
    "StridedSlice": _slice,
    **ARITHMETIC_OPS,
    "Select": _select,
    "SelectV2": _select,
    **dict.fromkeys(("Less", "LessEqual", "Greater", "GreaterEqual"), _compare),
    "LookupTableFind": lambda _, table, keys, default: table.find(keys, default),
    "LookupTableFindV2": lambda _, table, keys, default: table.find(keys, default),
    "LookupTableSize": lambda _, table: tf.constant(len(table.keys), tf.int64),
    "LookupTableSizeV2": lambda _, table: tf.constant(len(table.keys), tf.int64),
}
