"""Reads back what a run wrote for TensorBoard."""

import collections

import tensorflow.compat.v1 as tf


def read_events(folder):
    """{tag: {step: value}}, where a value that is no scalar is its protocol buffer."""
    found = collections.defaultdict(dict)
    for file in sorted(folder.glob("events.out.tfevents.*")):
        for event in tf.train.summary_iterator(str(file)):
            for value in event.summary.value:
                scalar = value.HasField("simple_value")
                found[value.tag][event.step] = value.simple_value if scalar else value
    return found
