"""What a layer may ask of the tower that it is built in. Layers and towers share only this."""

import contextlib
import contextvars
import dataclasses
import zlib
from collections.abc import Callable, Iterator

import tensorflow.compat.v1 as tf


@dataclasses.dataclass(frozen=True)
class MovingStatistic:
    """Asks for `variable -= rate * (variable - value)`. A rate of 0 leaves the variable alone."""

    variable: tf.Variable
    value: tf.Tensor
    rate: tf.Tensor | float


@dataclasses.dataclass
class TowerContext:
    """One tower of a training step, while its graph is being built."""

    # Counted across hosts, so that two hosts of two towers draw what one host of four draws.
    index: int
    step: tf.Tensor
    seed: int
    # Set when batch norm spans the towers: a differentiable mean over all of them.
    mean_across_towers: Callable[[tf.Tensor], tf.Tensor] | None = None
    # A layer appends here instead of updating; the step applies the towers' mean once.
    statistics: list[MovingStatistic] = dataclasses.field(default_factory=list)
    seeds_drawn: int = 0

    def next_seed(self) -> tf.Tensor:
        """A seed for one stateless random op: new at each step, and the same after a resume."""
        self.seeds_drawn += 1
        stream = zlib.crc32(f"{self.seed}/{self.index}/{self.seeds_drawn}".encode())
        return tf.stack([tf.constant(stream, tf.int64), tf.cast(self.step, tf.int64)])


_current: contextvars.ContextVar[TowerContext | None] = contextvars.ContextVar(
    "tower", default=None
)


def current_tower() -> TowerContext | None:
    """The training tower being built, or None outside `Towers.minimize`."""
    return _current.get()


@contextlib.contextmanager
def building(tower: TowerContext) -> Iterator[None]:
    token = _current.set(tower)
    try:
        yield
    finally:
        _current.reset(token)
