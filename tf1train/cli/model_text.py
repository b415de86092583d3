"""What `inspect` prints of a checkpoint or another stored model."""

import math
import os
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from tf1train.data.preprocessing import Preprocessing
from tf1train.io.text import described_array, printable, some_of
from tf1train.recipe.command_options import GRAPH_OPTIONS, MODEL_OPTIONS
from tf1train.recipe.declaring import Declared
from tf1train.serving.tables import aligned

Facts = Mapping[str, Any]


def next_commands(path: str, given: Mapping[str, Any], facts: Facts) -> list[str]:
    """With the flags that were `given`. The user supplies the files that they name."""
    model = os.path.expanduser(path)
    model = f"./{model}" if model.startswith("-") else model
    commands = []
    graph = facts.get("graph", {})
    if "input" in graph and not graph["doubts"]:
        commands.append(["predict", model, "picture.jpg", *_flags(given, MODEL_OPTIONS)])
    if "changes" in facts:
        if facts["signature"] not in (None, "serving_default"):
            given = {**given, "signature": facts["signature"]}
        files = ["inputs.npz", "--output=outputs.npz"]
        commands.append(["predict", "--raw", model, *files, *_flags(given, GRAPH_OPTIONS)])
    return [shlex.join(["tf1train", *words]) for words in commands]


def model_text(facts: Facts) -> str:
    variables, averages = facts["variables"], facts.get("moving_averages")
    values = sum(math.prod(variable["shape"]) for variable in variables.values())
    lines = [
        f"checkpoint: {facts['checkpoint']}",
        f"step: {'not recorded' if facts['step'] is None else facts['step']}",
        f"variables: {len(variables)}, holding {values:,} values",
    ]
    if averages:
        lines.append(f"moving averages: of {len(averages)} variables")
    if variables:
        rows = [[name, str(v["shape"]), v["dtype"]] for name, v in variables.items()]
        lines += ["", *aligned([["name", "shape", "type"], *rows]).split("\n")]
    # These come last, since a long list of variables would push them off the screen.
    for paragraph in (_function_lines(facts), _classifier_lines(facts), _next_lines(facts)):
        if more := list(paragraph):
            lines += ["", *more]
    return "\n".join(map(printable, lines))


def ends_lines(facts: Facts) -> Iterator[str]:
    for kind in ("inputs", "outputs"):
        yield f"{kind}:"
        for name, spec in facts[kind].items():
            yield f"  {name}: {described_array(spec['dtype'], spec['shape'])}"


def _flags(given: Mapping[str, Any], declared: Declared) -> Iterator[str]:
    for name in sorted(given.keys() & declared.keys() - {"model"}):
        plain = declared[name].plain(given[name])
        yield f"--{name}={','.join(plain) if isinstance(plain, list) else plain}"


def _function_lines(facts: Facts) -> Iterator[str]:
    if len(facts.get("tags", ())) > 1:
        tags = [",".join(tags) or "none" for tags in facts["tags"]]
        yield f"graphs, for --tags: {some_of(tags, 100, separator='; ')}"
    if len(facts.get("signatures", ())) > 1:
        yield f"signatures, for --signature: {some_of(facts['signatures'], 100)}"
        yield f"shown here: {facts['signature']}"
    if "inputs" in facts:
        yield from ends_lines(facts)
    if "problem" in facts:
        yield from f"graph: {facts['problem']}".split("\n")
    yield from (f"for inference: {change}" for change in facts.get("changes", ()))


def _classifier_lines(facts: Facts) -> Iterator[str]:
    graph = facts.get("graph", {})
    if "problem" in graph:
        shapes = [spec["shape"] for spec in facts.get("inputs", {}).values()]
        may_take_pictures = len(shapes) == 1 and (shapes[0] is None or len(shapes[0]) == 4)
        if may_take_pictures and graph["problem"] != facts.get("problem"):
            yield from f"as an image classifier: {graph['problem']}".split("\n")
    elif graph:
        preprocessing = graph["preprocessing"]
        yield "as an image classifier:"
        yield f"  input: {graph['input']}, {'×'.join(map(str, preprocessing['shape']))}"
        if preprocessing["mean"]:
            yield f"  pictures: {Preprocessing.from_json(preprocessing)}"
        yield f"  output: {graph['output']}, {graph['num_classes']} classes, {graph['activation']}"
        changes = (change for change in graph["changes"] if change not in facts.get("changes", ()))
        yield from (f"  for inference: {change}" for change in changes)
        yield from (f"  in doubt: {doubt}" for doubt in graph["doubts"])


def _next_lines(facts: Facts) -> Iterator[str]:
    if facts["next"]:
        arrays = (
            ", with an array under each input's name in inputs.npz" if "changes" in facts else ""
        )
        yield f"try next{arrays}:"
        yield from (f"  {command}" for command in facts["next"])
