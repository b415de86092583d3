"""Pooling layers."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from tf1train.layers import geometry
from tf1train.layers.geometry import Size
from tf1train.layers.scopes import add_arg_scope
from tf1train.layers.variables import Collections, publish


@add_arg_scope
def max_pool2d(
    inputs: tf.Tensor,
    kernel_size: Size,
    stride: Size = 2,
    padding: str = "VALID",
    data_format: str = "NHWC",
    outputs_collections: Collections = None,
    scope: str | None = None,
) -> tf.Tensor:
    """The largest value of each window."""
    with tf.name_scope(scope, "MaxPool2D", [inputs]) as name:
        outputs = _pool(tf.nn.max_pool2d, inputs, kernel_size, stride, padding, data_format)
        return publish(outputs, outputs_collections, name)


@add_arg_scope
def avg_pool2d(
    inputs: tf.Tensor,
    kernel_size: Size,
    stride: Size = 2,
    padding: str = "VALID",
    data_format: str = "NHWC",
    outputs_collections: Collections = None,
    scope: str | None = None,
) -> tf.Tensor:
    """The mean of each window. Padding does not count towards it."""
    with tf.name_scope(scope, "AvgPool2D", [inputs]) as name:
        outputs = _pool(tf.nn.avg_pool2d, inputs, kernel_size, stride, padding, data_format)
        return publish(outputs, outputs_collections, name)


def _pool(
    op: Callable[..., tf.Tensor],
    inputs: tf.Tensor,
    kernel_size: Size,
    stride: Size,
    padding: str,
    data_format: str,
) -> tf.Tensor:
    geometry.check_data_format(data_format)
    window, strides = geometry.pair(kernel_size, "kernel_size"), geometry.pair(stride, "stride")
    mode = geometry.padding_mode(padding)
    return geometry.in_supported_layout(
        lambda images, layout: op(images, window, strides, mode, layout),
        geometry.as_images(inputs, "pooling"),
        data_format,
    )
