"""Random networks, made of all that the graph pass swaps, fuses, folds or moves."""

import functools

import numpy as np
import random_chains
import random_products
import random_windows
import tensorflow.compat.v1 as tf

# Large enough for Winograd's method. The sides are as long as the channels are many in one of
# them, so that a mix-up of axes gives other values rather than an error.
SHAPES = [(4, 8, 8, 16), (3, 8, 8, 8)]


def pixels(random, shape):
    """Noise, a plain colour with a patch of noise, or mostly zeros."""
    noise = random.standard_normal(shape).astype(np.float32)
    kind = random.choice(["noise", "flat", "sparse"]) if len(shape) == 4 else "noise"
    if kind == "flat":
        flat = np.full(shape, random.choice([0, 0.5]), np.float32)
        flat[:, 2:5, 2:5, 2:5] = noise[:, 2:5, 2:5, 2:5]
        return flat
    return noise * (random.random(shape) < 0.02) if kind == "sparse" else noise


def is_outermost():
    graph = tf.get_default_graph()
    return graph._get_control_flow_context() is None and not graph.building_function


class Network:
    """Built in the default graph. Every block keeps the shape of its input."""

    def __init__(self, random):
        self.random = random
        self.batch, self.side, _, self.channels = self.pick(SHAPES)
        self.known_batch = self.pick([self.batch, None])
        self.is_first = self.pick([False, True])
        self.feeds, self.weights, self.statistics = {}, [], []
        self.maps = [self.placeholder()]
        for _ in range(random.integers(2, 6)):
            self.maps.append(self.pick(self.blocks())(self.maps[-1]))
        score = tf.sin(self.maps[-1] + self.constant(*self.shape(1)))
        gated = self.pick([False, True])
        gradients = tf.gradients(score, [self.maps[0], *self.weights], gate_gradients=gated)
        self.results = [self.maps[-1], *self.statistics, *(g for g in gradients if g is not None)]

    def blocks(self):
        plain = [self.convolution, self.padded, self.pool, self.norm, self.residual, self.residual]
        rare = [self.gate, self.broadcast, self.regrouped, self.other_layout, self.resampled]
        rare += [functools.partial(block, self) for block in random_windows.BLOCKS]
        rare += [functools.partial(block, self) for block in random_chains.BLOCKS]
        rare += [functools.partial(block, self) for block in random_products.BLOCKS]
        return [*plain, *plain, *rare, self.gate, self.waiting, self.branch, self.loop]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    @property
    def layout(self):
        return "NCHW" if self.is_first else "NHWC"

    def per_axis(self, batch, rows, columns, channels):
        if self.is_first:
            return [batch, channels, rows, columns]
        return [batch, rows, columns, channels]

    def shape(self, batch):
        return self.per_axis(batch, self.side, self.side, self.channels)

    def axes(self, letters):
        return [self.layout.index(letter) for letter in letters]

    def placeholder(self):
        value = pixels(self.random, self.shape(self.batch))
        if self.random.random() < 0.2:
            return tf.placeholder_with_default(value, self.shape(self.known_batch))
        tensor = tf.placeholder(tf.float32, self.shape(self.known_batch))
        self.feeds[tensor.name] = value
        return tensor

    def constant(self, *shape, scale=1.0):
        return tf.constant(scale * self.random.standard_normal(shape), tf.float32)

    def weight(self, *shape, scale=1.0):
        tensor = self.constant(*shape, scale=scale)
        if is_outermost():
            self.weights.append(tensor)
        return tensor

    def earlier(self):
        return self.pick([*self.maps, self.maps[-1]])

    def kernel(self, size):
        return self.weight(size, size, self.channels, self.channels, scale=0.25 / size)

    def convolution(self, x):
        y = tf.nn.conv2d(x, self.kernel(self.pick([1, 3, 3])), 1, "SAME", data_format=self.layout)
        if self.pick([False, True]):
            y = tf.nn.bias_add(y, self.weight(self.channels), self.layout)
        return self.pick([tf.nn.relu, tf.tanh, lambda y: y])(y)

    def padded(self, x):
        borders = [self.pick([(1, 1), (0, 2), (2, 0)]) for _ in range(2)]
        x = tf.pad(x, self.per_axis((0, 0), *borders, (0, 0)))
        if self.pick([False, True]):
            return tf.nn.max_pool2d(x, 3, 1, "VALID", self.layout)
        return tf.nn.conv2d(x, self.kernel(3), 1, "VALID", data_format=self.layout)

    def pool(self, x):
        return self.pick([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, 2, 1, "SAME", self.layout)

    def norm(self, x):
        gamma, beta = self.weight(self.channels), self.weight(self.channels)
        stored = self.pick([[], [], [self.constant(self.channels), tf.ones(self.channels)]])
        y, *moments = tf.nn.fused_batch_norm(
            x, gamma, beta, *stored, epsilon=0.1, data_format=self.layout, is_training=not stored
        )
        if not stored and is_outermost():
            self.statistics.append(2 * self.pick(moments))
        return y

    def shortcut(self):
        if is_outermost():
            return self.pick([self.earlier, self.placeholder, self.projection])()
        return self.pick([self.earlier, self.projection])()

    def projection(self):
        return self.norm(self.convolution(self.earlier()))

    def joined(self, y):
        terms = [y, self.shortcut()][:: self.pick([1, -1])]
        total = tf.add_n(terms) if self.random.random() < 0.2 else tf.add(*terms)
        return tf.nn.relu(total) if self.random.random() < 0.8 else total

    def residual(self, x):
        return self.joined(self.norm(self.convolution(x)))

    def gate(self, x):
        y = self.convolution(x)
        return self.joined(y * tf.sigmoid(tf.reduce_mean(y, self.axes("HW"), keepdims=True)))

    def broadcast(self, x):
        y = self.norm(x)
        sizes = [self.pick([1, size]) for size in self.shape(1)][self.random.integers(5) :]
        reduced = tf.reduce_sum(y, self.axes(self.pick(["HW", "C", "NH", "NCW"])))
        if is_outermost():
            self.statistics.append(reduced)
        return tf.nn.relu(self.pick([tf.add, tf.multiply])(y, self.weight(*sizes)))

    def regrouped(self, x):
        (axis,) = self.axes(self.pick("CHW"))
        first, second = tf.split(self.convolution(x), 2, axis)
        return tf.concat([second, first], self.pick([axis, axis - 4]))

    def other_layout(self, x):
        there, back = [[0, 3, 1, 2], [0, 2, 3, 1]][:: -1 if self.is_first else 1]
        x = tf.transpose(x, there)
        self.is_first = not self.is_first
        y = self.pick([self.convolution, self.pool, self.norm, self.padded])(x)
        self.is_first = not self.is_first
        return tf.transpose(y, back)

    def resampled(self, x):
        small = tf.nn.conv2d(x, self.kernel(3), 2, "SAME", data_format=self.layout)
        y = tf.nn.conv2d_transpose(small, self.kernel(2), tf.shape(x), 2, "SAME", self.layout)
        return tf.ensure_shape(y, x.shape)

    def waiting(self, x):
        y = self.norm(self.convolution(x))
        awaited = self.pick([lambda: y, lambda: y.op.outputs[1], self.shortcut])()
        with tf.control_dependencies([tf.check_numerics(awaited, "awaited")]):
            return self.pick([self.joined, self.padded])(y)

    def branch(self, x):
        is_taken = tf.placeholder(tf.bool, [])
        self.feeds[is_taken.name] = self.pick([False, True])
        other = self.pick([self.padded, self.gate, self.norm])
        return tf.cond(is_taken, lambda: self.residual(x), lambda: other(x))

    def loop(self, x):
        block = self.pick([self.residual, self.padded, self.gate])

        def step(count, y):
            return count + 1, tf.ensure_shape(block(y), x.shape)

        return tf.while_loop(lambda count, _: count < 2, step, [0, x])[1]
