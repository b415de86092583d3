"""Packs small tensors together, since each reduction has a fixed cost."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

BUCKET_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class Bucket:
    """Some tensors of a list, by index, that travel as one."""

    indices: tuple[int, ...]
    shapes: tuple[tf.TensorShape, ...]

    def pack(self, tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.reshape(tensors[index], [-1]) for index in self.indices], 0)

    def unpack(self, packed: tf.Tensor) -> dict[int, tf.Tensor]:
        parts = tf.split(packed, [shape.num_elements() for shape in self.shapes])
        return {
            index: tf.reshape(part, shape)
            for index, part, shape in zip(self.indices, parts, self.shapes, strict=True)
        }


def plan_buckets(tensors: Sequence[tf.Tensor], bucket_bytes: int = BUCKET_BYTES) -> list[Bucket]:
    """Groups neighbours, last tensor first: the order in which a backward pass makes gradients.

    A bucket depends on its own tensors alone, so it starts as soon as those exist. A tensor that
    fills a bucket by itself travels alone and is not copied.
    """
    groups: list[list[int]] = []
    pending: list[int] = []
    pending_bytes = 0
    for index in reversed(range(len(tensors))):
        tensor = tensors[index]
        size = tensor.shape.num_elements() * tensor.dtype.size
        if size >= bucket_bytes:
            groups.append([index])
            continue
        if pending and (pending_bytes >= bucket_bytes or tensors[pending[0]].dtype != tensor.dtype):
            groups.append(pending)
            pending, pending_bytes = [], 0
        pending.append(index)
        pending_bytes += size
    if pending:
        groups.append(pending)
    return [Bucket(tuple(group), tuple(tensors[i].shape for i in group)) for group in groups]


def reduce_in_buckets(
    per_device: Sequence[Sequence[tf.Tensor]],
    devices: Sequence[str],
    reduce: Callable[[list[tf.Tensor]], Sequence[tf.Tensor]],
    bucket_bytes: int = BUCKET_BYTES,
) -> list[list[tf.Tensor]]:
    """Takes and returns `[device][tensor]`. `reduce` maps a bucket on each device to the same."""
    results: list[dict[int, tf.Tensor]] = [{} for _ in devices]
    for bucket in plan_buckets(per_device[0], bucket_bytes):
        packed = []
        for device, tensors in zip(devices, per_device, strict=True):
            with tf.device(device):
                packed.append(bucket.pack(tensors))
        for device, reduced, result in zip(devices, reduce(packed), results, strict=True):
            with tf.device(device):
                result.update(bucket.unpack(reduced))
    return [[result[index] for index in sorted(result)] for result in results]
