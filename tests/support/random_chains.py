"""Random chains of element-wise ops, reductions and reshapes, with broadcasts of every kind."""

import numpy as np
import tensorflow.compat.v1 as tf

# None has a jump, and none grows much, so rounding stays small through a chain and its gradients.
UNARY = [
    tf.tanh,
    tf.sigmoid,
    tf.negative,
    tf.nn.elu,
    tf.nn.softplus,
    tf.nn.softsign,
    tf.erf,
    tf.identity,
    tf.zeros_like,
    lambda x: tf.exp(-tf.square(x)),
    lambda x: tf.log1p(tf.square(x)),
    lambda x: tf.rsqrt(tf.square(x) + 1),
    lambda x: tf.pow(tf.tanh(x), 3),
    lambda x: tf.square(tf.nn.relu(tf.tanh(x))),
    lambda x: 0.5 * x + 1,
]
BINARY = [
    tf.add,
    tf.subtract,
    lambda a, b: a * tf.tanh(b),
    lambda a, b: a / (tf.square(b) + 1),
    lambda a, b: tf.sqrt(tf.squared_difference(a, b) + 1),
    lambda a, b: tf.square(tf.tanh(tf.where_v2(a > b, a - b, 0.0))),
    lambda a, b: tf.square(tf.tanh(a - b)) * tf.cast(a < b, tf.float32),
]


class Chain:
    """Every tensor can be broadcast to one shape, of which `sizes` are known beforehand."""

    def __init__(self, random, sizes, tensors):
        self.random, self.sizes, self.tensors = random, sizes, list(tensors)
        self.shape = tf.shape(self.tensors[0])

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def grow(self, count):
        plain = [self.unary, self.binary, self.binary, self.reduced, self.reduced]
        rare = [self.summed, self.biased, self.reshaped, self.tiled, self.regrouped, self.waiting]
        for _ in range(count):
            self.tensors.append(self.pick([*plain, *plain, *rare])(self.pick(self.tensors[-3:])))
        return self.whole(self.tensors[-1])

    def whole(self, x):
        y = tf.broadcast_to(x, self.shape) if self.pick([False, True]) else x + self.tensors[0]
        y.set_shape(self.sizes)
        return y

    def unary(self, x):
        return self.pick(UNARY)(x)

    def binary(self, x):
        return self.pick(BINARY)(*[x, self.pick(self.tensors)][:: self.pick([1, -1])])

    def reduced(self, x):
        rank = len(self.sizes)
        axes = [axis - self.pick([0, rank]) for axis in range(rank) if self.pick([False, True])]
        x = self.whole(x)
        if self.random.random() < 0.2:
            # Its gradient would jump where two values are nearly equal.
            extreme = self.pick([tf.reduce_max, tf.reduce_min])(x, axes, keepdims=True)
            return tf.stop_gradient(extreme)
        return tf.reduce_mean(x, axes, keepdims=True)

    def summed(self, x):
        return tf.add_n([self.whole(x), *(self.whole(self.pick(self.tensors)) for _ in range(2))])

    def biased(self, x):
        rows = tf.reshape(self.whole(x), [-1, self.shape[-1]])
        return tf.reshape(tf.nn.bias_add(rows, tf.tanh(tf.reduce_mean(rows, 0))), self.shape)

    def reshaped(self, x):
        """Its rows have another length than those around it."""
        rows = tf.reshape(self.whole(x), [-1, self.shape[0]])
        return tf.reshape(rows - tf.reduce_mean(rows, self.pick([0, 1]), keepdims=True), self.shape)

    def tiled(self, x):
        multiples = [self.pick([1, 1, 2]) for _ in self.sizes]
        begin = self.shape // 2 * (np.array(multiples) - 1)
        return tf.slice(tf.tile(self.whole(x), multiples), begin, self.shape)

    def regrouped(self, x):
        axis = int(self.random.integers(len(self.sizes)))
        parts = [tf.tanh(self.whole(x)), self.whole(self.pick(self.tensors))]
        both, length = tf.sigmoid(tf.concat(parts, axis)), self.shape[axis]
        first, second = tf.split(both, self.pick([2, tf.stack([length, -1])]), axis)
        if self.pick([False, True]):
            second = both[(None, *[slice(None)] * axis, slice(-length, None))][0]
        # No fused op takes in a sine, so the part must come out of one.
        return first * self.pick([tf.sin, tf.identity])(second)

    def waiting(self, x):
        with tf.control_dependencies([self.pick(self.tensors)]):
            return self.unary(x)


def chain(network, x):
    """A block for random_graphs.py."""
    sizes = [network.pick([1, size]) for size in network.shape(1)]
    tensors = [x, network.shortcut(), network.weight(*sizes)]
    return Chain(network.random, x.shape.as_list(), tensors).grow(5)


BLOCKS = [chain, chain]
