"""How far a run goes and how far it has come, in steps and in examples."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from tf1train import optimizers


def epochs_in_units(epochs: float, units_per_epoch: float) -> int:
    """The steps or examples that complete `epochs`. 1.1 epochs of 10 are 11, and not 12."""
    return math.ceil(round(epochs * units_per_epoch, 6))


@dataclasses.dataclass
class Course:
    """An epoch limit counts examples, so it holds when the batch size changes at a resume."""

    epoch_size: int
    # Examples a step, over all towers and hosts.
    step_size: int
    max_steps: int | None
    max_epochs: float | None
    step: int = 0
    # How many examples of the endless training stream have been used.
    position: int = 0

    @property
    def epoch(self) -> float:
        return self.position / self.epoch_size

    @property
    def steps_left(self) -> int:
        left = [] if self.max_steps is None else [self.max_steps - self.step]
        if self.max_epochs is not None:
            left.append(-((self.position - self._last_position) // self.step_size))
        return max(min(left), 0)

    @property
    def ended_an_epoch(self) -> bool:
        """Whether the last step did."""
        return self.step > 0 and self.position % self.epoch_size < self.step_size

    @property
    def _last_position(self) -> int:
        return epochs_in_units(self.max_epochs or 0, self.epoch_size)

    def learning_rate(
        self,
        step: tf.Tensor,
        position: tf.Tensor,
        *,
        peak: float,
        schedule: str,
        warmup_steps: int,
        boundaries: Sequence[float],
    ) -> tf.Tensor:
        if schedule == "cosine":
            ends = [] if self.max_steps is None else [tf.constant(self.max_steps, tf.int64)]
            if self.max_epochs is not None:
                ends.append(step - (position - self._last_position) // self.step_size)
            return optimizers.cosine_decay(
                peak, step, tf.reduce_min(ends), warmup_steps=warmup_steps
            )
        epochs = boundaries if schedule == "piecewise" else ()
        rate = optimizers.piecewise_decay(peak, position / self.epoch_size, epochs)
        return optimizers.warm_up(rate, step, warmup_steps)
