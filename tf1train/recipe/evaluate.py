"""Scores a classifier on a split, each example once: for a validation, and for `test`."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from tf1train.checkpoints.run_config import RunConfig
from tf1train.data import Dataset, Split
from tf1train.data.preprocessing import Preprocessing
from tf1train.errors import OptionError, UserError
from tf1train.io import console, outputs
from tf1train.io.text import printable, some_of
from tf1train.models import spec
from tf1train.recipe.command_options import CommandOptions, Results
from tf1train.recipe.datasets import is_trained_path, open_data, split_to_score, survey_of
from tf1train.recipe.model.load import Trained, TrainedModel
from tf1train.recipe.settings import SOURCE_OPTIONS, TRAIN_OPTIONS, Data
from tf1train.recipe.train.hosts import make_towers
from tf1train.serving import report_files
from tf1train.serving.tables import csv_bytes
from tf1train.summaries.metrics_log import read_metrics

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

    from tf1train.recipe.train.feature_table import FeatureTable
    from tf1train.session.manager import SessionManager
    from tf1train.towers.towers import Towers

logger = logging.getLogger(__name__)

# How to read labels and which share was held out stay true of other copies of the data.
_FOR_ANY_DATA = ("label_offset", "validation_share", "on_bad_example")
_FOR_THE_SAME_DATA = ("image_key", "label_key", "split_key", "raw_shape", "layout")

ROW = np.dtype(
    [
        ("index", np.int64),
        ("label", np.int32),
        ("prediction", np.int32),
        # How many classes come before the right one.
        ("rank", np.int32),
        ("confidence", np.float64),
        ("loss", np.float64),
        # The last class's logit minus the first's: a two-class detector's score.
        ("margin", np.float64),
    ]
)


def score(
    logits: np.ndarray, labels: np.ndarray, indices: np.ndarray, *, independent: bool = False
) -> np.ndarray:
    """With `independent`, each class has its own sigmoid, and the loss is the sum of theirs."""
    rows = np.zeros(len(labels), ROW)
    with np.errstate(invalid="ignore"):
        shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    total = np.exp(shifted).sum(1)
    own = np.take_along_axis(shifted, labels[:, None], 1)
    # Of equal logits the first wins, as in argmax. NaN logits put the right class last.
    behind = (shifted < own) | ((shifted == own) & (np.arange(logits.shape[1]) >= labels[:, None]))
    rows["rank"] = np.where(np.isnan(total), np.iinfo(np.int32).max, (~behind).sum(1))
    rows["index"], rows["label"], rows["prediction"] = indices, labels, logits.argmax(1)
    rows["confidence"], rows["loss"] = 1 / total, np.log(total) - own[:, 0]
    rows["margin"] = shifted[:, -1] - shifted[:, 0]
    if independent:
        rows["confidence"] = np.exp(-np.logaddexp(0, -logits.max(1)))
        rows["loss"] = np.logaddexp(0, logits).sum(1) - logits[np.arange(len(labels)), labels]
    return rows


def totals(rows: np.ndarray) -> list[float]:
    """Sums that add up across hosts."""
    ranks = rows["rank"]
    return [len(rows), float(rows["loss"].sum()), int((ranks < 1).sum()), int((ranks < 5).sum())]


def figures_of(per_host: Iterable[list[float]]) -> dict[str, Any]:
    count, loss, top1, top5 = (sum(column) for column in zip(*per_host, strict=True))
    return {"count": count, "loss": loss / count, "top1": top1 / count, "top5": top5 / count}


def describe(figures: Mapping[str, Any]) -> str:
    text = (
        f"{figures['count']:,} examples  loss {figures['loss']:.4f}  "
        f"top-1 {figures['top1']:.2%}  top-5 {figures['top5']:.2%}"
    )
    if "p_e" in figures:
        text += f"  P_E {figures['p_e']:.4f}  AUC {figures['auc']:.4f}"
    if "skipped" in figures:
        text += f"  ({figures['skipped']:,} bad examples skipped)"
    return text


@dataclasses.dataclass(frozen=True)
class Evaluation:
    # This host's examples, as `ROW`.
    rows: np.ndarray
    # count, loss, top1 and top5 over all hosts, and `skipped` if any example was.
    figures: dict[str, Any]


class Evaluator:
    def __init__(
        self,
        towers: "Towers",
        logits: Callable[["tf.Tensor"], "tf.Tensor"],
        split: Split,
        preprocessing: Preprocessing,
        *,
        batch_size: int,
        data: Data,
        independent: bool = False,
        table: "FeatureTable | None" = None,
    ) -> None:
        """With a `table`, `logits` gets its features in place of the pictures."""
        import tensorflow.compat.v1 as tf

        from tf1train.data.pipeline import evaluation_batches, evaluation_indices
        from tf1train.towers.prefetcher import Prefetcher

        self._score = functools.partial(score, independent=independent)
        self._cluster, self._table = towers.cluster, table
        self._size = len(split)
        host_batch = min(batch_size, len(split)) * len(towers.devices)
        self._steps = -(-len(split) // (host_batch * self._cluster.size))
        with tf.name_scope("evaluation"):
            hosts: dict[str, Any] = {
                "host_index": self._cluster.index,
                "num_hosts": self._cluster.size,
            }
            if table:
                batches = evaluation_indices(split, batch_size=host_batch, **hosts)
            else:
                batches = evaluation_batches(
                    split, preprocessing, batch_size=host_batch, **hosts, **data.reading
                )
            self._input = Prefetcher(
                batches, towers=towers, capacity=2, autostart=False, name="validation_input"
            )

            def tower_fn(batch: Mapping[str, tf.Tensor], is_training: bool) -> list[tf.Tensor]:
                batch = table.looked_up(batch) if table else batch
                return [
                    logits(batch["images"]),
                    batch["labels"],
                    batch["positions"],
                    batch["weights"],
                ]

            self._outputs = towers.build(tower_fn, self._input.batches)

    def run(self, sess: "tf.Session", manager: "SessionManager") -> Evaluation | None:
        """None if a stop was requested before the end."""
        from tf1train.training.run_epoch import one_pass

        if self._table and not self._table.fill(sess, manager):
            return None
        parts = []
        batches = one_pass(sess, lambda: sess.run(self._outputs), [self._input])
        bar = tqdm(
            batches,
            "evaluating",
            self._steps,
            leave=False,
            disable=not console.shows_bars(),
            delay=1,
        )
        with contextlib.closing(batches), bar:
            for towers in bar:
                for logits, labels, positions, weights in towers:
                    real = weights > 0
                    parts.append(self._score(logits[real], labels[real], positions[real]))
                if manager.stop_requested():
                    return None
        rows = np.concatenate(parts)
        per_host = self._cluster.share(totals(rows))
        if not any(count for count, *_ in per_host):
            raise UserError(f"None of the {self._size} examples to evaluate can be read.")
        figures = figures_of(per_host)
        if skipped := self._size - figures["count"]:
            figures["skipped"] = skipped
        return Evaluation(rows, figures)


def evaluate(
    trained: Trained, options: CommandOptions, *, owns_process: bool = False
) -> dict[str, Any]:
    wanted, stored = options.results, trained.config
    table, report = _destinations(wanted)
    data = _data(options, stored)
    if stored:
        dataset, split = split_to_score(stored, trained.folder, data, wanted.split)
        model = trained.model(options)
    else:
        dataset, model = _for_other_weights(trained, data, options)
        split = dataset.split(wanted.split) if dataset.has_splits else dataset.whole()

    def protected() -> Iterable[str | bytes | Path]:
        return itertools.chain(trained.inputs(options), dataset.inputs())

    outputs.refuse_inputs(filter(None, [table]), protected)
    if report:
        report_files.check(report, protected)
    evaluation = _run(model, split, data, options, owns_process)
    rows, figures = evaluation.rows, dict(evaluation.figures)
    metrics = {*model.metrics, spec.detection} if split.group_size == 2 else model.metrics
    for metric in metrics:
        figures |= metric(rows, len(model.class_names))
    if table:
        _write_predictions(table, model, split, rows)
    if report:
        from tf1train.serving.report import write_report

        page = write_report(
            report,
            title=f"{model.prefix.parent.name}/{model.prefix.name}",
            class_names=model.class_names,
            split=split,
            rows=rows,
            metrics=read_metrics(trained.folder),
            data_path=os.path.abspath(dataset.path),
            settings=_as_typed(stored.at(trained.step)) if stored else {},
            inputs=protected,
        )
        logger.info("Wrote %s.", page)
    return figures


def _for_other_weights(
    trained: Trained, data: Data, options: CommandOptions
) -> tuple[Dataset, TrainedModel]:
    """Matches the data's classes to the outputs of a model that was not trained here."""
    first = trained.model(options)
    names, count = first.class_names, len(first.class_names)
    known = names if first.has_names else None
    dataset = open_data(data, class_names=known, num_classes=options.model.num_classes)
    # Not with the numbers that fill the folders' names up to --num_classes.
    found = (
        known or sorted({*(dataset.main_split.examples.vocabulary or ())}) or dataset.class_names
    )
    doubts = []
    # Numbers are the outputs' places, but a background class would shift them all.
    are_places = all(map(str.isdecimal, found)) and (
        max(map(int, found)) == count - 1 or "num_classes" in options.given
    )
    if len(found) != count and are_places:
        dataset = open_data(data, class_names=names)
    elif len(found) != count:
        doubts.append(_other_count(found, count))
    elif not first.has_names:
        logger.info("Taking the outputs for these classes: %s.", some_of(dataset.class_names))
    elif _lacks_the_background(dataset) and "label_offset" not in options.given:
        doubts.append(
            f"The labels run from 0 to {count - 2}, and output 0 is {printable(names[0])}. If "
            "label 0 is the class after it, give --label_offset=-1, and else --label_offset=0."
        )
    model = trained.model(options, survey_of(dataset))
    return dataset, dataclasses.replace(
        model, class_names=dataset.class_names, doubts=(*model.doubts, *doubts)
    )


