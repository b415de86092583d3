"""The ops that change state in a training step, once the gradients are summed."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.graphs import OPTIONAL_VARIABLES, run_if
from tf1train.tower_context import MovingStatistic
from tf1train.towers.batches import weigh
from tf1train.towers.gradients import Gradient
from tf1train.towers.variables import mirroring_variables, recording_variables


def apply_gradients(
    optimizers: Sequence[Any],
    per_copy: Sequence[Sequence[tuple[Gradient, tf.Variable]]],
    devices: Sequence[str],
    only_if: tf.Tensor | None,
) -> list[tf.Operation]:
    """Updates each copy of the variables with an optimizer of its own."""
    updates = []
    slots: list[tf.Variable] = []
    for index, (optimizer, pairs, device) in enumerate(
        zip(optimizers, per_copy, devices, strict=True)
    ):
        with contextlib.ExitStack() as stack:
            stack.enter_context(tf.device(device))
            if index:
                stack.enter_context(mirroring_variables(slots))
            else:
                slots = stack.enter_context(recording_variables())
            present = [pair for pair in pairs if pair[0] is not None]
            updates.append(_apply(optimizer, present, only_if))
    for slot in slots:
        tf.add_to_collection(OPTIONAL_VARIABLES, slot)
    return updates


def _apply(optimizer: Any, pairs: list[Any], only_if: tf.Tensor | None) -> tf.Operation:
    if only_if is None:
        return optimizer.apply_gradients(pairs)
    return run_if(only_if, lambda: optimizer.apply_gradients(pairs))


def mean_statistics(
    per_tower: Sequence[Sequence[MovingStatistic]], shares: Sequence[float | tf.Tensor]
) -> list[MovingStatistic]:
    """Each layer's batch statistic, averaged over the towers in their order."""
    means = []
    for statistics in zip(*per_tower, strict=True):
        first = statistics[0]
        with tf.device(first.variable.device):
            values = [weigh(s.value, share) for s, share in zip(statistics, shares, strict=True)]
            mean = tf.reshape(tf.add_n(values), first.variable.shape)
            means.append(MovingStatistic(first.variable, mean, first.rate))
    return means


def update_statistics(
    statistics: Sequence[MovingStatistic], only_if: tf.Tensor | None
) -> list[tf.Operation]:
    """A layer that is used twice in a tower gets its two updates in the order of its uses."""
    latest: dict[str, tf.Operation] = {}
    for statistic in statistics:
        variable = statistic.variable
        earlier = [latest[variable.name]] if variable.name in latest else []
        with tf.device(variable.device), tf.control_dependencies(earlier):
            rate = tf.cast(statistic.rate, variable.dtype.base_dtype)
            if only_if is not None:
                rate *= tf.cast(only_if, rate.dtype)
            change = tf.math.multiply_no_nan(variable.read_value() - statistic.value, rate)
            latest[variable.name] = tf.group(tf.assign_sub(variable, change))
    return list(latest.values())
