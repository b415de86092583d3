"""Trains the networks that workloads.py names on its input, and prints each step's seconds.

This runs on TensorFlow 1.15, and so on Python 3.7, and unchanged under `tf1train run`.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterable

import tensorflow as tf
import workloads_networks as networks


def time_turns(step: "Callable[[], object]", turns: "Iterable[float]") -> None:
    for seconds in turns:
        times = []
        end = time.perf_counter() + seconds
        while True:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
            if start + times[-1] >= end:
                break
        print(json.dumps(times), flush=True)


def train(name: str, turns: "Iterable[float]") -> None:
    with tf.Graph().as_default(), tf.Session() as sess:
        loss = getattr(networks, name)()
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.AdamOptimizer(1e-4).minimize(loss)
        feeds = dict(tf.get_collection(networks.FEEDS))
        sess.run(tf.global_variables_initializer())
        time_turns(lambda: sess.run([step, loss], feeds), turns)


def main() -> None:
    """A line of input is one turn: a network's name, and the least seconds to train it for."""
    requests = (line.split() for line in sys.stdin)
    for name, turns in itertools.groupby(requests, lambda words: words[0]):
        train(name, (float(seconds) for _, seconds in turns))


if __name__ == "__main__":
    main()
