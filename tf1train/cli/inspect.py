"""`tf1train inspect`: what a data set or a checkpoint holds."""

import json
import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tf1train.checkpoints.files import looks_like_checkpoint
from tf1train.checkpoints.finding import find_checkpoint
from tf1train.cli import data_flags, runtime
from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.cli.model_flags import DEFAULT_MODEL
from tf1train.data.dataset import Dataset
from tf1train.data.description import describe_dataset
from tf1train.models.catalog import MODELS
from tf1train.serving.tables import aligned, printable

logger = logging.getLogger(__name__)


def define_flags(flags: Flags) -> None:
    flags.arguments("[PATH]")
    flags.group("What to show")
    flags.string("ckpt_path", None, "A run folder, a checkpoint's prefix, or one of its files.")
    flags.boolean("check", False, "Decode every image, list each bad one, and fail if any is.")
    flags.string("sheet", None, "Save augmented training samples as this .png or .jpg file.")
    flags.boolean("json", False, "Print one JSON object.")
    flags.integer("num_classes", None, "Check the labels against this many classes.", minimum=1)
    flags.choice("model", DEFAULT_MODEL, list(MODELS), "The model whose input the sheet shows.")
    flags.integer("seed", 0, "The seed of the sheet's samples.")
    data_flags.define_format_flags(flags)
    data_flags.define_preprocessing_flags(flags)
    data_flags.define_augmentation_flags(flags)


def run(options: Options) -> int:
    paths = [*options.arguments, *filter(None, [options.ckpt_path, data_flags.data_path(options)])]
    if len(paths) > 1:
        raise FlagError(f"Give one path to inspect, not {len(paths)}.")
    if options.ckpt_path or (options.arguments and looks_like_checkpoint(paths[0])):
        if options.sheet:
            raise FlagError("--sheet is for a data set, and this is a checkpoint.")
        facts = _describe_checkpoint(paths[0], check=options.check)
        print(json.dumps(facts) if options.json else _checkpoint_text(facts))
        return 0

    if options.sheet and not options.sheet.lower().endswith((".png", ".jpg", ".jpeg")):
        raise FlagError(f"--sheet must name a .png or .jpg file, not {options.sheet}.")
    if options.arguments:
        options.data_dir = paths[0]
    dataset = data_flags.open_data(options)
    facts = describe_dataset(dataset, check=options.check, threads=options.num_preprocess_threads)
    print(json.dumps(facts) if options.json else _dataset_text(facts), flush=True)
    if options.sheet:
        _save_sheet(dataset, options)
    splits = facts["splits"].values()
    return int(any("error" in split or (options.check and split["bad"]) for split in splits))


def _describe_checkpoint(path: str, *, check: bool) -> dict[str, Any]:
    runtime.load_tensorflow()
    checkpoint = find_checkpoint(path)
    variables = checkpoint.variables()
    step = checkpoint.step
    if check or "global_step" in variables:
        values = checkpoint.read()  # This verifies the checksums.
        step = int(values["global_step"].item()) if "global_step" in values else step
    return {
        "checkpoint": str(checkpoint.prefix),
        "step": step,
        "variables": {
            name: {"shape": list(shape), "dtype": dtype.name}
            for name, (shape, dtype) in variables.items()
        },
    }


def _checkpoint_text(facts: Mapping[str, Any]) -> str:
    variables = facts["variables"]
    rows = [[name, str(v["shape"]), v["dtype"]] for name, v in variables.items()]
    values = sum(math.prod(variable["shape"]) for variable in variables.values())
    return "\n".join(
        [
            f"checkpoint: {printable(facts['checkpoint'])}",
            f"step: {'not recorded' if facts['step'] is None else facts['step']}",
            f"variables: {len(variables)}, holding {values:,} values",
            "",
            aligned([["name", "shape", "type"], *rows]),
        ]
    )


def _dataset_text(facts: Mapping[str, Any]) -> str:
    names = facts["class_names"]
    lines = [f"{printable(facts['path'])}: {facts['format']}, {len(names)} classes"]
    for name, split in facts["splits"].items():
        lines += ["", *map(printable, _split_lines(name, split))]
    counted = {n: s["class_counts"] for n, s in facts["splits"].items() if "error" not in s}
    rows = [[index, name, *(c[name] for c in counted.values())] for index, name in enumerate(names)]
    return "\n".join([*lines, "", aligned([["index", "class", *counted], *rows])])


def _split_lines(name: str, split: Mapping[str, Any]) -> list[str]:
    if "error" in split:
        return [f"{name}: {split['error']}"]
    lines = [f"{name}: {split['count']} examples"]
    if split["keys"]:
        lines.append(f"  keys: {', '.join(split['keys'])}")
    all_seen = split["decoded"] == split["count"]
    lines.append(f"  decoded: {split['decoded']}" + ("" if all_seen else " (--check decodes all)"))
    if split["sizes"]:
        formats = (f"{format} ({count})" for format, count in split["image_formats"].items())
        lines += [f"  images: {', '.join(formats)}", f"  sizes: {_sizes(split['sizes'])}"]
    lines.append(f"  bad: {len(split['bad'])}")
    return lines + [f"    {bad['example']}: {bad['reason']}" for bad in split["bad"]]


def _sizes(sizes: Sequence[Mapping[str, int]]) -> str:
    def text(size: Mapping[str, int]) -> str:
        return f"{size['width']}×{size['height']} {'grey' if size['channels'] == 1 else 'colour'}"

    common = ", ".join(f"{text(size)} ({size['count']})" for size in sizes[:3])
    if len(sizes) <= 3:
        return common
    by_area = sorted(sizes, key=lambda size: size["width"] * size["height"])
    return f"{common} and {len(sizes) - 3} more, from {text(by_area[0])} to {text(by_area[-1])}"


def _save_sheet(dataset: Dataset, options: Options) -> None:
    preprocessing = data_flags.preprocessing_from(
        options, dataset, model=options.model, pretrained=False
    )
    augmentation = data_flags.augmentation_from(options, dataset, preprocessing, pretrained=False)
    runtime.load_tensorflow()
    from tf1train.data.sheet import sample_sheet

    sheet = sample_sheet(
        dataset.main_split,
        dataset.class_names,
        preprocessing,
        augmentation,
        seed=options.seed,
        **data_flags.input_options(options),
    )
    path = os.path.abspath(os.path.expanduser(options.sheet))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    sheet.save(path)
    logger.info("Saved the sheet as %s", options.sheet)
