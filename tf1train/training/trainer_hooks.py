"""The hooks behind `Trainer`'s display, callback and test function."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.session.every import Every
from tf1train.summaries.average import AverageSummary
from tf1train.summaries.events import scalars
from tf1train.training.loop import Hook, LoopState
from tf1train.training.nests import named_leaves


class Reporter:
    """Writes numbers to stderr and to the summaries, under a trainer's name."""

    def __init__(self, name: str | None) -> None:
        self._name = name

    def publish(self, state: LoopState, numbers: Mapping[str, float]) -> None:
        prefix = f"{self._name}/" if self._name else ""
        tagged = scalars({prefix + key: value for key, value in numbers.items()})
        self.write(state, tagged)
        if state.manager.cluster.is_chief:
            listed = "  ".join(f"{key} {value:.5g}" for key, value in numbers.items())
            line = f"{self._name or ''} step {state.step}  {listed}".lstrip()
            # A closed pipe must not cost the run.
            with contextlib.suppress(OSError):
                print(line, file=sys.stderr, flush=True)

    def write(self, state: LoopState, summary: tf.Summary | bytes) -> None:
        # At the global step, by which TensorBoard drops what a restart has undone.
        state.manager.summary_computed(state.sess, summary, state.step + state.other_steps)


class Display(Hook):
    """Reports the means since its last report, and fetches summaries such as pictures."""

    def __init__(
        self,
        every: Every,
        tensors: Sequence[tuple[str, tf.Tensor]],
        reporter: Reporter,
        is_over: Callable[[LoopState], bool],
    ) -> None:
        super().__init__(every)
        self._reporter, self._is_over = reporter, is_over
        self._summaries = [tensor for _, tensor in tensors if tensor.dtype == tf.string]
        self._means = [AverageSummary(t, name) for name, t in tensors if t.dtype != tf.string]
        self.increment_op = tf.group([mean.increment_op for mean in self._means])

    def fetches(self) -> list[tf.Tensor]:
        return self._summaries

    def after_step(self, state: LoopState, values: Any) -> None:
        for summary in values:
            self._reporter.write(state, summary)
        means = state.sess.run([mean.mean_variable for mean in self._means])
        state.sess.run([mean.reset_variable_op for mean in self._means])
        # The first is the loss, which is NaN only if no step has been counted.
        if not math.isnan(means[0]):
            names = [mean.name for mean in self._means]
            self._reporter.publish(state, dict(zip(names, means, strict=True)))

    def end(self, state: LoopState) -> None:
        if self._is_over(state):
            self.after_step(state, ())


class Callback(Hook):
    def __init__(self, function: Callable[[LoopState, Any], object], outputs: Any) -> None:
        super().__init__()
        self._function, self._outputs = function, outputs

    def fetches(self) -> Any:
        return self._outputs

    def after_step(self, state: LoopState, values: Any) -> None:
        with _own_data("callback"):
            self._function(state, values)


class Testing(Hook):
    """Calls the test function when it is due, and after the last step."""

    def __init__(
        self,
        every: Every,
        function: Callable[[LoopState], Any],
        reporter: Reporter,
        is_complete: Callable[[LoopState], bool],
    ) -> None:
        super().__init__(every)
        self._function, self._reporter, self._is_complete = function, reporter, is_complete
        self._untested_from = 0

    def begin(self, state: LoopState) -> None:
        self._untested_from = state.step + 1

    def after_step(self, state: LoopState, values: Any) -> None:
        self._untested_from = state.step + 1
        with _own_data("test_fn"):
            results = self._function(state)
        if results is not None:
            numbers = {name: float(value) for name, value in named_leaves(results, "test")}
            self._reporter.publish(state, numbers)

    def end(self, state: LoopState) -> None:
        if state.step >= self._untested_from and self._is_complete(state):
            self.after_step(state, ())


@contextlib.contextmanager
def _own_data(name: str) -> Iterator[None]:
    """Keeps the end of a function's data from passing for the end of training."""
    try:
        yield
    except tf.errors.OutOfRangeError as error:
        raise RuntimeError(f"{name} read past the end of its data. Use run_epoch.") from error
