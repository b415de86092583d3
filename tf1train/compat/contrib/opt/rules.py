"""Optimizers with one rule for both kinds of variable, and for dense and sparse gradients."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "AdaMaxOptimizer",
    "AddSignOptimizer",
    "LARSOptimizer",
    "LazyAdamOptimizer",
    "NadamOptimizer",
    "PowerSignOptimizer",
]


def apply_kernel(name: str, var: tf.Variable, **arguments: Any) -> tf.Operation:
    """Runs the training op `name`, or its twin for resource variables."""
    arguments["var"] = var
    if var.dtype._is_ref_dtype:
        return getattr(tf.raw_ops, name)(**arguments).op
    handles = {key: v.handle for key, v in arguments.items() if hasattr(v, "handle")}
    return getattr(tf.raw_ops, f"Resource{name}")(**{**arguments, **handles})


def like(var: tf.Variable, *values: Any) -> list[tf.Tensor]:
    return [tf.cast(v() if callable(v) else v, var.dtype.base_dtype) for v in values]


class Rule:
    """Goes before an optimizer among a class's bases. `rows` are distinct."""

    def _update(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        raise NotImplementedError

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        raise NotImplementedError

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        return self._update(grad, var)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        return self._update(grad, var)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._update_rows(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: tf.Tensor, var: tf.Variable, rows: Any) -> tf.Operation:
        return self._update_rows(grad, var, rows)


def decayed_and_added(slot: tf.Variable, decay: Any, rows: Any, values: tf.Tensor) -> tf.Tensor:
    """Decays all of a moving average, adds to some rows, and returns those rows."""
    share = (1 - decay) * values
    with tf.control_dependencies([tf.assign(slot, slot * decay)]):
        added = tf.scatter_add(slot, rows, share)
    with tf.control_dependencies([added]):
        return tf.gather(added, rows)


class _Adam(Rule, tf.train.AdamOptimizer):
    _USE_NESTEROV = False

    def _slots_of(self, var: tf.Variable) -> dict[str, tf.Variable]:
        return {name: self.get_slot(var, name) for name in "mv"}

    def _settings(self, var: tf.Variable) -> dict[str, tf.Tensor]:
        values = like(var, self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)
        return dict(zip(("lr", "beta1", "beta2", "epsilon"), values, strict=True))

    def _corrected_rate(self, var: tf.Variable) -> tf.Tensor:
        rate, power1, power2 = like(var, self._lr_t, *self._get_beta_accumulators())
        return rate * tf.sqrt(1 - power2) / (1 - power1)

    def _update(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        power1, power2 = map(tf.identity, like(var, *self._get_beta_accumulators()))
        return apply_kernel(
            "ApplyAdam",
            var,
            grad=grad,
            beta1_power=power1,
            beta2_power=power2,
            use_locking=self._use_locking,
            use_nesterov=self._USE_NESTEROV,
            **self._slots_of(var),
            **self._settings(var),
        )


class LazyAdamOptimizer(_Adam):
    """A sparse gradient moves the averages of its own rows only."""

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        m, v = self._slots_of(var).values()
        _, beta1, beta2, epsilon = self._settings(var).values()
        mean = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        square = beta2 * tf.gather(v, rows) + (1 - beta2) * tf.square(grad)
        step = self._corrected_rate(var) * mean / (tf.sqrt(square) + epsilon)
        return _write_rows(var, rows, step, (m, mean), (v, square))


class NadamOptimizer(_Adam):
    """Adam with Nesterov's momentum (Dozat, 2016)."""

    _USE_NESTEROV = True

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        m, v = self._slots_of(var).values()
        _, beta1, beta2, epsilon = self._settings(var).values()
        ahead = beta1 * decayed_and_added(m, beta1, rows, grad) + (1 - beta1) * grad
        square = decayed_and_added(v, beta2, rows, tf.square(grad))
        step = self._corrected_rate(var) * ahead / (tf.sqrt(square) + epsilon)
        return _write_rows(var, rows, step)


class AdaMaxOptimizer(_Adam):
    """Adam with the infinity norm (Kingma and Ba, 2015)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        self._beta1_power = self._create_non_slot_variable(self._beta1, "beta1_power", first)
        for var in var_list:
            for name in "mv":
                self._zeros_slot(var, name, self._name)

    def _get_beta_accumulators(self) -> tf.Variable:
        return self._beta1_power

    def _update(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        return apply_kernel(
            "ApplyAdaMax",
            var,
            grad=grad,
            beta1_power=tf.identity(*like(var, self._beta1_power)),
            use_locking=self._use_locking,
            **self._slots_of(var),
            **self._settings(var),
        )

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        m, v = self._slots_of(var).values()
        rate, beta1, beta2, epsilon = self._settings(var).values()
        mean = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        peak = tf.maximum(beta2 * tf.gather(v, rows), tf.abs(grad))
        step = rate / (1 - like(var, self._beta1_power)[0]) * mean / (peak + epsilon)
        return _write_rows(var, rows, step, (m, mean), (v, peak))

    def _finish(self, update_ops: list[tf.Operation], name_scope: str) -> tf.Operation:
        with tf.control_dependencies(update_ops), tf.colocate_with(self._beta1_power):
            advance = self._beta1_power.assign(self._beta1_power * self._beta1_t)
        return tf.group(*update_ops, advance, name=name_scope)


def _write_rows(var: tf.Variable, rows: tf.Tensor, step: tf.Tensor, *slots: Any) -> tf.Operation:
    stored = [tf.scatter_update(slot, rows, values) for slot, values in slots]
    return tf.group(tf.scatter_sub(var, rows, step), *stored)


class LARSOptimizer(Rule, tf.train.Optimizer):
    """Momentum with a rate for each layer, from its norms (You, Gitman and Ginsburg, 2017)."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Any = None,
        use_nesterov: bool = False,
    ) -> None:
        if momentum < 0 or weight_decay < 0:
            raise ValueError("momentum and weight_decay cannot be negative.")
        super().__init__(False, name)
        self._learning_rate, self._momentum = learning_rate, momentum
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list, self._use_nesterov = skip_list or (), use_nesterov

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "momentum", self._name)

    def _update(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        rate, momentum = like(var, self._learning_rate, self._momentum)
        if not any(part in var.name for part in self._skip_list):
            size, pull = tf.norm(var), tf.norm(grad)
            trust = self._eeta * size / (pull + self._weight_decay * size + self._epsilon)
            rate *= tf.where((size > 0) & (pull > 0), trust, tf.ones_like(trust))
            grad += self._weight_decay * var
        return apply_kernel(
            "ApplyMomentum",
            var,
            accum=self.get_slot(var, "momentum"),
            lr=tf.ones_like(rate),
            grad=rate * grad,
            momentum=momentum,
            use_nesterov=self._use_nesterov,
        )

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        """Sparse gradients get plain momentum."""
        rate, momentum = like(var, self._learning_rate, self._momentum)
        return apply_kernel(
            "SparseApplyMomentum",
            var,
            accum=self.get_slot(var, "momentum"),
            lr=rate,
            grad=grad,
            indices=rows,
            momentum=momentum,
            use_nesterov=self._use_nesterov,
        )


class _SignOptimizer(Rule, tf.train.Optimizer):
    """Steps further where the gradient's sign is its average's (Bello and others, 2017)."""

    def __init__(
        self, learning_rate: Any, beta: Any, sign_decay_fn: Any, use_locking: bool, name: str
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta, self._sign_decay_fn = learning_rate, beta, sign_decay_fn

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        self._sign_decay = self._sign_decay_fn(global_step) if self._sign_decay_fn else 1.0
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "m", self._name)

    def _factor(self, agreement: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _step(self, var: tf.Variable, grad: tf.Tensor, average: tf.Tensor) -> tf.Tensor:
        rate, decay = like(var, self._lr, self._sign_decay)
        return rate * self._factor(decay * tf.sign(grad) * tf.sign(average)) * grad

    def _update(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        m, (beta,) = self.get_slot(var, "m"), like(var, self._beta)
        average = tf.assign(m, beta * m + (1 - beta) * grad, use_locking=self._use_locking)
        return tf.group(tf.assign_sub(var, self._step(var, grad, average), self._use_locking))

    def _update_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        average = decayed_and_added(self.get_slot(var, "m"), like(var, self._beta)[0], rows, grad)
        return tf.group(tf.scatter_sub(var, rows, self._step(var, grad, average)))


class AddSignOptimizer(_SignOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(learning_rate, beta, sign_decay_fn, use_locking, name)
        self._alpha = alpha

    def _factor(self, agreement: tf.Tensor) -> tf.Tensor:
        return self._alpha + agreement


class PowerSignOptimizer(_SignOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(learning_rate, beta, sign_decay_fn, use_locking, name)
        self._logbase = math.log(base)

    def _factor(self, agreement: tf.Tensor) -> tf.Tensor:
        return tf.exp(self._logbase * agreement)
