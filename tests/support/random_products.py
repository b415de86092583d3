"""Blocks of matrix products for the random networks. Each keeps the shape of its input."""

import tensorflow.compat.v1 as tf


def matrix(network):
    width = network.shape(1)[-1]
    return network.weight(width, width, scale=0.25)


def dense(network, x):
    width = network.shape(1)[-1]
    rows = network.pick([x, tf.reshape(x, [-1, width])])
    y = tf.matmul(rows, matrix(network), transpose_b=network.pick([False, True]))
    y = network.pick([tf.nn.bias_add, tf.add, lambda y, _: y])(y, network.weight(width))
    y = network.pick([tf.nn.relu, tf.tanh])(y)
    return tf.ensure_shape(tf.reshape(y, tf.shape(x)), x.shape)


def attention(network, x):
    queries, keys = (tf.transpose(each, [0, 2, 1, 3]) for each in (tf.cos(x), tf.sin(x)))
    scores = tf.tanh(tf.matmul(queries, keys, transpose_b=True) / 16)
    return tf.transpose(tf.matmul(scores / 4, keys), [0, 2, 1, 3])


def recurrence(network, x):
    weights = matrix(network)
    rows = tf.reshape(x, [-1, network.shape(1)[-1]])
    for _ in range(3):
        rows = tf.tanh(tf.matmul(rows, weights))
    return tf.ensure_shape(tf.reshape(rows, tf.shape(x)), x.shape)


def looped_recurrence(network, x):
    weights = matrix(network)

    def step(count, rows):
        return count + 1, tf.tanh(tf.matmul(rows, weights))

    start = tf.reshape(x, [-1, network.shape(1)[-1]])
    _, rows = tf.while_loop(lambda count, _: count < 3, step, [0, start])
    return tf.ensure_shape(tf.reshape(rows, tf.shape(x)), x.shape)


def contraction(network, x):
    equation = network.pick(["abcd,de->abce", "...d,ed->...e"])
    return tf.tanh(tf.einsum(equation, x, matrix(network)))


BLOCKS = [dense, attention, contraction, recurrence, looped_recurrence]