def _other_count(found: Sequence[str], count: int) -> str:
    problem = (
        f"The model has {count} outputs, and the data {len(found)} classes: {some_of(found)}. Name "
        "every output in order with --labels_file, a background class too."
    )
    if not all(map(str.isdecimal, found)):
        return problem
    return (
        f"{problem} If the labels are shifted, give --label_offset. If each is its output's "
        f"number, give --num_classes={count}."
    )


def _lacks_the_background(dataset: Dataset) -> bool:
    """Whether bare numbers begin at a background class, and end one short of the last."""
    names, split = dataset.class_names, dataset.main_split
    is_background = re.search(r"background|dummy|unused", names[0], re.IGNORECASE)
    labels = split.labels[split.labels >= 0]
    spans_the_rest = labels.size and (labels.min(), labels.max()) == (0, len(names) - 2)
    return bool(is_background and spans_the_rest and split.examples.vocabulary is None)


def _destinations(wanted: Results) -> tuple[Path | None, Path | None]:
    """Finds a wrong path before the evaluation, and not after it."""
    table, report = (
        Path(p).expanduser() if p else None for p in (wanted.predictions, wanted.report_dir)
    )
    if table and table.is_dir():
        raise OptionError(f"--predictions must name a file, and {table} is a folder.")
    if table and not table.parent.is_dir():
        raise OptionError(f"--predictions: there is no folder {table.parent}.")
    if report and report.is_file():
        raise OptionError(f"--report_dir must be a folder, and {report} is a file.")
    if table and report and table.resolve() in [(report / n).resolve() for n in report_files.NAMES]:
        raise OptionError(f"--predictions={table} is a file of the report.")
    return table, report


