"""The commands' jobs from Python. Each flag is a keyword."""

import contextlib
import logging
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf1train.data.bad_examples import explain
from tf1train.errors import CheckpointError, UserError
from tf1train.io import console
from tf1train.recipe import commands
from tf1train.recipe.command_options import (
    EVALUATE_OPTIONS,
    EXPORT_OPTIONS,
    GRAPH_OPTIONS,
    MODEL_OPTIONS,
    PREDICT_OPTIONS,
    Choice,
    CommandOptions,
)
from tf1train.recipe.declaring import Declared, checked
from tf1train.recipe.evaluate import evaluate
from tf1train.recipe.model.load import Trained
from tf1train.recipe.model.raw import GraphModel
from tf1train.recipe.settings import TRAIN_OPTIONS, TrainOptions
from tf1train.recipe.train import run
from tf1train.session.signals import Interrupted
from tf1train.summaries.metrics_log import read_metrics

logger = logging.getLogger(__name__)


def train(**options: Any) -> "Run | None":
    """Trains or resumes as `tf1train train` does, and returns the run at its last checkpoint.

    It is None where nothing is saved: with `synthetic` input, and on hosts other than the first.
    Ctrl-C saves, and then raises `KeyboardInterrupt`.
    """
    with _as_a_function():
        asked = TrainOptions.of(checked(TRAIN_OPTIONS, options))
        outcome = run.train(asked)
        logger.info("%s", "\n".join(outcome.lines))
        if outcome.folder is None:
            return None
        try:
            return load_run(outcome.folder)
        except CheckpointError:
            # The graph of a function that calls Python is refused, but the function is at hand.
            return load_run(outcome.folder, model=asked.model.model)


def load_run(
    ckpt_path: str | os.PathLike[str] | None = None, checkpoint: str = "latest", **options: Any
) -> "Run":
    """Reads the "latest" or "best" checkpoint of a run, or the one that a prefix or file names.

    That may also be an old graph: a checkpoint with its `.meta`, a frozen `.pb` or a SavedModel.
    `options` describe a checkpoint that has no `config.json`: `model`, `image_size` and so on.
    """
    with _as_a_function():
        choice = checked(Choice.options(), {"ckpt_path": ckpt_path, "checkpoint": checkpoint})
        return Run(Trained(Choice.of(choice)), CommandOptions.of(checked(MODEL_OPTIONS, options)))


def load_graph(
    path: str | os.PathLike[str],
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    *,
    signature: str | None = None,
    tags: str | Sequence[str] | None = None,
    feed: Mapping[str, object] | None = None,
    moving_averages: bool = False,
) -> GraphModel:
    """Reads a checkpoint with its `.meta`, a frozen graph, a SavedModel or a Keras `.h5` file.

    `inputs` and `outputs` name any of its tensors. `feed` has values for flags and other single
    inputs, which then need no array.
    """
    with _as_a_function():
        keywords = {
            "input_tensor": _joined(inputs),
            "output_tensor": _joined(outputs),
            "signature": signature,
            "tags": tags,
            "feed": feed and [f"{name}={value}" for name, value in feed.items()],
            "moving_averages": moving_averages,
        }
        given = {name: value for name, value in keywords.items() if value}
        trained = Trained(Choice.of(checked(Choice.options(), {"ckpt_path": path})))
        return GraphModel(trained, CommandOptions.of(checked(GRAPH_OPTIONS, given)))


def _joined(names: str | Sequence[str] | None) -> str:
    return names if isinstance(names, str) else ",".join(map(str, names or ()))


class Run:
    """One checkpoint of a run. Its weights are in memory, so training may go on in the folder."""

    def __init__(self, trained: Trained, options: CommandOptions) -> None:
        self._trained, self._options = trained, options
        self.path: Path = trained.folder
        self.step: int | None = trained.step
        self.class_names: tuple[str, ...] = trained.model(options).class_names

    def __repr__(self) -> str:
        return f"<Run {str(self.path)!r} at step {self.step}, {len(self.class_names)} classes>"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of `metrics.jsonl`."""
        return read_metrics(self.path)

    def evaluate(
        self, data_dir: str | os.PathLike[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        """What `tf1train test --json` prints."""
        with _as_a_function():
            asked = self._asked(EVALUATE_OPTIONS, data_dir=data_dir, **options)
            return evaluate(self._trained, asked)

    def predict(self, paths_or_arrays: Any, top_k: int = 3, **options: Any) -> list[dict[str, Any]]:
        """What `tf1train predict --json` prints, for one picture or several.

        A picture is a file, a folder of them, a Pillow image, or [height, width(, channels)] pixels
        from 0 to 255, or floats from 0 to 1. Those that are no file have the `path` None.
        """
        with _as_a_function():
            asked = self._asked(PREDICT_OPTIONS, top_k=top_k, **options)
            return commands.predict(self._trained, paths_or_arrays, asked)

    def export(
        self, export_dir: str | os.PathLike[str], format: str = "saved_model", **options: Any
    ) -> Path:
        """Writes what `tf1train export` does, and returns its folder."""
        with _as_a_function():
            asked = self._asked(EXPORT_OPTIONS, export_dir=export_dir, format=format, **options)
            return commands.export(self._trained, asked)[0]

    def _asked(self, declared: Declared, /, **keywords: Any) -> CommandOptions:
        """The keywords of a call, over those that the run was loaded with."""
        return self._options.replace(**checked(declared, keywords))


@contextlib.contextmanager
def _as_a_function() -> Iterator[None]:
    """Shows the progress, and raises what a command would have printed."""
    try:
        with console.showing_log():
            yield
    except Interrupted as stop:
        if stop.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    except OSError as error:
        raise UserError(str(error), file=error.filename, cause=error.strerror) from error
    except Exception as error:
        if not isinstance(error, UserError) and (bad_example := explain(error)):
            raise bad_example from None
        raise
