"""`TensorArray` and `TensorList` as plain tensors, with a row for each element.

The converters take those only in a few patterns, and only with fixed shapes.
"""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf


@dataclasses.dataclass(frozen=True, eq=False)
class Unwritten:
    """A list whose elements have no shape yet."""

    size: tf.Tensor
    # Whether they end up concatenated. Each may then have any number of rows.
    is_joined: bool = False

    def rows(self, element: tf.TensorShape, dtype: tf.DType) -> tf.Tensor:
        """An open size starts as 1, and the first element that is written widens it."""
        return tf.zeros(
            [0 if self.is_joined else self.size, *(size or 1 for size in element.as_list())], dtype
        )


Rows: TypeAlias = tf.Tensor | Unwritten


def _size(rows: Rows) -> tf.Tensor:
    return rows.size if isinstance(rows, Unwritten) else tf.shape(rows)[0]


def _written(rows: Rows, index: tf.Tensor, element: tf.Tensor) -> tf.Tensor:
    """The list grows if it must."""
    size = _size(rows)
    if isinstance(rows, Unwritten):
        rows = rows.rows(element.shape, element.dtype)
    if not element.shape.is_fully_defined():
        rows = tf.broadcast_to(rows, tf.concat([[size], tf.shape(element)], 0))
    places = tf.range(tf.maximum(size, index + 1))
    sources = tf.where(tf.equal(places, index), size, tf.minimum(places, size))
    result = tf.gather(tf.concat([rows, tf.expand_dims(element, 0)], 0), sources)
    result.set_shape([None, *element.shape])
    return result


def _scattered(rows: Rows, indices: tf.Tensor, elements: tf.Tensor) -> tf.Tensor:
    known = tf.get_static_value(indices)
    if known is None:
        is_in_order = indices.op.type == "Range" and tf.get_static_value(indices.op.inputs[0]) == 0
    else:
        is_in_order = np.array_equal(known, np.arange(len(known)))
    if not is_in_order or not isinstance(rows, Unwritten):
        raise ValueError("only a whole tensor can be unstacked")
    return elements


def _array_written(array: Unwritten, index: tf.Tensor, element: tf.Tensor, rows: Rows) -> tf.Tensor:
    if not array.is_joined:
        return _written(rows, index, element)
    return tf.identity(element) if isinstance(rows, Unwritten) else tf.concat([rows, element], 0)


def new_array(size: tf.Tensor, uses: Collection[str]) -> list[Unwritten]:
    """Its handle and its flow, which carries the elements. `uses` are the ops that read it."""
    is_joined = "TensorArrayConcatV3" in uses
    if is_joined and not {"TensorArrayConcatV3", "TensorArrayWriteV3"}.issuperset(uses):
        raise ValueError("a list that is concatenated can only be written besides")
    return [Unwritten(size, is_joined)] * 2


# From an op's operands to its outputs.
LIST_OPS: dict[str, Callable[..., Any]] = {
    "TensorArrayWriteV3": _array_written,
    "TensorArrayConcatV3": lambda _, rows: [tf.identity(rows), None],
    "TensorArrayReadV3": lambda _, index, rows: tf.gather(rows, index),
    "TensorArrayGatherV3": lambda _, indices, rows: tf.gather(rows, indices),
    "TensorArrayScatterV3": lambda _, indices, elements, rows: _scattered(rows, indices, elements),
    "TensorArraySizeV3": lambda _, rows: _size(rows),
    "TensorListReserve": lambda _, size: Unwritten(size),
    "EmptyTensorList": lambda *_: Unwritten(tf.constant(0)),
    "TensorListFromTensor": lambda elements, _: elements,
    "TensorListSetItem": _written,
    "TensorListPushBack": lambda rows, element: _written(rows, _size(rows), element),
    "TensorListGetItem": lambda rows, index, _: tf.gather(rows, index),
    "TensorListGather": lambda rows, indices, _: tf.gather(rows, indices),
    "TensorListStack": lambda rows, _: tf.identity(rows),
    "TensorListLength": _size,
}
