"""Kinds of network, written as TensorFlow 1 programs wrote them. Each function returns a loss.

This runs on TensorFlow 1.15, and so on Python 3.7, and unchanged under `tf1train run`.
"""

import numpy as np
import tensorflow as tf

slim, rnn = tf.contrib.slim, tf.contrib.rnn
FEEDS = "feeds"  # The collection of each placeholder with its value.


def fed(*shape: int, below: int = 0) -> tf.Tensor:
    """A placeholder with an open batch size. With `below`, it holds integers."""
    rng = np.random.RandomState(len(tf.get_collection(FEEDS)))
    value = rng.randint(0, below, shape).astype("i4") if below else rng.randn(*shape).astype("f4")
    tensor = tf.placeholder(value.dtype, (None, *shape[1:]))
    tf.add_to_collection(FEEDS, (tensor, value))
    return tensor


def classified(features: tf.Tensor, count: int, classes: int) -> tf.Tensor:
    logits = tf.layers.dense(features, classes)
    return tf.losses.sparse_softmax_cross_entropy(fed(count, below=classes), logits)


def embedded(batch: int, length: int, words: int, width: int) -> tf.Tensor:
    table = tf.get_variable("embedding", [words, width])
    return tf.nn.embedding_lookup(table, fed(batch, length, below=words))


def lenet() -> tf.Tensor:
    x = fed(100, 28, 28, 1)
    for width in 32, 64:
        x = tf.layers.conv2d(x, width, 5, padding="same", activation=tf.nn.relu)
        x = tf.layers.max_pooling2d(x, 2, 2)
    x = tf.layers.dense(tf.layers.flatten(x), 1024, tf.nn.relu)
    return classified(tf.nn.dropout(x, 0.5), 100, 10)


def mobilenet() -> tf.Tensor:
    scope = {"normalizer_fn": slim.batch_norm, "activation_fn": tf.nn.relu6}
    with slim.arg_scope([slim.conv2d, slim.separable_conv2d], **scope):
        x = slim.conv2d(fed(8, 160, 160, 3), 32, 3, 2)
        for width, stride in (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1):
            x = slim.conv2d(slim.separable_conv2d(x, None, 3, 1, stride=stride), width, 1)
    return classified(tf.reduce_mean(x, [1, 2]), 8, 100)


def dcgan() -> tf.Tensor:
    x = tf.reshape(tf.layers.dense(fed(16, 100), 4 * 4 * 256), [-1, 4, 4, 256])
    for width in 128, 64, 32, 3:
        x = tf.nn.relu(tf.layers.batch_normalization(x, training=True))
        x = tf.layers.conv2d_transpose(x, width, 5, 2, "same")
    x = tf.tanh(x)
    for width in 32, 64, 128, 256:
        x = tf.layers.batch_normalization(tf.layers.conv2d(x, width, 5, 2, "same"), training=True)
        x = tf.maximum(x, 0.2 * x)
    return classified(tf.layers.flatten(x), 16, 2)


def unet() -> tf.Tensor:
    x, skips = fed(1, 192, 192, 1), []
    for width in 16, 32, 64:
        skips.append(slim.repeat(x, 2, slim.conv2d, width, 3))
        x = slim.max_pool2d(skips[-1], 2)
    for skip in skips[::-1]:
        x = tf.concat([tf.image.resize_bilinear(x, skip.shape[1:3]), skip], 3)
        x = slim.repeat(x, 2, slim.conv2d, skip.shape[3].value, 3)
    logits = slim.conv2d(x, 4, 1, activation_fn=None)
    return tf.losses.sparse_softmax_cross_entropy(fed(1, 192, 192, below=4), logits)


def volumes() -> tf.Tensor:
    x = fed(2, 24, 24, 24, 1)
    for width in 16, 32, 64:
        x = tf.layers.conv3d(x, width, 3, padding="same", activation=tf.nn.relu)
        x = tf.layers.max_pooling3d(x, 2, 2)
    return classified(tf.layers.flatten(x), 2, 10)


def pointnet() -> tf.Tensor:
    x = fed(8, 1024, 1, 3)
    for width in 64, 64, 128, 512:
        x = tf.layers.conv2d(x, width, 1)
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        offset, scale = tf.Variable(tf.zeros(width)), tf.Variable(tf.ones(width))
        x = tf.nn.relu(tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3))
    return classified(tf.layers.flatten(tf.layers.max_pooling2d(x, [1024, 1], 1)), 8, 40)


def lstm() -> tf.Tensor:
    cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(200) for _ in range(2)])
    outputs, _ = tf.nn.dynamic_rnn(cell, embedded(20, 35, 2000, 200), dtype=tf.float32)
    return classified(tf.reshape(outputs, [-1, 200]), 20 * 35, 2000)


def tagger() -> tf.Tensor:
    cells = [rnn.LSTMBlockCell(100) for _ in range(2)]
    both, _ = tf.nn.bidirectional_dynamic_rnn(*cells, embedded(20, 40, 5000, 100), dtype=tf.float32)
    scores = tf.layers.dense(tf.concat(both, 2), 9)
    likelihood, _ = tf.contrib.crf.crf_log_likelihood(
        scores, fed(20, 40, below=9), tf.fill([20], 40)
    )
    return -tf.reduce_mean(likelihood)


