"""Seeded programs of nested loops and branches, with variables, TensorArrays and gradients."""

import numpy as np
import tensorflow.compat.v1 as tf

WIDTH = 3


class Program:
    """Its `results` depend on `x`, a vector, and on `count`, which decides branches and turns."""

    def __init__(self, random):
        self.random = random
        self.x, self.count = tf.placeholder(tf.float32, [WIDTH]), tf.placeholder(tf.int32, [])
        self.weights = [
            tf.Variable(random.normal(size=WIDTH).astype(np.float32), use_resource=is_resource)
            for is_resource in (False, True)
        ]
        first = self.block([self.x, *self.weights], self.count, depth=2)
        second = self.block([self.x, first, *self.weights], self.count, depth=2)
        grads = tf.gradients(first + second, [self.x, *self.weights], unconnected_gradients="zero")
        self.results = [first, second, *grads, self.counted_in_branches()]

    def pick(self, values):
        return values[self.random.integers(len(values))]

    def block(self, values, number, depth):
        kinds = [self.arithmetic, self.branch, self.loop, self.scan] if depth else [self.arithmetic]
        for _ in range(self.random.integers(1, 3)):
            values = [*values, self.pick(kinds)(values, number, depth - 1)]
        return values[-1]

    def arithmetic(self, values, number, depth):
        return tf.sin(values[-1] * self.pick(values) + tf.cast(number, tf.float32))

    def branch(self, values, number, depth):
        taken = tf.equal(number % 2, self.pick([0, 1]))
        other = self.pick([lambda: tf.ones([WIDTH]), lambda: self.block(values, number, depth)])
        return tf.cond(taken, lambda: self.block(values, number, depth), other)

    def loop(self, values, number, depth):
        def turn(i, a, b):
            return i + 1, self.block([*values, b, a], i + number, depth), a

        start = [0, *(tf.identity(self.pick(values)) for _ in range(2))]
        turns = self.pick([1, 10])
        ends = tf.while_loop(lambda i, *_: i < number % 4, turn, start, parallel_iterations=turns)
        return self.pick(ends[1:])

    def scan(self, values, number, depth):
        rows = tf.stack([self.pick(values) for _ in range(2)])
        states = tf.scan(lambda a, b: self.block([b, a], number, depth), rows, values[-1] + 0)
        return tf.reduce_sum(states, 0)

    def counted_in_branches(self):
        """Only control edges keep the count in the branch that is taken."""
        total = tf.Variable(0, use_resource=self.pick([False, True]))

        def count(i):
            with tf.control_dependencies([tf.assign_add(total, i + 1)]):
                return tf.identity(i)

        def turn(i):
            return tf.cond(i % 3 > 0, lambda: count(i), lambda: i) + 1

        def loop():
            return tf.while_loop(lambda i: i < self.count, turn, [0])

        with tf.control_dependencies([tf.cond(self.count < 5, loop, lambda: -1)]):
            return tf.assign_add(total, 100) + 0