def _data(options: CommandOptions, stored: RunConfig | None) -> Data:
    path = options.data.path
    if stored is None:
        return options.data
    if path is None and stored.flags.get("synthetic"):
        raise UserError("This run trained on synthetic input. Name some data with --data_dir.")
    same = _FOR_THE_SAME_DATA if is_trained_path(path, stored) else ()
    kept = (*_FOR_ANY_DATA, *same) if path else SOURCE_OPTIONS
    before = CommandOptions.of({name: stored.flags[name] for name in kept if name in stored.flags})
    return options.over(before).data


def _run(
    model: TrainedModel, split: Split, data: Data, options: CommandOptions, owns_process: bool
) -> Evaluation:
    towers = make_towers(options.devices, owns_process)
    import tensorflow.compat.v1 as tf

    from tf1train.session.manager import SessionManager

    with tf.Graph().as_default():
        evaluator = Evaluator(
            towers,
            model.logits,
            split,
            model.preprocessing,
            batch_size=model.batch_size(options.schedule),
            data=data,
            independent=model.independent,
        )
        manager = SessionManager(None, towers=towers, init_fn=model.restore)
    with manager.managed_session() as sess:
        evaluation = evaluator.run(sess, manager)
    assert evaluation is not None, "only a signal stops it, and that exits"
    return evaluation


def _as_typed(run: RunConfig) -> dict[str, Any]:
    plain = {name: TRAIN_OPTIONS[name].plain(value) for name, value in run.flags.items()}
    return {name: ",".join(v) if isinstance(v, list) else v for name, v in plain.items()}


def _write_predictions(path: Path, model: TrainedModel, split: Split, rows: np.ndarray) -> None:
    names = model.class_names
    columns = (rows[key].tolist() for key in ("index", "label", "prediction", "confidence"))
    lines = (
        [split.describe(index), names[label], names[said], round(confidence, 6)]
        for index, label, said, confidence in zip(*columns, strict=True)
    )
    with outputs.replacing_file(path) as file:
        file.write(csv_bytes([report_files.MISTAKES_HEADING, *lines]))
