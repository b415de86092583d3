"""Chooses, for one convolution, the equivalent ops that are fastest on its device."""

import tensorflow.compat.v1 as tf

from tf1train.layers import geometry
from tf1train.layers.geometry import Padding, Pair

_CHUNK_CHANNELS = 32


def convolve(
    images: tf.Tensor,
    kernel: tf.Tensor,
    *,
    strides: Pair,
    padding: Padding,
    rates: Pair,
    layout: str,
) -> tf.Tensor:
    """The kernel's third axis tells the number of groups. `layout` is NHWC except on a GPU."""
    if geometry.builds_for_gpu():
        explicit = padding if isinstance(padding, str) else _paddings(padding, layout)
        return tf.nn.conv2d(images, kernel, strides, explicit, data_format=layout, dilations=rates)
    if not isinstance(padding, str):
        if strides == rates == (1, 1) and kernel.shape[:2] == [2 * side + 1 for side in padding]:
            padding = "SAME"
        else:
            images = tf.pad(images, _paddings(padding, layout)) if any(padding) else images
            padding = "VALID"
    if (
        padding == "SAME"
        and images.shape[1:3].as_list() == [2, 2]
        and kernel.shape[:2] == [3, 3]
        and strides == rates == (1, 1)
    ):
        images, padding = tf.pad(images, _paddings((1, 1), layout)), "VALID"
    groups = images.shape[3] // kernel.shape[2]
    if groups == 1:
        return tf.nn.convolution(images, kernel, padding, strides, rates)
    kernels = _block_diagonal(kernel, groups)
    return tf.concat(
        [
            tf.nn.convolution(x, k, padding, strides, rates)
            for x, k in zip(tf.split(images, len(kernels), 3), kernels)
        ],
        3,
    )


def _paddings(padding: Pair, layout: str) -> list[list[int]]:
    spatial = [[side, side] for side in padding]
    return [[0, 0], *spatial, [0, 0]] if layout == "NHWC" else [[0, 0], [0, 0], *spatial]


def _block_diagonal(kernel, groups):
    h, w, i, o = kernel.shape
    merged = max(
        n for n in range(1, groups + 1) if groups % n == 0 and (n == 1 or n * i <= _CHUNK_CHANNELS)
    )
    if merged > 1:
        import numpy as np

        mask = np.arange(merged * i)[:, None] // i == np.arange(o) // (o // groups) % merged
        kernel = tf.tile(kernel, [1, 1, merged, 1]) * tf.constant(
            mask.astype("float32"), kernel.dtype
        )
    return tf.split(kernel, groups // merged, 3)
