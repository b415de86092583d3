"""ResNet as torchvision has it (He et al., 2015), and SE-ResNeXt (Hu et al., 2017)."""

import tensorflow.compat.v1 as tf

from tf1train import layers
from tf1train.layers.geometry import channel_count, paddings
from tf1train.models.catalog import ModelSpec
from tf1train.models.features import as_pixel, global_mean

_SQUEEZE_RATIO = 16


def resnet(
    images: tf.Tensor,
    spec: ModelSpec,
    *,
    num_classes: int,
    layout: str,
    stem: str,
    stride_on_1x1: bool,
) -> tf.Tensor:
    """Expects the layers' layout, mode and regularizer from the enclosing `arg_scope`."""
    with tf.variable_scope("stem"):
        features = _stem(images, stem, deep=spec.deep_stem, layout=layout)
    for stage, depth in enumerate(spec.depths):
        for block in range(depth):
            with tf.variable_scope(f"stage{stage + 1}/block{block + 1}"):
                features = _block(
                    features,
                    spec,
                    width=64 << stage,
                    stride=2 if stage > 0 and block == 0 else 1,
                    stride_on_1x1=stride_on_1x1,
                    layout=layout,
                )
    pooled = global_mean(features, layout)
    if spec.family == "se_resnext":
        pooled = layers.dropout(pooled, keep_prob=0.8)
    return layers.fully_connected(
        pooled,
        num_classes,
        activation_fn=None,
        weights_initializer=tf.random_normal_initializer(stddev=0.01),
        scope="logits",
    )


def _conv_norm(
    inputs: tf.Tensor,
    scope: str,
    channels: int,
    size: int,
    *,
    stride: int = 1,
    groups: int = 1,
    relu: bool = True,
    gamma: float = 1.0,
) -> tf.Tensor:
    return layers.conv2d(
        inputs,
        channels,
        size,
        stride,
        padding=size // 2,
        groups=groups,
        activation_fn=tf.nn.relu if relu else None,
        normalizer_fn=layers.batch_norm,
        normalizer_params={
            "decay": 0.9,
            "epsilon": 1e-5,
            "scale": True,
            "param_initializers": {"gamma": tf.constant_initializer(gamma)},
        },
        # Batch norm undoes the scale, so small kernels only learn faster: a sixth of He's variance.
        weights_initializer=layers.variance_scaling_initializer(1 / 3, uniform=True),
        scope=scope,
    )


def _stem(images: tf.Tensor, stem: str, *, deep: bool, layout: str) -> tf.Tensor:
    stride = 1 if stem == "3x3" else 2
    if deep:
        features = _conv_norm(images, "conv1", 64, 3, stride=stride)
        features = _conv_norm(features, "conv2", 64, 3)
        features = _conv_norm(features, "conv3", 128, 3, relu=False)
    else:
        size = 7 if stem == "7x7" else 3
        features = _conv_norm(images, "conv1", 64, size, stride=stride, relu=False)
    if stem == "7x7":
        # The ReLU commutes with the pool, hides its zero padding, and has a quarter to do after it.
        features = layers.max_pool2d(tf.pad(features, paddings((1, 1), layout)), 3)
    return tf.nn.relu(features)


def _block(
    inputs: tf.Tensor, spec: ModelSpec, *, width: int, stride: int, stride_on_1x1: bool, layout: str
) -> tf.Tensor:
    # A last gamma of zero starts each block as the identity, which converges faster.
    if spec.bottleneck:
        channels = 4 * width
        inner = 2 * width if spec.family == "se_resnext" else width
        first, second = (stride, 1) if stride_on_1x1 else (1, stride)
        branch = _conv_norm(inputs, "conv1", inner, 1, stride=first)
        branch = _conv_norm(branch, "conv2", inner, 3, stride=second, groups=spec.groups)
        branch = _conv_norm(branch, "conv3", channels, 1, relu=False, gamma=0.0)
    else:
        channels = width
        branch = _conv_norm(inputs, "conv1", channels, 3, stride=stride)
        branch = _conv_norm(branch, "conv2", channels, 3, relu=False, gamma=0.0)
    if spec.family == "se_resnext":
        branch = _squeeze_and_excite(branch, layout)
    if stride > 1 or channel_count(inputs, layout) != channels:
        inputs = _conv_norm(inputs, "shortcut", channels, 1, stride=stride, relu=False)
    return tf.nn.relu(inputs + branch)


def _squeeze_and_excite(features: tf.Tensor, layout: str) -> tf.Tensor:
    channels = channel_count(features, layout)
    summary = global_mean(features, layout)
    squeezed = layers.fully_connected(summary, channels // _SQUEEZE_RATIO, scope="squeeze")
    gates = layers.fully_connected(squeezed, channels, activation_fn=tf.sigmoid, scope="excite")
    return features * as_pixel(tf.cast(gates, features.dtype), layout)
