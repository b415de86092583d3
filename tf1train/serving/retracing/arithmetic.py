"""Substitutes for ops that a converter lacks, or spoils for values that a probe may not have."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf1train.graph_import.wiring import attribute
from tf1train.serving.retracing.nodes import Node, as_it_is

# Below this, three terms of a series are more exact than a sum with 1.
_SMALL = 0.01


def _divide(node: Node, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """ONNX rounds a quotient of integers towards zero, and not down."""
    if x.dtype not in (tf.int32, tf.int64):
        return as_it_is(node, x, y)[0]
    quotient = x // y
    rest = x - quotient * y
    is_too_high = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
    quotient -= tf.cast(is_too_high, x.dtype)
    return quotient if node.op == "FloorDiv" else x - quotient * y


def _cast(node: Node, values: tf.Tensor) -> tf.Tensor:
    """A beam search divides integers by way of float64, which TFLite lacks."""
    kind = tf.as_dtype(node.attr["DstT"].type)
    if kind.is_integer and values.dtype == tf.float64 and values.op.type == "RealDiv":
        sources = [term.op.inputs[0] for term in values.op.inputs if term.op.type == "Cast"]
        if [source.dtype for source in sources] == [tf.int32] * 2:
            x, y = sources
            size = tf.maximum(x, -x) // tf.maximum(y, -y)
            return tf.cast(tf.where((x < 0) ^ (y < 0), -size, size), kind)
    return as_it_is(node, values)[0]


def _log1p(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < _SMALL, x * (1 - x * (1 / 2 - x / 3)), tf.math.log(1 + x))


def _expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < _SMALL, x * (1 + x * (1 / 2 + x / 6)), tf.exp(x) - 1)


def _softplus(_: Node, x: tf.Tensor) -> tf.Tensor:
    """TFLite's own overflows from 89 on."""
    return tf.nn.relu(x) + _log1p(tf.exp(-tf.abs(x)))


def _one_hot(node: Node, ids: tf.Tensor, depth: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
    """ONNX counts a negative id from the end, where programs mean padding."""
    axis = attribute(node, "axis", i=-1).i
    later_axes = 0 if axis == -1 else ids.shape.rank - axis
    places = tf.reshape(tf.cast(tf.range(depth), tf.int64), [-1] + [1] * later_axes)
    is_hot = tf.equal(tf.expand_dims(tf.cast(ids, tf.int64), axis), places)
    on, off = values
    return (is_hot & on) | (~is_hot & off) if on.dtype.is_bool else tf.where(is_hot, on, off)


def _scatter(_: Node, indices: tf.Tensor, updates: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Updates for one place add up. ONNX would keep the last."""
    return tf.tensor_scatter_nd_add(tf.zeros(shape, updates.dtype), indices, updates)


def _extreme_of_segments(node: Node, *operands: tf.Tensor) -> tf.Tensor:
    """That of an empty segment is finite."""
    [found] = as_it_is(node, *operands)
    if node.op.endswith("Max"):
        return tf.maximum(found, found.dtype.min)
    return tf.minimum(found, found.dtype.max)


ARITHMETIC_OPS: dict[str, Callable[..., Any]] = {
    "FloorDiv": _divide,
    "FloorMod": _divide,
    "Cast": _cast,
    "Log1p": lambda _, x: _log1p(x),
    "Expm1": lambda _, x: _expm1(x),
    "Softplus": _softplus,
    "ClipByValue": lambda _, x, least, most: tf.maximum(tf.minimum(x, most), least),
    "OneHot": _one_hot,
    "ScatterNd": _scatter,
    "UnsortedSegmentMax": _extreme_of_segments,
    "UnsortedSegmentMin": _extreme_of_segments,
}
