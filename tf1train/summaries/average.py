"""A mean over many steps, kept in the graph."""

from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.summaries.events import scalars


class AverageSummary:
    """Adds `tensor` to a weighted sum and count, in float64, whenever `increment_op` runs.

    `tensor` is a batch's mean, with the batch's size as `weight`, or holds a value an example.
    The mean divides by what was counted, so a short batch and a partial window are exact;
    `num_iterations` only records the intended window. The counters are local variables.
    """

    def __init__(
        self,
        tensor: tf.Tensor,
        name: str,
        num_iterations: int | None = None,
        *,
        weight: float | tf.Tensor | None = None,
    ) -> None:
        self.name = name
        self.num_iterations = num_iterations
        with tf.name_scope("average_summary"), tf.device("/cpu:0"):
            values = _float64(tensor)
            weights = tf.ones_like(values)
            if weight is not None:
                weights = tf.broadcast_to(_float64(weight), tf.shape(values))
            totals = tf.Variable(
                lambda: tf.zeros([2], tf.float64),
                trainable=False,
                collections=[tf.GraphKeys.LOCAL_VARIABLES],
                name="sum_and_count",
                use_resource=True,
            )
            # A padded example has no weight, and its value may be anything.
            weighted = tf.reduce_sum(tf.math.multiply_no_nan(values, weights))
            self.increment_op = tf.group(totals.assign_add([weighted, tf.reduce_sum(weights)]))
            total, self.count = tf.unstack(totals.read_value())
            self.mean_variable = total / self.count
            self.reset_variable_op = totals.initializer
            with tf.control_dependencies([self.mean_variable]):
                self._reset_after_reading = tf.group(totals.assign([0, 0]))

    def add_summary(self, sess: tf.Session, writer: Any, step: int) -> float:
        """Writes and returns the mean, and starts a new window.

        An empty window writes nothing and returns NaN. `writer` may be None.
        """
        mean, count, _ = sess.run([self.mean_variable, self.count, self._reset_after_reading])
        if count and writer is not None:
            writer.add_summary(scalars({self.name: mean}), step)
        return float(mean)


def _float64(value: Any) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)
