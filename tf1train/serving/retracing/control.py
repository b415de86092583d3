"""TensorFlow 2's loop, for values whose shapes only the body shows."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf1train.serving.retracing.lists import Unwritten

# A tensor, a list that is still unwritten, or a table.
Value = Any


def loop(
    goes_on: Callable[..., tf.Tensor], step: Callable[..., Sequence[Value]], first: Sequence[Value]
) -> list[Value]:
    """Tries `step` until it changes no shape. What it only hands on stays outside the loop."""
    state = list(first)
    shapes = {at: value.shape for at, value in enumerate(state) if tf.is_tensor(value)}
    is_settled = False
    while not is_settled:
        changed, is_settled = _changed_by(step, state, shapes), True
        for at, result in changed.items():
            if isinstance(state[at], Unwritten):
                state[at] = state[at].rows(result.shape[1:], result.dtype)
                shapes[at] = tf.TensorShape([None, *result.shape[1:]])
                is_settled = False
            elif not result.shape.is_subtype_of(shapes[at]):
                shapes[at] = shapes[at].most_specific_compatible_shape(result.shape)
                is_settled = False

    def whole(carried: Sequence[tf.Tensor]) -> list[Value]:
        return with_replaced(state, dict(zip(changed, carried, strict=True)))

    def carried_step(*carried: tf.Tensor) -> list[tf.Tensor]:
        results = step(*whole(carried))
        return [results[at] for at in changed]

    last = tf.while_loop(
        lambda *carried: tf.reshape(goes_on(*whole(carried)), []),
        carried_step,
        [state[at] for at in changed],
        [shapes[at] for at in changed],
    )
    return whole(last)


def _changed_by(
    step: Callable[..., Sequence[Value]], state: Sequence[Value], shapes: dict[int, tf.TensorShape]
) -> dict[int, tf.TensorSpec]:
    changed = {}

    def trial(*tensors: tf.Tensor) -> None:
        given = with_replaced(state, dict(zip(shapes, tensors, strict=True)))
        for at, result in enumerate(step(*given)):
            if result is not given[at]:
                changed[at] = tf.TensorSpec(result.shape, result.dtype)

    specs = [tf.TensorSpec(shape, state[at].dtype) for at, shape in shapes.items()]
    tf.function(trial, autograph=False).get_concrete_function(*specs)
    return changed


def with_replaced(state: Sequence[Value], replaced: dict[int, tf.Tensor]) -> list[Value]:
    return [replaced.get(at, value) for at, value in enumerate(state)]
