"""Learning rates as functions of the step, so that a resumed run needs no other state."""

import math
from collections.abc import Sequence

import tensorflow.compat.v1 as tf


def warm_up(learning_rate: float | tf.Tensor, step: tf.Tensor, warmup_steps: int) -> tf.Tensor:
    """Rises in equal parts, and reaches `learning_rate` on the last warm-up step."""
    share = (tf.cast(step, tf.float32) + 1) / max(warmup_steps, 1)
    return learning_rate * tf.minimum(share, 1.0)


def cosine_decay(
    learning_rate: float, step: tf.Tensor, total_steps: int | tf.Tensor, *, warmup_steps: int = 0
) -> tf.Tensor:
    """Warms up, then follows half a cosine that reaches zero at `total_steps`."""
    span = tf.maximum(tf.cast(total_steps, tf.float64) - warmup_steps, 1)
    progress = tf.clip_by_value((tf.cast(step, tf.float64) - warmup_steps) / span, 0, 1)
    rate = tf.cast(learning_rate * (1 + tf.cos(math.pi * progress)) / 2, tf.float32)
    return warm_up(rate, step, warmup_steps)


def piecewise_decay(
    learning_rate: float, progress: tf.Tensor, boundaries: Sequence[float]
) -> tf.Tensor:
    """Divides by 10 at each boundary that `progress`, in steps or epochs, has reached."""
    reached = tf.cast(progress, tf.float64) >= tf.constant(list(boundaries), tf.float64)
    return learning_rate / 10 ** tf.reduce_sum(tf.cast(reached, tf.float32))
