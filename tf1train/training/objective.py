"""A loss tensor or a tower function, and the optimizer's options, as one training step."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.cuda.diagnosis import why_no_gpu
from tf1train.optimizers.by_name import LEARNING_RATES, make_optimizer
from tf1train.optimizers.wrappers import Accumulated, Clipped, Multiplied
from tf1train.towers.batches import example_shares, weigh
from tf1train.towers.devices import visible_gpus
from tf1train.towers.prefetcher import Prefetcher
from tf1train.towers.towers import Towers, TrainStep
from tf1train.training.nests import named_leaves
from tf1train.training.selection import VariableChoice


class TowerBatches(list[Any]):
    """Inputs that are divided already: a batch for each tower."""


class Objective:
    """What to minimise, in the form that `Towers` takes."""

    def __init__(self, loss: Any, inputs: Any, towers: Towers | None) -> None:
        self._loss = loss
        self.is_tensor = tf.is_tensor(loss)
        if not self.is_tensor and not callable(loss):
            raise TypeError(
                f"loss must be a tensor or a function of (batch, is_training): {loss!r}"
            )
        if self.is_tensor and loss.shape.rank not in (0, None):
            raise ValueError(f"loss must be a scalar, not of shape {loss.shape}. Take its mean.")
        if self.is_tensor and (inputs is not None or (towers and len(towers.devices) > 1)):
            raise ValueError(
                "A loss tensor is built already, on one device. For inputs or several towers, "
                "pass a function of (batch, is_training)."
            )
        # "auto" warns when it takes the CPU, which is news only on a machine with a GPU.
        self.towers = towers or Towers(
            1, device="auto" if visible_gpus() or why_no_gpu() else "cpu"
        )
        self._batches: Sequence[Any]
        if isinstance(inputs, TowerBatches):
            self._batches = inputs
        elif isinstance(inputs, Prefetcher):
            # A Prefetcher that was given no towers has one batch for all of them.
            whole = len(inputs.batches) == 1
            self._batches = self.towers.split(inputs.batches[0]) if whole else inputs.batches
        elif inputs is None:
            self._batches = [None] * len(self.towers.devices)
        else:
            self._batches = self.towers.split(inputs)

    def minimize(self, optimizer: Callable[[], Any], **options: Any) -> TrainStep:
        if not self.is_tensor:
            return self.towers.minimize(self._loss, self._batches, optimizer, **options)
        # As with Optimizer.minimize, a tensor is the whole objective.
        with _hiding(tf.GraphKeys.REGULARIZATION_LOSSES):
            return self.towers.minimize(lambda *_: self._loss, self._batches, optimizer, **options)

    def scalars(self, outputs: Sequence[Any]) -> list[tuple[str, tf.Tensor]]:
        """The scalars of a tower function's dict beside the loss, as means over the towers."""
        if not isinstance(outputs[0], Mapping):
            return []
        shares = example_shares(self._batches)
        found = []
        for leaves in zip(*map(named_leaves, outputs), strict=True):
            name, first = leaves[0]
            if name == "loss" or not tf.is_tensor(first) or first.shape.rank != 0:
                continue
            if first.dtype == tf.string:
                found.append((name, first))
                continue
            values = [tf.cast(value, tf.float64) for _, value in leaves]
            found.append((name, tf.add_n(list(map(weigh, values, shares)))))
        return found


class OptimizerFactory:
    """Makes an optimizer for each copy of the variables: accumulate, then clip, then step."""

    def __init__(
        self,
        optimizer: Any,
        learning_rate: Any,
        arguments: Mapping[str, Any],
        *,
        towers: Towers,
        choice: VariableChoice,
        clip_norm: float | tf.Tensor | None,
        accumulate: int,
        name: str,
    ) -> None:
        if not isinstance(optimizer, str) and (learning_rate is not None or arguments):
            raise ValueError("learning_rate and optimizer_args go with an optimizer's name only.")
        if accumulate < 1 or accumulate != int(accumulate):
            raise ValueError(f"accumulate must be a whole number of at least 1, not {accumulate}.")
        if clip_norm is not None and not tf.is_tensor(clip_norm) and not clip_norm > 0:
            raise ValueError(f"clip_norm must be above 0, not {clip_norm}.")
        self._optimizer, self._learning_rate, self._arguments = optimizer, learning_rate, arguments
        self._cluster, self._choice, self._name = towers.cluster, choice, name
        self._clip_norm, self._accumulate = clip_norm, int(accumulate)
        self._made: list[Any] = []

    def __call__(self) -> Any:
        optimizer = self._plain()
        if self._choice.has_multipliers:
            optimizer = Multiplied(optimizer, self._choice.multipliers)
        if self._clip_norm is not None:
            optimizer = Clipped(optimizer, self._clip_norm)
        if self._accumulate > 1:
            optimizer = Accumulated(optimizer, self._accumulate, self._name)
            if optimizer.exchanges_gradients and self._cluster.size > 1:
                raise ValueError(
                    "accumulate does not work with gradient compression on several hosts, whose "
                    "sums a checkpoint would lose. Use larger batches."
                )
        self._made.append(optimizer)
        return optimizer

    def has_just_updated(self) -> tf.Tensor:
        """Whether the last step changed the weights, and did not only accumulate."""
        first = self._made[0]
        if isinstance(first, Accumulated):
            return tf.equal(first.count.read_value(), 0)
        return tf.constant(True)

    def waiting_steps(self, sess: tf.Session) -> int:
        """How many steps' gradients have been accumulated since the weights last changed."""
        first = self._made[0]
        return int(sess.run(first.count)) if isinstance(first, Accumulated) else 0

    def _plain(self) -> Any:
        if isinstance(self._optimizer, str):
            name, arguments = self._optimizer.lower(), dict(self._arguments)
            rate = arguments.pop("learning_rate", LEARNING_RATES.get(name))
            if name == "dgc_momentum":
                arguments.setdefault("cluster", self._cluster)
            rate = rate if self._learning_rate is None else self._learning_rate
            return make_optimizer(name, rate, **arguments)
        if callable(self._optimizer):
            return self._optimizer()
        if self._made:
            raise ValueError(
                "Replicated towers need an optimizer each: pass a name, or a function making one."
            )
        return self._optimizer


@contextlib.contextmanager
def _hiding(key: str) -> Iterator[None]:
    collection = tf.get_collection_ref(key)
    hidden = collection[:]
    collection.clear()
    try:
        yield
    finally:
        collection[:0] = hidden
