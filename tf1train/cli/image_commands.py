"""The commands for image classifiers and their data: one call of `recipe`, and its text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tf1train import runtime
from tf1train.cli.flags import JSON, Flags, Line
from tf1train.cli.model_text import ends_lines, model_text, next_commands
from tf1train.data.preprocessing import Preprocessing
from tf1train.errors import OptionError
from tf1train.graph_import.places import looks_like_model
from tf1train.io.text import described_array, printable, some_of
from tf1train.recipe.command_options import (
    CONVERT_OPTIONS,
    EVALUATE_OPTIONS,
    EXPORT_OPTIONS,
    GRAPH_OPTIONS,
    INSPECT_OPTIONS,
    PREDICT_OPTIONS,
    Choice,
    CommandOptions,
    Export,
    Raw,
    Served,
)
from tf1train.recipe.commands import convert, describing_data, export, predict
from tf1train.recipe.evaluate import describe, evaluate
from tf1train.recipe.model.description import describe_checkpoint
from tf1train.recipe.model.load import Trained
from tf1train.recipe.model.raw import export_raw, predict_raw
from tf1train.recipe.settings import TRAIN_OPTIONS, Data, TrainOptions
from tf1train.recipe.train.run import train
from tf1train.serving.tables import aligned
from tf1train.summaries.metrics_log import to_json


def _train(line: Line) -> None:
    for text in train(TrainOptions.of(line.given), owns_process=True).lines:
        print(printable(text))


def _test(line: Line) -> None:
    runtime.keep_float32()
    options = CommandOptions.of(line.given)
    trained = Trained(options.choice, line.flag_files)
    figures = evaluate(trained, options, owns_process=True)
    name = printable(trained.prefix.name)
    print(to_json(figures) if line.json else f"{name}: {describe(figures)}")


def _predict(line: Line) -> None:
    runtime.keep_float32()
    if _is_raw(line, "output", "json"):
        _predict_raw(line)
        return
    if line.arguments and not line.ckpt_path and looks_like_model(line.arguments[0]):
        line.given["ckpt_path"] = line.arguments.pop(0)
    if not line.arguments:
        raise OptionError("Name the images, or folders of them: tf1train predict RUN photo.jpg")
    options = CommandOptions.of(line.given)
    results = predict(Trained(options.choice), line.arguments, options)
    rows = [["path", *["class", "confidence"] * len(results[0]["predictions"])]]
    for result in results:
        pairs = ((top["class"], f"{top['confidence']:10.1%}") for top in result["predictions"])
        rows.append([result["path"], *(cell for pair in pairs for cell in pair)])
    print(json.dumps(results) if line.json else aligned(rows))


def _is_raw(line: Line, *own: str) -> bool:
    """Refuses the flags that would have no effect. `own` are the command's further raw ones."""
    if line.raw:
        taken = {"raw", *own, *Choice.options(), *GRAPH_OPTIONS}
        if unused := line.given.keys() - taken:
            raise OptionError(f"--{min(unused)} is for image classifiers. Leave it out with --raw.")
    elif unused := line.given.keys() & {"output", "probe", *Served.options()}:
        raise OptionError(f"--{min(unused)} needs --raw.")
    return bool(line.raw)


def _predict_raw(line: Line) -> None:
    if not line.ckpt_path and len(line.arguments) > 1:
        line.given["ckpt_path"] = line.arguments.pop(0)
    if len(line.arguments) != 1 or not line.given.get("ckpt_path") or not line.output:
        raise OptionError(
            "Give a model, its arrays and a file for the results: "
            "tf1train predict --raw MODEL inputs.npz --output=outputs.npz"
        )
    options = CommandOptions.of(line.given)
    results = predict_raw(Trained(options.choice, line.flag_files), line.arguments[0], options)
    if line.json:
        print(json.dumps({"output": line.output, "outputs": results}))
        return
    print(f"Wrote {printable(line.output)}")
    for name, array in results.items():
        print(printable(f"  {name}: {described_array(array['dtype'], array['shape'])}"))


def _export(line: Line) -> None:
    line.fill("ckpt_path", "export_dir")
    if not line.given.get("export_dir"):
        raise OptionError("Give a run and a folder: --ckpt_path=RUN --export_dir=FOLDER.")
    is_raw = _is_raw(line, "probe", *Export.options())
    options = CommandOptions.of(line.given)
    trained = Trained(options.choice, line.flag_files)
    if is_raw:
        lines = list(ends_lines(export_raw(trained, options)))
    else:
        lines = _classifier_export_lines(line.format, export(trained, options)[1])
    for text in (f"Exported {trained.prefix} to {line.given['export_dir']}", *lines):
        print(printable(text))


