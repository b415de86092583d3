"""Blocks for random_graphs.py: depthwise and 3-D convolutions, pools, resizing and scores."""

import tensorflow.compat.v1 as tf


def depthwise(network, x):
    times, size = network.pick([1, 2]), network.pick([2, 3])
    kernel = network.weight(size, size, network.channels, times, scale=0.5)
    padding = network.pick(["SAME", "VALID"])
    if padding == "VALID":
        x = tf.pad(x, network.per_axis((0, 0), (size - 1, 0), (0, size - 1), (0, 0)))
    y = tf.nn.depthwise_conv2d_native(x, kernel, [1] * 4, padding, data_format=network.layout)
    y = tf.add_n(tf.split(y, times, network.axes("C")[0]))
    return tf.nn.relu6(4 * y if network.pick([False, True]) else network.norm(y))


def volume(network, x):
    """The three axes after the batch are those of a volume with one channel."""
    y = tf.nn.conv3d(x[..., None], network.weight(3, 2, 3, 1, 2, scale=0.3), [1] * 5, "SAME")
    return tf.reduce_sum(tf.nn.avg_pool3d(y, 2, 1, "SAME"), 4)


def pooled_relu(network, x):
    y = tf.nn.relu(network.pick([network.convolution, network.norm])(x))
    return tf.nn.max_pool2d(y, network.pick([2, 4]), 1, "SAME", network.layout)


def resized(network, x):
    """Whatever the layout, it takes the middle axes."""
    there, back = (
        network.pick([tf.image.resize_bilinear, tf.image.resize_nearest_neighbor]) for _ in range(2)
    )
    other = there(x, [5, 11], align_corners=network.pick([False, True]))
    return back(other, network.shape(1)[1:3], half_pixel_centers=network.pick([False, True]))


def scored(network, x):
    """Over the last axis, whatever the layout."""
    labels = tf.argmax(network.constant(*network.shape(1)) + tf.zeros_like(x), 3)
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x)
    y = network.pick([tf.nn.softmax, tf.nn.log_softmax, tf.nn.lrn])(x)
    return y + entropy[..., None] + tf.reduce_mean(tf.nn.top_k(x, 2).values, 3, True)


BLOCKS = [depthwise, volume, pooled_relu, resized, scored]