def transformer() -> tf.Tensor:
    x = embedded(8, 64, 5000, 256)
    for _ in range(2):
        q, k, v = (
            tf.transpose(tf.reshape(tf.layers.dense(x, 256), [-1, 64, 4, 64]), [0, 2, 1, 3])
            for _ in range(3)
        )
        attention = tf.nn.dropout(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 8), 0.9)
        mixed = tf.reshape(tf.transpose(tf.matmul(attention, v), [0, 2, 1, 3]), [-1, 64, 256])
        x = tf.contrib.layers.layer_norm(x + tf.layers.dense(mixed, 256), begin_norm_axis=-1)
        h = tf.layers.dense(x, 1024)
        h *= 0.5 * (1 + tf.tanh(0.79788 * (h + 0.044715 * tf.pow(h, 3))))
        x = tf.contrib.layers.layer_norm(x + tf.layers.dense(h, 256), begin_norm_axis=-1)
    return classified(x[:, 0], 8, 2)


def recommender() -> tf.Tensor:
    x = tf.layers.flatten(embedded(512, 20, 100000, 16))
    return classified(slim.stack(x, slim.fully_connected, [200, 80]), 512, 2)


def policy() -> tf.Tensor:
    x = slim.stack(fed(64, 8), slim.fully_connected, [64, 64], activation_fn=tf.tanh)
    return classified(x, 64, 4)


def physics() -> tf.Tensor:
    points = fed(2000, 2)
    u = slim.stack(points, slim.fully_connected, [20] * 6 + [1], activation_fn=tf.tanh)
    [slope] = tf.gradients(u, points)
    [curve] = tf.gradients(slope[:, :1], points)
    return tf.reduce_mean(tf.square(slope[:, 1:] + u * slope[:, :1] - 0.01 * curve[:, :1]))


def text_cnn() -> tf.Tensor:
    words = tf.expand_dims(embedded(64, 56, 18000, 128), -1)
    pooled = []
    for height in 3, 4, 5:
        x = tf.layers.conv2d(words, 128, [height, 128], activation=tf.nn.relu)
        pooled.append(tf.layers.max_pooling2d(x, [57 - height, 1], 1))
    return classified(tf.nn.dropout(tf.layers.flatten(tf.concat(pooled, 3)), 0.5), 64, 2)


def translator() -> tf.Tensor:
    seq2seq = tf.contrib.seq2seq
    with tf.variable_scope("encoder"):
        memory, _ = tf.nn.dynamic_rnn(
            rnn.GRUCell(128), embedded(32, 20, 3000, 128), dtype=tf.float32
        )
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(128), seq2seq.BahdanauAttention(128, memory))
    outputs, _ = tf.nn.dynamic_rnn(cell, embedded(32, 20, 3000, 128), dtype=tf.float32)
    return classified(tf.reshape(outputs, [-1, 128]), 32 * 20, 3000)


def unrolled() -> tf.Tensor:
    steps = tf.unstack(fed(128, 28, 28), axis=1)
    outputs, _ = tf.nn.static_rnn(rnn.LSTMCell(128), steps, dtype=tf.float32)
    return classified(outputs[-1], 128, 10)


def word2vec() -> tf.Tensor:
    centres = embedded(128, 1, 50000, 128)[:, 0]
    weights, biases = tf.get_variable("weights", [50000, 128]), tf.get_variable("biases", [50000])
    neighbours = tf.cast(fed(128, 1, below=50000), tf.int64)
    return tf.reduce_mean(tf.nn.nce_loss(weights, biases, neighbours, centres, 64, 50000))


def autoencoder() -> tf.Tensor:
    pixels = tf.sigmoid(fed(100, 784))
    x = slim.stack(pixels, slim.fully_connected, [500, 500], activation_fn=tf.nn.softplus)
    mean, log_variance = tf.split(tf.layers.dense(x, 40), 2, 1)
    code = mean + tf.exp(log_variance / 2) * tf.random_normal(tf.shape(mean))
    logits = tf.layers.dense(tf.layers.dense(code, 500, tf.nn.softplus), 784)
    error = tf.nn.sigmoid_cross_entropy_with_logits(labels=pixels, logits=logits)
    divergence = tf.square(mean) + tf.exp(log_variance) - log_variance - 1
    return tf.reduce_mean(tf.reduce_sum(error, 1) + tf.reduce_sum(divergence, 1) / 2)


def graph_network() -> tf.Tensor:
    nodes, edges = 2700, 13000
    pairs = np.unique(np.random.RandomState(0).randint(0, nodes, (edges, 2)), axis=0)
    neighbours = tf.SparseTensor(pairs, tf.fill([len(pairs)], 0.2), [nodes, nodes])
    x = fed(nodes, 500)
    for width in 64, 16:
        x = tf.layers.dense(tf.nn.dropout(x, 0.5), width)
        x = tf.nn.relu(tf.sparse_tensor_dense_matmul(neighbours, x))
    return classified(x, nodes, 7)


def wavenet() -> tf.Tensor:
    x, skips = tf.layers.conv1d(fed(2, 4000, 1), 32, 1), []
    for dilation in 1, 2, 4, 8, 16, 32:
        past = tf.pad(x, [[0, 0], [dilation, 0], [0, 0]])
        signal, gate = (tf.layers.conv1d(past, 32, 2, dilation_rate=dilation) for _ in range(2))
        gated = tf.tanh(signal) * tf.sigmoid(gate)
        skips.append(tf.layers.conv1d(gated, 64, 1))
        x += tf.layers.conv1d(gated, 32, 1)
    return classified(tf.reshape(tf.nn.relu(sum(skips)), [-1, 64]), 2 * 4000, 256)


def atari() -> tf.Tensor:
    x = tf.cast(fed(32, 84, 84, 4, below=256), tf.float32) / 255
    for width, side, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):
        x = tf.layers.conv2d(x, width, side, stride, activation=tf.nn.relu)
    values = tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 512, tf.nn.relu), 6)
    chosen = tf.reduce_sum(values * tf.one_hot(fed(32, below=6), 6), 1)
    return tf.losses.huber_loss(fed(32), chosen)
