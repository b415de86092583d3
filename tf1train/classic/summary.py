"""`AverageSummary` under the names that SRNet's programs use."""

import tensorflow.compat.v1 as tf

from tf1train.summaries.average import AverageSummary


class average_summary(AverageSummary):
    """The mean of `variable` over the runs of `increment_op`, however many those were."""

    def __init__(self, variable: tf.Tensor, name: str, num_iterations: float) -> None:
        super().__init__(variable, name, round(num_iterations))
        self.sum_variable = tf.math.multiply_no_nan(self.mean_variable, self.count)
        self.summary = tf.summary.scalar(name, self.mean_variable)
        # Programs fetch the summary and the reset in one run.
        self.reset_variable_op = self._reset_after_reading
