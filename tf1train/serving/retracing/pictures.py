"""Substitutes for the ops on pictures that a converter lacks, or computes otherwise."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf1train.graph_import.wiring import attribute
from tf1train.serving.retracing.nodes import Node, as_it_is

# TensorFlow rounds a place between two pixels to so many steps, for a bicubic resize.
_STEPS = 1024


def _convolve(node: Node, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """TFLite must know the channels, which a frozen graph forgets after padding or slicing."""
    if images.shape.with_rank(4)[3] is None and attribute(node, "data_format").s != b"NCHW":
        sizes = tf.unstack(tf.shape(images), 4)
        images = tf.reshape(images, [*sizes[:3], kernel.shape[2]])
    return as_it_is(node, images, kernel)[0]


def _resize_labels(node: Node, images: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """TFLite resizes no wide integers, so the numbers of the rows and columns are resized."""
    if images.dtype not in (tf.int32, tf.int64):
        return as_it_is(node, images, size)[0]
    options = {key: attribute(node, key).b for key in ("align_corners", "half_pixel_centers")}
    for axis in (1, 2):
        places = tf.reshape(tf.cast(tf.range(tf.shape(images)[axis]), tf.float32), [1, -1, 1, 1])
        taken = tf.raw_ops.ResizeNearestNeighbor(images=places, size=[size[axis - 1], 1], **options)
        images = tf.gather(images, tf.cast(tf.reshape(taken, [-1]), tf.int32), axis=axis)
    return images


def _resize_bicubic(node: Node, images: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Sums four neighbours along each axis. ONNX's own op treats the borders otherwise."""
    images = tf.cast(images, tf.float32)
    for axis in (1, 2):
        sources, weights = _neighbours(node, tf.shape(images)[axis], size[axis - 1])
        shape = [-1, 1, 1] if axis == 1 else [-1, 1]
        terms = [
            tf.gather(images, source, axis=axis) * tf.reshape(weight, shape)
            for source, weight in zip(sources, weights, strict=True)
        ]
        images = sum(terms[1:], terms[0])
    return images


def _neighbours(node: Node, old: tf.Tensor, new: tf.Tensor) -> tuple[list[Any], list[Any]]:
    """For each new pixel along an axis, the four old ones and their weights."""
    is_centred = attribute(node, "half_pixel_centers").b
    length, count = tf.cast(old, tf.float32), tf.cast(new, tf.float32)
    places = tf.cast(tf.range(new), tf.float32)
    if is_centred:
        places = (places + 0.5) * (length / count) - 0.5
    elif attribute(node, "align_corners").b:
        places *= (length - 1) / tf.maximum(count - 1, 1)
    else:
        places *= length / count
    before = tf.floor(places)
    share = tf.round((places - before) * _STEPS) / _STEPS
    slope = -0.5 if is_centred else -0.75
    near = [((slope + 2) * d - (slope + 3)) * d * d + 1 for d in (share, 1 - share)]
    far = [slope * (d - 1) * (d - 2) * (d - 2) for d in (1 + share, 2 - share)]
    weights = [far[0], *near, far[1]]
    wanted = [before + offset for offset in (-1, 0, 1, 2)]
    sources = [tf.clip_by_value(place, 0.0, length - 1) for place in wanted]
    if is_centred:
        # Pixels beyond the border count for nothing.
        inside = [
            tf.cast(tf.equal(*pair), tf.float32) for pair in zip(wanted, sources, strict=True)
        ]
        weights = [weight * kept for weight, kept in zip(weights, inside, strict=True)]
        total = sum(weights[1:], weights[0])
        weights = [weight / total for weight in weights]
    return [tf.cast(source, tf.int32) for source in sources], weights


def _crop_and_resize(node: Node, images: tf.Tensor, *operands: tf.Tensor) -> tf.Tensor:
    """A two-stage detector pools its regions with this op, which TFLite lacks."""
    boxes, owners, size = operands
    _, height, width, depth = tf.unstack(tf.shape(images), 4)
    pixels = tf.reshape(tf.cast(images, tf.float32), [-1, images.shape[3] or depth])
    top, left, bottom, right = tf.unstack(boxes, 4, axis=1)
    rows = tf.reshape(_samples(top, bottom, height, size[0]), [-1, size[0], 1])
    columns = tf.reshape(_samples(left, right, width, size[1]), [-1, 1, size[1]])
    last_row, last_column = (tf.cast(length - 1, tf.float32) for length in (height, width))
    is_inside = (rows >= 0) & (rows <= last_row) & (columns >= 0) & (columns <= last_column)
    rows, columns = tf.clip_by_value(rows, 0, last_row), tf.clip_by_value(columns, 0, last_column)
    first_rows = tf.reshape(owners, [-1, 1, 1]) * height

    def at(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        starts = (first_rows + tf.cast(row, tf.int32)) * width
        return tf.gather(pixels, starts + tf.cast(column, tf.int32))

    def between(places: tf.Tensor, value_at: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        if attribute(node, "method").s == b"nearest":
            return value_at(tf.floor(places + 0.5))
        before, after = value_at(tf.floor(places)), value_at(tf.math.ceil(places))
        return before + (after - before) * tf.expand_dims(places - tf.floor(places), 3)

    crops = between(rows, lambda row: between(columns, lambda column: at(row, column)))
    return tf.where(tf.expand_dims(is_inside, 3), crops, attribute(node, "extrapolation_value").f)


def _samples(start: tf.Tensor, end: tf.Tensor, length: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """For each box, `count` places in pixels. A single one lies in the middle."""
    start, end = tf.expand_dims(start, 1), tf.expand_dims(end, 1)
    last, gaps = tf.cast(length - 1, tf.float32), tf.cast(count - 1, tf.float32)
    first = tf.where(gaps > 0, start, (start + end) / 2) * last
    step = (end - start) * last / tf.maximum(gaps, 1)
    return first + tf.cast(tf.range(count), tf.float32) * step


PICTURE_OPS: dict[str, Callable[..., Any]] = {
    "Conv2D": _convolve,
    "DepthwiseConv2dNative": _convolve,
    "ResizeNearestNeighbor": _resize_labels,
    "ResizeBicubic": _resize_bicubic,
    "CropAndResize": _crop_and_resize,
}
