"""`tf1train predict`: the likeliest classes of image files."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tf1train.checkpoints.files import looks_like_checkpoint
from tf1train.cli import model_flags, trained_model
from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.data.bad_examples import POLICIES
from tf1train.data.formats.folders import find_images
from tf1train.errors import UserError
from tf1train.serving.tables import aligned

logger = logging.getLogger(__name__)


def define_flags(flags: Flags) -> None:
    flags.arguments("[RUN] FILE_OR_FOLDER...")
    flags.group("Prediction")
    flags.integer("top_k", 3, "How many classes to give for each image.", minimum=1)
    flags.boolean("json", False, "Print a JSON list instead of a table.")
    flags.integer("batch_size", 32, "Images a step.", minimum=1)
    flags.choice("on_bad_example", "error", POLICIES, "What an unreadable image leads to.")
    trained_model.define_checkpoint_flags(flags)
    model_flags.define_layout_flag(flags)


def run(options: Options) -> None:
    arguments = list(options.arguments)
    if arguments and not options.ckpt_path and looks_like_checkpoint(arguments[0]):
        options.ckpt_path = arguments.pop(0)
    paths = _image_paths(arguments)
    model = trained_model.open_trained_model(options)
    from tf1train.serving.prediction import predict_files

    predictions = predict_files(
        paths,
        logits=model.classifier.logits,
        restore=model.restore,
        preprocessing=model.preprocessing,
        batch_size=options.batch_size,
        on_bad_example=options.on_bad_example,
    )
    results = []
    for path, row in tqdm(predictions, total=len(paths), unit="image", leave=False, disable=None):
        if not np.isfinite(row).all():
            raise UserError(f"The model's output for {path} is not finite: its run has diverged.")
        top = [
            {"class": model.class_names[index], "index": index, "confidence": float(row[index])}
            for index in np.argsort(-row, kind="stable")[: options.top_k].tolist()
        ]
        results.append({"path": path, "predictions": top})
    if not results:
        raise UserError("None of the images can be read.")
    if len(results) < len(paths):
        logger.warning("Skipped %d of %d images.", len(paths) - len(results), len(paths))
    print(json.dumps(results) if options.json else _table(results))


def _image_paths(arguments: Sequence[str]) -> list[str]:
    if not arguments:
        raise FlagError("Name the images, or folders of them: tf1train predict RUN photo.jpg")
    paths = []
    for argument in arguments:
        if not os.path.exists(argument):
            raise UserError(f"{argument} does not exist.")
        found = [argument]
        if os.path.isdir(argument):
            found = [os.path.join(argument, name) for name in find_images(argument)]
        if not found:
            raise UserError(f"{argument} holds no images.")
        paths += found
    return paths


def _table(results: Sequence[Mapping[str, Any]]) -> str:
    rows = [["path", *["class", "confidence"] * len(results[0]["predictions"])]]
    for result in results:
        pairs = ((top["class"], f"{top['confidence']:10.1%}") for top in result["predictions"])
        rows.append([result["path"], *(cell for pair in pairs for cell in pair)])
    return aligned(rows)
