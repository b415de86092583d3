"""Runs the cases that op_sweep.py names on its input, and prints the seconds of each run.

This runs on TensorFlow 1.15, and so on Python 3.7, and unchanged under `tf1train run`.
"""

import itertools
import sys
from collections.abc import Iterable

import tensorflow as tf
from op_sweep_cases import DIFFERENTIABLE, PLAIN, floats
from workloads_trainer import time_turns

GRADIENT = ":grad"


def ops_of(name: str) -> "list[tf.Operation]":
    """As targets, whose results are not copied to Python."""
    results = tf.nest.flatten({**PLAIN, **DIFFERENTIABLE}[name.replace(GRADIENT, "")]())
    if name.endswith(GRADIENT):
        inputs = [each for each in tf.global_variables() if each.dtype.is_floating]
        upstream = [floats(*each.shape.as_list(), dtype=each.dtype) for each in results]
        results = [tf.convert_to_tensor(each) for each in tf.gradients(results, inputs, upstream)]
    return [each.op for each in results]


def run(name: str, turns: "Iterable[float]") -> None:
    with tf.Graph().as_default(), tf.Session() as sess:
        targets = ops_of(name)
        sess.run(tf.global_variables_initializer())
        sess.run(targets)
        time_turns(lambda: sess.run(targets), turns)


def main() -> None:
    if sys.argv[1:] == ["--list"]:
        print(*(name + end for name in DIFFERENTIABLE for end in ("", GRADIENT)), *PLAIN)
        return
    requests = (line.split() for line in sys.stdin)
    for name, turns in itertools.groupby(requests, lambda words: words[0]):
        run(name, (float(seconds) for _, seconds in turns))


if __name__ == "__main__":
    main()