def _classifier_export_lines(format: str, preprocessing: Preprocessing) -> list[str]:
    shape = ", ".join(map(str, ("1" if format == "tflite" else "N", *preprocessing.shape)))
    plain = f"float32 [{shape}] to probabilities. Images are {preprocessing}"
    if format != "saved_model":
        return [
            f"  model.{format}(images): {plain}",
            "  labels.txt and preprocessing.json describe it.",
        ]
    return [
        "  serving_default(images): image files' bytes, string [N]",
        "  pixels(pixels): uint8 [N, height, width, 1, 3 or 4], of any size",
        "  Both give probabilities, class_index, class_name and class_names.",
        f"  preprocessed(images): {plain}",
    ]


def _convert(line: Line) -> None:
    line.fill("tfrecords_dir" if line.tfrecords_dir else "data_dir", "output_dir")
    if not line.given.get("output_dir"):
        raise OptionError("Give the data and a folder: --data_dir=DATA --output_dir=FOLDER.")
    classes, splits = convert(CommandOptions.of(line.given), line.flag_files)
    for name, (count, shards, skipped) in splits.items():
        remark = f", {skipped} skipped" if skipped else ""
        print(f"{name}: {count} examples in {shards} shard{'s' if shards > 1 else ''}{remark}")
    print(f"Wrote {classes} classes to {printable(line.given['output_dir'])}")


def _inspect(line: Line) -> int:
    paths = [*line.arguments, *filter(None, [line.ckpt_path, Data.of(line.given).path])]
    if len(paths) > 1:
        raise OptionError(f"Give one path to inspect, not {len(paths)}.")
    if line.ckpt_path or (line.arguments and looks_like_model(paths[0])):
        if line.sheet:
            raise OptionError("--sheet is for a data set, and this is a checkpoint.")
        facts = describe_checkpoint(paths[0], CommandOptions.of(line.given))
        facts["next"] = next_commands(paths[0], line.given, facts)
        print(json.dumps(facts) if line.json else model_text(facts))
        return 0
    line.fill("data_dir")
    with describing_data(CommandOptions.of(line.given), line.flag_files) as facts:
        print(json.dumps(facts) if line.json else _dataset_text(facts), flush=True)
    splits = facts["splits"].values()
    return int(any("error" in split or (line.check and split["bad"]) for split in splits))


def _dataset_text(facts: Mapping[str, Any]) -> str:
    names = facts["class_names"]
    lines = [f"{printable(facts['path'])}: {facts['format']}, {len(names)} classes"]
    lines.append(printable(facts["reading"]))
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

    common = some_of([f"{text(size)} ({size['count']})" for size in sizes], 3)
    if len(sizes) <= 3:
        return common
    by_area = sorted(sizes, key=lambda size: size["width"] * size["height"])
    return f"{common}, from {text(by_area[0])} to {text(by_area[-1])}"


COMMANDS = {
    "train": Flags(_train, TRAIN_OPTIONS, example="--data_dir=photos --num_gpus=4"),
    "test": Flags(
        _test,
        {**Choice.options(), **JSON, **EVALUATE_OPTIONS},
        example="--ckpt_path=ckpt/resnet18-photos --report_dir=report",
    ),
    "predict": Flags(
        _predict,
        {
            **Choice.options(),
            **JSON,
            **PREDICT_OPTIONS,
            **Raw.options("raw", "output"),
            **Served.options(),
        },
        example="ckpt/resnet18-photos hat.jpg more_photos/",
        usage="[RUN] FILE_OR_FOLDER... | --raw MODEL INPUTS.npz --output=OUT.npz",
    ),
    "export": Flags(
        _export,
        {**Choice.options(), **EXPORT_OPTIONS, **Raw.options("raw", "probe"), **Served.options()},
        example="ckpt/resnet18-photos model",
        usage="[RUN [EXPORT_DIR]] | --raw MODEL EXPORT_DIR",
    ),
    "convert": Flags(
        _convert, CONVERT_OPTIONS, example="photos shards", usage="[DATA [OUTPUT_DIR]]"
    ),
    "inspect": Flags(_inspect, INSPECT_OPTIONS | JSON, example="photos --check", usage="[PATH]"),
}
