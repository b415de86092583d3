"""The hooks that watch a classifier's training: the console, the log, TensorBoard, validation."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tqdm import tqdm

from tf1train.data import Preprocessing
from tf1train.errors import UserError
from tf1train.io import console
from tf1train.recipe.evaluate import Evaluator, describe
from tf1train.session.every import Every
from tf1train.session.manager import SessionManager
from tf1train.summaries.average import AverageSummary
from tf1train.summaries.events import scalars
from tf1train.summaries.metrics_log import MetricsLog, read_metrics
from tf1train.towers.cluster import Cluster
from tf1train.towers.prefetcher import Prefetcher
from tf1train.training.counters import Course
from tf1train.training.loop import Hook, LoopState

logger = logging.getLogger(__name__)

_BAR = "{desc} |{bar}| step {n}/{total}{postfix}, {remaining} left"


class Progress(Hook):
    """Advances `course`, and reports the means over each `log_steps` steps.

    Every step fetches the same tensors: another set would be optimised into another graph, which
    costs seconds and may round differently.
    """

    def __init__(
        self,
        course: Course,
        outputs: Sequence[Mapping[str, tf.Tensor]],
        learning_rate: tf.Tensor,
        cluster: Cluster,
        log_steps: int,
    ) -> None:
        super().__init__()
        self._course = course
        self._lines = Every(steps=log_steps)
        sums = [
            tf.reduce_sum(tf.stack([t["losses"], t["correct"], t["weights"]]) * t["weights"], 1)
            for t in outputs
        ]
        [mean] = cluster.mean([tf.cast(tf.add_n(sums), tf.float64)])
        loss, correct, count = tf.unstack(mean * cluster.size)
        # A step that loss scaling skips would spoil the whole window.
        weight = count * tf.cast(tf.is_finite(loss), tf.float64)
        self._means = {
            "loss": AverageSummary(loss / count, "train/loss", weight=weight),
            "top1": AverageSummary(correct / count, "train/top1", weight=weight),
        }
        increments = [mean.increment_op for mean in self._means.values()]
        self._fetches = (learning_rate, count, increments)
        self._log: MetricsLog | None = None
        self._bar: Any = None
        self.skipped = 0
        self._skipped_in_a_row = 0

    def begin(self, state: LoopState) -> None:
        if state.manager.logdir:
            self._log = MetricsLog(state.manager.logdir, state.step)
        if console.shows_bars() and self._course.steps_left:
            self._bar = tqdm(
                total=state.step + self._course.steps_left,
                initial=state.step,
                bar_format=_BAR,
                desc=f"epoch {self._course.epoch:.2f}",
                dynamic_ncols=True,
            )
        self._start_window()

    def fetches(self) -> Any:
        return self._fetches

    def after_step(self, state: LoopState, values: Any) -> None:
        course = self._course
        course.step, course.position = state.step, course.position + course.step_size
        self._rate, count, _ = values
        self._count_skipped(course.step_size - round(count))
        if self._bar is not None:
            self._bar.set_description_str(f"epoch {course.epoch:.2f}", refresh=False)
            self._bar.update()
        if self._lines.due(state.step):
            self.report(state)

    def end(self, state: LoopState) -> None:
        self.report(state)
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, state: LoopState) -> None:
        """Writes a line for the steps since the last one, if there are any."""
        course = self._course
        if course.position == self._window_position:
            return
        speed = (course.position - self._window_position) / (time.monotonic() - self._window_time)
        means = {
            name: m.add_summary(state.sess, None, state.step) for name, m in self._means.items()
        }
        text = f"loss {means['loss']:.4f}  accuracy {means['top1']:.1%}  {speed:.1f} images/s"
        if self._bar is not None:
            self._bar.set_postfix_str(text)
        else:
            left = tqdm.format_interval(course.steps_left * course.step_size / speed)
            last = course.step + course.steps_left
            logger.info(
                "epoch %.2f  step %d/%d  %s  %s left", course.epoch, course.step, last, text, left
            )
        figures = {
            "epoch": course.epoch,
            **means,
            "learning_rate": float(self._rate),
            "examples_per_sec": speed,
        }
        self.record(state, "train", figures)

    def record(self, state: LoopState, split: str, figures: Mapping[str, Any]) -> None:
        if self._log:
            self._log.append({"split": split, "step": state.step, **figures})
        curves = {f"{split}/{name}": value for name, value in figures.items() if name != "count"}
        state.manager.summary_computed(state.sess, scalars(curves), state.step)
        self._start_window()

    def earlier(self, split: str, step: int) -> dict[str, Any] | None:
        """The line that an earlier process wrote for `step`."""
        records = self._log.earlier if self._log else []
        return next((r for r in records if (r.get("split"), r["step"]) == (split, step)), None)

    def _start_window(self) -> None:
        self._window_position, self._window_time = self._course.position, time.monotonic()

    def _count_skipped(self, count: int) -> None:
        self.skipped += count
        whole_step = count == self._course.step_size
        self._skipped_in_a_row = self._skipped_in_a_row + count if whole_step else 0
        if self._skipped_in_a_row >= 2 * self._course.epoch_size:
            raise UserError("None of the training examples can be read.")


class Patience:
    """Calls `end` once `limit` scores in a row have not beaten the best."""

    def __init__(self, limit: int | None, end: Callable[[], None]) -> None:
        self._limit, self._end = limit, end
        self._scores: list[float] = []

    @property
    def is_spent(self) -> bool:
        waited = len(self._scores) - 1 - int(np.argmax(self._scores)) if self._scores else 0
        return waited >= self._limit if self._limit else False

    def recall(self, manager: SessionManager, step: int) -> None:
        """Takes up the scores that earlier processes got on the same data, up to `step`."""
        if not self._limit:
            return
        since = manager.scored_since
        lines = read_metrics(manager.logdir) if manager.logdir and since is not None else []
        scores = [
            m["top1"] for m in lines if m["split"] == "validation" and since <= m["step"] <= step
        ]
        self.note(*manager.cluster.share(scores)[0])

    def note(self, *scores: float) -> None:
        self._scores += scores
        if self.is_spent:
            self._end()


class Validation(Hook):
    """Evaluates every `eval_steps` steps, or else each epoch, and at the end. Keeps the best."""

    def __init__(
        self,
        evaluator: Evaluator,
        course: Course,
        progress: Progress,
        eval_steps: int | None,
        patience: Patience,
    ) -> None:
        super().__init__()
        self._evaluator, self._course, self._progress = evaluator, course, progress
        self._patience = patience
        self._interval = None if eval_steps is None else Every(steps=eval_steps)
        self.latest: Mapping[str, Any] | None = None

    def begin(self, state: LoopState) -> None:
        # A stop in the middle of a validation leaves a checkpoint without its result.
        self.latest = self._progress.earlier("validation", state.step)
        done = state.manager.cluster.maximum([self.latest is not None])[0]
        if not done and (state.step or not self._course.steps_left):
            self.after_step(state, None)

    def after_step(self, state: LoopState, values: Any) -> None:
        due = self._interval.due(state.step) if self._interval else self._course.ended_an_epoch
        if not due and self._course.steps_left:
            return
        self._progress.report(state)
        evaluation = self._evaluator.run(state.sess, state.manager)
        if evaluation is not None:
            self.latest = evaluation.figures
            logger.info("validation at step %d: %s", state.step, describe(self.latest))
            self._progress.record(state, "validation", self.latest)
            state.manager.save_if_best(state.sess, self.latest["top1"])
            self._patience.note(self.latest["top1"])


class SampleInputs(Hook):
    """Shows TensorBoard one batch as the model sees it, when a run begins."""

    COUNT = 8

    def __init__(self, batches: tf.data.Dataset, preprocessing: Preprocessing) -> None:
        super().__init__(Every())
        self._input = Prefetcher(batches.take(1), autostart=False, name="sample_input")
        pixels = self._input.batches[0]["images"] * preprocessing.std + preprocessing.mean
        if preprocessing.is_blue_first:
            pixels = pixels[..., ::-1]
        pictures = tf.saturate_cast(tf.round(pixels), tf.uint8)
        self._summary = tf.summary.image("inputs", pictures, self.COUNT, collections=[])

    def begin(self, state: LoopState) -> None:
        if state.step == 0 and state.manager.summary_writer:
            with self._input.running(state.sess):
                state.manager.summary_computed(state.sess, state.sess.run(self._summary), 0)
