"""`tf1train test`: scores a checkpoint, each example once."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train.checkpoints.run_config import RunConfig
from tf1train.cli import data_flags, model_flags, trained_model
from tf1train.cli.flags import FlagError, Flags, Options, names_defined_by
from tf1train.cli.trained_model import TrainedModel
from tf1train.data import Dataset, Split
from tf1train.errors import UserError
from tf1train.serving.tables import write_csv
from tf1train.summaries.metrics_log import read_metrics, to_json

if TYPE_CHECKING:
    from tf1train.training.evaluation import Evaluation

logger = logging.getLogger(__name__)

# How to read labels and which share was held out stay true of other copies of the data.
_FROM_THE_RUN_FOR_ANY_DATA = ("label_offset", "validation_share", "on_bad_example")


def define_flags(flags: Flags) -> None:
    flags.group("Results")
    flags.string(
        "split", "validation", "A folder without splits is taken whole, unless trained on."
    )
    flags.boolean("json", False, "Print one JSON object.")
    flags.string("predictions", None, "Write each example's result to this CSV file.")
    flags.string("report_dir", None, "Write an HTML report and its tables to this folder.")
    trained_model.define_checkpoint_flags(flags)
    model_flags.define_layout_flag(flags)
    data_flags.define_source_flags(flags)
    model_flags.define_device_flags(flags)
    flags.integer("batch_size", 32, "Examples for each tower.", minimum=1)


def run(options: Options) -> None:
    _check_outputs(options)
    stored = trained_model.stored_run(options)
    if stored:
        _take_data_flags(options, stored)
        dataset = data_flags.open_data(options, class_names=stored.class_names)
        split = _choose_split(options, dataset, stored)
        model = trained_model.open_trained_model(options)
    else:
        # The checkpoint knows only the number of classes, so the data names them.
        model = trained_model.open_trained_model(options)
        dataset = data_flags.open_data(options)
        split = _choose_split(options, dataset, None)
        preprocessing = trained_model.preprocessing_for(options, None, dataset)
        model = dataclasses.replace(
            model, class_names=dataset.class_names, preprocessing=preprocessing
        )
    evaluation = _evaluate(options, model, split)

    from tf1train.training import scores
    from tf1train.training.evaluation import describe

    figures = dict(evaluation.figures)
    if len(model.class_names) == 2 and (options.model == "srnet" or split.group_size == 2):
        figures |= scores.detector_figures(evaluation.rows)
    print(
        to_json(figures) if options.json else f"{model.checkpoint.prefix.name}: {describe(figures)}"
    )
    if options.predictions:
        _write_predictions(options.predictions, model, split, evaluation.rows)
    if options.report_dir:
        _write_report(options.report_dir, model, split, evaluation.rows)


def _check_outputs(options: Options) -> None:
    """Finds a wrong path before the evaluation, and not after it."""
    if options.predictions:
        options.predictions = table = Path(options.predictions).expanduser()
        if table.is_dir():
            raise FlagError(f"--predictions must name a file, and {table} is a folder.")
        if not table.parent.is_dir():
            raise FlagError(f"--predictions: there is no folder {table.parent}.")
    if options.report_dir and Path(options.report_dir).expanduser().is_file():
        raise FlagError(f"--report_dir must be a folder, and {options.report_dir} is a file.")


def _take_data_flags(options: Options, stored: RunConfig) -> None:
    names = set(_FROM_THE_RUN_FOR_ANY_DATA)
    path = data_flags.data_path(options)
    if path is None:
        if stored.flags["synthetic"]:
            raise UserError("This run trained on synthetic input. Name some data with --data_dir.")
        names.update(names_defined_by(data_flags.define_source_flags))
    elif _is_trained_path(path, stored):
        names.update(("image_key", "label_key", "raw_shape"))
    vars(options).update({n: stored.flags[n] for n in names - options.given if n in stored.flags})


def _is_trained_path(path: str | None, stored: RunConfig) -> bool:
    trained = stored.flags["data_dir"] or stored.flags["tfrecords_dir"]
    return bool(path and trained and os.path.realpath(path) == os.path.realpath(trained))


def _choose_split(options: Options, dataset: Dataset, stored: RunConfig | None) -> Split:
    if dataset.has_splits or (
        stored
        and (
            _is_trained_path(dataset.path, stored) or dataset.fingerprint == stored.data_fingerprint
        )
    ):
        return dataset.split(options.split)
    return dataset.whole()


def _evaluate(options: Options, model: TrainedModel, split: Split) -> "Evaluation":
    import tensorflow.compat.v1 as tf

    from tf1train.session.manager import SessionManager
    from tf1train.training.evaluation import Evaluator

    towers = model_flags.towers_from(options)
    with tf.Graph().as_default():
        evaluator = Evaluator(
            towers,
            model.classifier,
            split,
            model.preprocessing,
            batch_size=options.batch_size,
            input_options=data_flags.input_options(options),
        )
        manager = SessionManager(None, towers=towers, init_fn=model.restore)
    with manager.managed_session() as sess:
        evaluation = evaluator.run(sess, manager)
    assert evaluation is not None, "only a signal stops it, and that exits"
    return evaluation


def _write_predictions(path: Path, model: TrainedModel, split: Split, rows: np.ndarray) -> None:
    names = model.class_names
    lines = (
        [
            split.describe(row["index"]),
            names[row["label"]],
            names[row["prediction"]],
            round(float(row["confidence"]), 6),
        ]
        for row in rows
    )
    write_csv(path, [["path", "label", "prediction", "confidence"], *lines])


def _write_report(folder: str, model: TrainedModel, split: Split, rows: np.ndarray) -> None:
    from tf1train.serving.report import write_report

    prefix = model.checkpoint.prefix
    page = write_report(
        folder,
        title=f"{prefix.parent.name}/{prefix.name}",
        class_names=model.class_names,
        split=split,
        indices=rows["index"],
        labels=rows["label"],
        predictions=rows["prediction"],
        confidences=rows["confidence"],
        metrics=read_metrics(prefix.parent),
    )
    logger.info("Wrote %s.", page)
