import math

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train import AverageSummary


def test_a_short_batch_and_a_partial_window_are_exact(graph, tmp_path):
    values = tf.placeholder(tf.float32, [None])
    by_batch = AverageSummary(tf.reduce_mean(values), "mean", 100, weight=tf.size(values))
    by_example = AverageSummary(values, "each")
    writer = tf.summary.FileWriter(tmp_path)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        graph.finalize()
        for batch in ([1, 2, 3, 6], [], [13]):
            sess.run([by_batch.increment_op, by_example.increment_op], {values: batch})
        assert sess.run(by_example.mean_variable) == 5
        assert by_batch.add_summary(sess, writer, 7) == 5
        assert math.isnan(by_batch.add_summary(sess, writer, 8))
        sess.run(by_example.reset_variable_op)
        assert sess.run(by_example.count) == 0
    writer.close()
    events = tf.train.summary_iterator(str(next(tmp_path.iterdir())))
    assert [(e.step, v.tag, v.simple_value) for e in events for v in e.summary.value] == [
        (7, "mean", 5)
    ]


def test_counts_past_float32_and_keeps_nan(graph):
    value, weight = tf.placeholder(tf.float32, []), tf.placeholder(tf.int64, [])
    average = AverageSummary(value, "mean", weight=weight)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        for feed in ((0, 2**30), (1, 1)):
            sess.run(average.increment_op, dict(zip((value, weight), feed, strict=True)))
        assert sess.run(average.mean_variable) == 1 / (2**30 + 1)
        sess.run(average.increment_op, {value: np.nan, weight: 1})
        assert np.isnan(sess.run(average.mean_variable))
