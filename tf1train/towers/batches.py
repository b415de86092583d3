"""Divides one step's batch among the towers."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf


def split_batch(batch: Any, count: int) -> list[Any]:
    """Splits each tensor of a nest along axis 0, as evenly as it goes. Scalars go to every part."""
    if count == 1:
        return [batch]
    columns = [_split(tf.convert_to_tensor(tensor), count) for tensor in tf.nest.flatten(batch)]
    return [tf.nest.pack_sequence_as(batch, list(parts)) for parts in zip(*columns, strict=True)]


def _split(tensor: tf.Tensor, count: int) -> list[tf.Tensor]:
    if tensor.shape.rank == 0:
        return [tensor] * count
    size = _leading_size(tensor)
    return tf.split(tensor, [(size + count - 1 - index) // count for index in range(count)])


def _leading_size(tensor: tf.Tensor) -> int | tf.Tensor:
    known = tensor.shape.as_list()[0] if tensor.shape.rank else None
    return tf.shape(tensor)[0] if known is None else known


def example_shares(batches: Sequence[Any]) -> list[float | tf.Tensor]:
    """Each tower's share of the step's examples, so that a short last batch is weighed rightly."""
    sizes = []
    for batch in batches:
        tensors = [t for t in tf.nest.flatten(batch) if tf.is_tensor(t) and t.shape.rank != 0]
        sizes.append(_leading_size(tensors[0]) if tensors and len(batches) > 1 else 1)
    total = sum(sizes)
    return [size / total for size in sizes]


def weigh(tensor: tf.Tensor, share: float | tf.Tensor) -> tf.Tensor:
    """`tensor * share`, where the NaN that a tower without examples gives counts as zero."""
    if isinstance(share, float) and share:
        return tensor * share
    return tf.math.multiply_no_nan(tensor, tf.cast(share, tensor.dtype))
