"""What the short commands do: predict, export, convert, and inspect for data."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tf1train import runtime
from tf1train.data.conversion import write_shards
from tf1train.data.dataset import Dataset
from tf1train.data.description import describe_dataset
from tf1train.data.formats.names import split_within
from tf1train.data.loose import loose_pictures
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Split
from tf1train.errors import OptionError, UserError
from tf1train.io import console, outputs
from tf1train.models import catalog
from tf1train.recipe.command_options import CommandOptions
from tf1train.recipe.datasets import augmentation_from, open_data, preprocessing_from, survey_of
from tf1train.recipe.model.load import Trained

logger = logging.getLogger(__name__)


def predict(trained: Trained, pictures: Any, options: CommandOptions) -> list[dict[str, Any]]:
    split, paths = loose_pictures(pictures)
    model = trained.model(options)
    from tf1train.serving.prediction import probabilities_of

    rows = probabilities_of(
        split,
        probabilities=model.probabilities,
        restore=model.restore,
        preprocessing=model.preprocessing,
        batch_size=model.batch_size(options.schedule),
        on_bad_example=options.data.on_bad_example,
    )
    results, top_k = [], options.prediction.top_k
    bar = tqdm(rows, total=len(split), unit="image", leave=False, disable=not console.shows_bars())
    for at, row in bar:
        if not np.isfinite(row).all():
            raise UserError(
                f"The model's output for {split.describe(at)} is not finite: its run has diverged."
            )
        top = [
            {"class": model.class_names[index], "index": index, "confidence": float(row[index])}
            for index in np.argsort(-row, kind="stable")[:top_k].tolist()
        ]
        results.append({"path": paths[at], "predictions": top})
    if not results:
        raise UserError("None of the images can be read.")
    if len(results) < len(split):
        logger.warning("Skipped %d of %d images.", len(split) - len(results), len(split))
    return results


def export(trained: Trained, options: CommandOptions) -> tuple[Path, Preprocessing]:
    wanted, folder = options.export, options.export.folder
    runtime.load_tensorflow()
    from tf1train.ops.sampler import stock_ops_only
    from tf1train.serving import converting, export_files, plain_model, saved_model

    converting.require_converter(wanted.format)
    write: Callable[..., object] = saved_model.write_saved_model
    if wanted.format != "saved_model":
        write = functools.partial(plain_model.write_converted, format=wanted.format)
    inputs = functools.partial(trained.inputs, options)
    with export_files.replacing(folder, inputs, overwrite=wanted.overwrite) as output:
        # The layout that every processor runs.
        model = trained.model(options.replace(data_format="NHWC"))
        with stock_ops_only():
            write(
                output,
                probabilities=model.probabilities,
                restore=model.restore,
                preprocessing=model.preprocessing,
                class_names=model.class_names,
                largest_batch=model.largest_batch,
            )
    if model.largest_batch and wanted.format != "tflite":
        logger.warning("Its graph takes at most %d images at a time.", model.largest_batch)
    return folder, model.preprocessing


@contextlib.contextmanager
def describing_data(options: CommandOptions, protected: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yields the facts. The sheet comes after them, since a bad example may stop it."""
    wanted, data = options.inspection, options.data
    dataset = open_data(data, num_classes=options.model.num_classes)
    sheets = [Path(wanted.sheet).expanduser()] if wanted.sheet else []
    outputs.refuse_inputs(sheets, lambda: itertools.chain(dataset.inputs(), protected))
    yield describe_dataset(dataset, check=wanted.check, threads=data.num_preprocess_threads)
    for sheet in sheets:
        _save_sheet(sheet, dataset, options)


def convert(
    options: CommandOptions, protected: Sequence[str]
) -> tuple[int, dict[str, tuple[int, int, int]]]:
    """The number of classes, and each split's counts: examples, shards, examples skipped."""
    wanted, data = options.conversion, options.data
    dataset, output = open_data(data), os.path.expanduser(wanted.output_dir or "")
    inside = dataset.path if os.path.isdir(dataset.path) else os.path.dirname(dataset.path)
    if os.path.realpath(output) == os.path.realpath(inside):
        raise OptionError("--output_dir must not be the data's own folder.")
    splits = _splits_to_convert(dataset, options)
    logger.info("%s", dataset.reading)
    written = write_shards(
        splits,
        dataset.class_names,
        output,
        inputs=lambda: itertools.chain(dataset.inputs(), protected),
        num_shards=wanted.num_shards,
        seed=wanted.seed,
        skip=data.on_bad_example == "skip",
        overwrite=wanted.overwrite,
        threads=data.num_preprocess_threads,
    )
    counts = {name: (n, shards, len(splits[name]) - n) for name, (n, shards) in written.items()}
    return len(dataset.class_names), counts


def _save_sheet(path: Path, dataset: Dataset, options: CommandOptions) -> None:
    wanted, survey = options.inspection, survey_of(dataset)
    defaults = catalog.model_spec(wanted.model).inputs
    preprocessing = preprocessing_from(options.input, defaults, survey)
    augmentation = augmentation_from(options.changes, preprocessing, survey)
    runtime.load_tensorflow()
    from tf1train.data.sheet import sample_sheet

    split, names, reading = dataset.main_split, dataset.class_names, options.data.reading
    sheet = sample_sheet(split, names, preprocessing, augmentation, seed=wanted.seed, **reading)
    with outputs.replacing_file(path) as file:
        sheet.save(file, "PNG" if path.suffix.lower() == ".png" else "JPEG")
    logger.info("Saved the sheet as %s", path)


def _splits_to_convert(dataset: Dataset, options: CommandOptions) -> dict[str, Split]:
    """The splits as they are. A share is held out on request, or while repeats can be seen."""
    data, name = options.data, split_within(os.path.basename(os.path.abspath(dataset.path)))
    asked = "validation_share" in options.given and data.validation_share > 0
    repeats = (
        name in (None, "train")
        and data.validation_share > 0
        and dataset.division.has_repeated_files
    )
    if (asked or repeats) and dataset.stored_splits in ((), ("train",)):
        return {name: dataset.split(name) for name in ("train", "validation")}
    if asked:
        logger.warning("--validation_share has no effect: the data has its own splits.")
    splits = {name: dataset.stored(name) for name in dataset.stored_splits}
    return {
        name: split.at_most(data.num_train if name in ("train", "data") else data.num_validation)
        for name, split in (splits or {name or "data": dataset.main_split}).items()
    }
