"""Initial values and weight decay, as functions that `tf.get_variable` takes."""

import math
import numbers
from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

Initializer = Callable[..., tf.Tensor]
Regularizer = Callable[[tf.Tensor], tf.Tensor | None]

# Cutting a normal distribution at two deviations lowers its variance; contrib makes up with this.
_TRUNCATION_GAIN = 1.3


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: tf.DType = tf.float32,
) -> Initializer:
    """Draws weights of variance `factor / n`; n is the fan in, the fan out or their mean."""
    if not tf.as_dtype(dtype).is_floating:
        raise TypeError(f"dtype must be a floating-point type, not {dtype!r}")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"mode must be FAN_IN, FAN_OUT or FAN_AVG, not {mode!r}")

    def initialize(
        shape: Sequence[int], dtype: tf.DType = dtype, partition_info: object = None
    ) -> tf.Tensor:
        sizes = [int(size) for size in shape] or [1]
        taps, fan_in, fan_out = math.prod(sizes[:-2]), sizes[-2:][0], sizes[-1]
        fan = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "FAN_AVG": (fan_in + fan_out) / 2}[mode]
        variance = factor / (taps * fan)
        if uniform:
            limit = math.sqrt(3 * variance)
            return tf.random_uniform(shape, -limit, limit, dtype, seed=seed)
        return tf.truncated_normal(shape, 0, math.sqrt(_TRUNCATION_GAIN * variance), dtype, seed)

    return initialize


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: tf.DType = tf.float32
) -> Initializer:
    """Glorot and Bengio's initializer: a variance of 2 / (fan in + fan out)."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer


def l2_regularizer(scale: float | tf.Tensor, scope: str | None = None) -> Regularizer:
    """Returns `weights -> scale * sum(weights ** 2) / 2`. A scale of 0.0 adds no loss."""
    if isinstance(scale, numbers.Integral):
        raise ValueError(f"scale must be a float, not the integer {scale}")
    if isinstance(scale, numbers.Real):
        if float(scale) < 0:
            raise ValueError(f"scale must not be negative, but is {scale}")
        if scale == 0:
            return lambda weights: None

    def l2(weights: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(scope, "l2_regularizer", [weights]) as name:
            norm = tf.nn.l2_loss(weights)
            return tf.multiply(tf.convert_to_tensor(scale, norm.dtype, "scale"), norm, name=name)

    return l2


DEFAULT_WEIGHTS = xavier_initializer()
DEFAULT_BIASES = tf.zeros_initializer()
