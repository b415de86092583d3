"""From a feature map to one vector for each image."""

import tensorflow.compat.v1 as tf


def global_mean(features: tf.Tensor, layout: str) -> tf.Tensor:
    """The mean of each channel, [N, C] in float32: half precision cannot hold a long sum."""
    return tf.reduce_mean(tf.cast(features, tf.float32), [1, 2] if layout == "NHWC" else [2, 3])


def as_pixel(vectors: tf.Tensor, layout: str) -> tf.Tensor:
    """Turns [N, C] into images of one pixel."""
    channels = vectors.shape.as_list()[1]
    return tf.reshape(vectors, [-1, 1, 1, channels] if layout == "NHWC" else [-1, channels, 1, 1])
