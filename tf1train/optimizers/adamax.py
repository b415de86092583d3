"""Adamax as SRNet and YeNet were trained with it."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

_EPSILON = 1e-8


class AdamaxOptimizer(tf.train.Optimizer):
    """Adamax without bias correction.

    norm = max(beta2 * norm + 1e-8, |g|), moment = beta1 * moment + (1 - beta1) * g, and the step
    is learning_rate * moment / norm. A sparse gradient gives the same result as its dense form.
    """

    def __init__(
        self,
        learning_rate: float | tf.Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        use_locking: bool = False,
        name: str = "Adamax",
    ) -> None:
        super().__init__(use_locking, name)
        self._settings = (learning_rate, beta1, beta2)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        # The order names them: old checkpoints have the norm in /Adamax, the moment in /Adamax_1.
        for variable in var_list:
            self._zeros_slot(variable, "norm", self.get_name())
            self._zeros_slot(variable, "moment", self.get_name())

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        dtype = var.dtype.base_dtype
        rate, beta1, beta2 = (
            tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)
            for value in self._settings
        )
        # 1e-8 is zero in float16, where a zero gradient would then give 0 / 0.
        epsilon = 1e-7 if dtype == tf.float16 else _EPSILON
        norm_slot, moment_slot = self.get_slot(var, "norm"), self.get_slot(var, "moment")
        norm = tf.maximum(beta2 * norm_slot + epsilon, tf.abs(grad))
        moment = beta1 * moment_slot + (1 - beta1) * grad
        return tf.group(
            tf.assign(norm_slot, norm, use_locking=self._use_locking),
            tf.assign(moment_slot, moment, use_locking=self._use_locking),
            tf.assign_sub(var, rate * moment / norm, use_locking=self._use_locking),
        )

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        dense = tf.unsorted_segment_sum(grad, indices, tf.shape(var)[0])
        return self._resource_apply_dense(dense, var)

    _apply_dense = _resource_apply_dense

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)
