"""The convolution layer."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.layers import geometry
from tf1train.layers.convolution_forms import convolve
from tf1train.layers.geometry import Size
from tf1train.layers.initializers import DEFAULT_BIASES, DEFAULT_WEIGHTS, Initializer, Regularizer
from tf1train.layers.scopes import add_arg_scope
from tf1train.layers.variables import (
    Activation,
    Collections,
    Scope,
    VariableCollections,
    layer_variable,
    normalize_and_activate,
    publish,
)


@add_arg_scope
def conv2d(
    inputs: tf.Tensor,
    num_outputs: int,
    kernel_size: Size,
    stride: Size = 1,
    padding: str | Size = "SAME",
    data_format: str | None = None,
    rate: Size = 1,
    activation_fn: Activation | None = tf.nn.relu,
    normalizer_fn: Callable[..., tf.Tensor] | None = None,
    normalizer_params: Mapping[str, Any] | None = None,
    weights_initializer: Initializer | None = DEFAULT_WEIGHTS,
    weights_regularizer: Regularizer | None = None,
    biases_initializer: Initializer | None = DEFAULT_BIASES,
    biases_regularizer: Regularizer | None = None,
    reuse: Any = None,
    variables_collections: VariableCollections = None,
    outputs_collections: Collections = None,
    trainable: bool = True,
    scope: Scope = None,
    *,
    groups: int = 1,
) -> tf.Tensor:
    """Convolves with `weights`, then adds `biases` or normalises, then activates.

    Beyond contrib's: `padding` may be a number of pixels for each side, as in PyTorch, and
    `groups` splits the channels, which gives `weights` the shape [h, w, inputs / groups, outputs].
    """
    data_format = "NHWC" if data_format is None else data_format
    geometry.check_data_format(data_format)
    num_outputs = geometry.count(num_outputs, "num_outputs")
    groups = geometry.count(groups, "groups")
    window = geometry.pair(kernel_size, "kernel_size")
    strides, rates = geometry.pair(stride, "stride"), geometry.pair(rate, "rate")
    if max(strides) > 1 and max(rates) > 1:
        raise ValueError(f"stride ({stride}) and rate ({rate}) cannot both exceed 1")
    border: geometry.Padding
    if isinstance(padding, str):
        border = geometry.padding_mode(padding)
    else:
        border = geometry.pair(padding, "padding", least=0)

    with tf.variable_scope(scope, "Conv", [inputs], reuse=reuse) as layer:
        inputs = geometry.as_images(inputs, "conv2d")
        channels = geometry.channel_count(inputs, data_format)
        if channels % groups or num_outputs % groups:
            raise ValueError(
                f"groups ({groups}) must divide the input channels ({channels}) "
                f"and num_outputs ({num_outputs})"
            )
        variable = functools.partial(
            layer_variable, like=inputs, trainable=trainable, collections=variables_collections
        )
        weights = variable(
            "weights",
            [*window, channels // groups, num_outputs],
            initializer=weights_initializer,
            regularizer=weights_regularizer,
        )
        biases = None
        if normalizer_fn is None and biases_initializer is not None:
            biases = variable(
                "biases",
                [num_outputs],
                initializer=biases_initializer,
                regularizer=biases_regularizer,
            )

        def linear(images: tf.Tensor, layout: str) -> tf.Tensor:
            kernel = tf.cast(tf.convert_to_tensor(weights), images.dtype)
            outputs = convolve(
                images, kernel, strides=strides, padding=border, rates=rates, layout=layout
            )
            if biases is None:
                return outputs
            return tf.nn.bias_add(outputs, tf.cast(biases, images.dtype), layout)

        outputs = geometry.in_supported_layout(linear, inputs, data_format)
        outputs = normalize_and_activate(outputs, normalizer_fn, normalizer_params, activation_fn)
        return publish(outputs, outputs_collections, layer.name)
