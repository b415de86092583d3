"""`tf.keras.utils.multi_gpu_model`, which TensorFlow 2.4 dropped."""

import collections
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.api._v1 import keras


def multi_gpu_model(
    model: Any, gpus: int | Sequence[int], cpu_merge: bool = True, cpu_relocation: bool = False
) -> Any:
    """A model that gives each GPU a part of the batch, and shares its weights with `model`."""
    numbers = list(gpus) if isinstance(gpus, Sequence) else list(range(gpus))
    if len(numbers) < 2:
        raise ValueError(f"multi_gpu_model needs at least 2 GPUs, and was given gpus={gpus}.")
    if cpu_relocation:
        with tf.device("/cpu:0"):
            model = keras.models.clone_model(model)

    outputs = []
    for index, number in enumerate(numbers):
        with tf.device(f"/gpu:{number}"), tf.name_scope(f"replica_{number}"):
            parts = [_part_layer(whole, index, len(numbers))(whole) for whole in model.inputs]
            outputs.append(tf.nest.flatten(model(parts)))
    named = zip(_distinct(model.output_names), zip(*outputs, strict=True), strict=True)
    with tf.device("/cpu:0" if cpu_merge else f"/gpu:{numbers[0]}"):
        joined = [keras.layers.concatenate(list(parts), axis=0, name=name) for name, parts in named]
    return keras.Model(model.inputs, joined)


def _part_layer(whole: tf.Tensor, index: int, count: int) -> Any:
    shape = tuple(whole.shape.as_list()[1:])
    return keras.layers.Lambda(_part, shape, arguments={"index": index, "count": count})


def _part(batch: tf.Tensor, index: int, count: int) -> tf.Tensor:
    """The last part also takes the rows that are left over."""
    rows = tf.shape(batch)[0] // count
    return batch[index * rows : (index + 1) * rows if index < count - 1 else None]


def _distinct(names: list[str]) -> list[str]:
    """A layer with several outputs gives them all its name, so those are numbered."""
    seen: collections.Counter[str] = collections.Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name}_{seen[name]}" if names.count(name) > 1 else name)
    return distinct
