"""When something recurring is due."""

import time
from collections.abc import Iterable


class Every:
    """Due at each multiple of `steps`, `secs` after it last was, and at the steps in `at`."""

    def __init__(
        self, *, steps: int | None = None, secs: float | None = None, at: Iterable[int] = ()
    ) -> None:
        if (steps is not None and steps < 0) or (secs is not None and secs < 0):
            raise ValueError("An interval cannot be negative; None or 0 turns it off.")
        self.steps = steps
        self.secs = secs
        self.at = frozenset(at)
        self.restart()

    def due(self, step: int) -> bool:
        """Whether it is due once `step` steps are done. Call `restart` after acting on it."""
        return (
            step in self.at
            or bool(self.steps and step % self.steps == 0)
            or bool(self.secs and time.monotonic() - self._since >= self.secs)
        )

    def restart(self) -> None:
        """Counts the seconds from now."""
        self._since = time.monotonic()
