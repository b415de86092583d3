"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf


class AdamWOptimizer(tf.train.AdamOptimizer):
    """Multiplies each kernel by 1 - learning_rate * weight_decay, then takes Adam's step.

    Variables of rank 0 or 1, such as biases and batch-norm scales, do not decay.
    """

    def __init__(
        self,
        learning_rate: float | tf.Tensor = 0.001,
        *,
        weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, name=name)
        self._shrinkage = learning_rate * weight_decay

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        decays = []
        for gradient, variable in pairs:
            if gradient is not None and variable.shape.rank > 1:
                # The gradient must be of the weights as they were.
                with tf.device(variable.device), tf.control_dependencies([gradient.op]):
                    kept = 1 - tf.cast(self._shrinkage, variable.dtype.base_dtype)
                    decays.append(tf.assign(variable, variable.read_value() * kept))
        with tf.control_dependencies(decays):
            return super().apply_gradients(pairs, global_step, name)
