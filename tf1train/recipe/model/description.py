"""What `inspect` finds out about a checkpoint or another stored model."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf1train import runtime
from tf1train.checkpoints.averages import averaged_weights
from tf1train.checkpoints.finding import find_checkpoint
from tf1train.errors import UserError
from tf1train.graph_import import places
from tf1train.recipe.command_options import Choice, CommandOptions
from tf1train.recipe.model.load import Trained
from tf1train.recipe.model.raw import GraphModel

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf


def describe_checkpoint(path: str, options: CommandOptions) -> dict[str, Any]:
    """A graph adds `inputs` and `outputs`, any `problem`, and a classifier's ends as `graph`."""
    runtime.load_tensorflow()
    whole = places.whole_model_at(path)
    prefix = places.checkpoint_of(whole) if whole else Path(path)
    facts: dict[str, Any] = {"checkpoint": str(whole), "step": None, "variables": {}}
    if prefix:
        checkpoint = find_checkpoint(prefix)
        if options.inspection.check:
            checkpoint.read()  # This verifies the checksums.
        step, prefix = checkpoint.stored_step(), checkpoint.prefix
        facts = {
            "checkpoint": str(whole or prefix),
            "step": checkpoint.step if step is None else step,
            "variables": {
                name: {"shape": list(shape), "dtype": dtype.name}
                for name, (shape, dtype) in checkpoint.variables().items()
            },
        }
    if averages := averaged_weights(facts["variables"]):
        facts["moving_averages"] = averages
    if whole or (prefix and places.graph_beside(prefix)):
        # Here --model is the sheet's.
        _add_graph(facts, path, options.without({"model"}), is_whole=bool(whole))
    return facts


def _add_graph(facts: dict[str, Any], path: str, options: CommandOptions, is_whole: bool) -> None:
    try:
        trained = Trained(Choice(path))
        stored = trained.stored(options)
    except UserError as error:
        # Nothing else shows that such a file is sound.
        if is_whole:
            raise
        facts |= {"problem": str(error), "graph": {"problem": str(error)}}
        return
    from tf1train.graph_import import boundary

    if places.is_keras_file(stored.file):
        facts["variables"] = {
            name: {"shape": list(value.shape), "dtype": value.dtype.name}
            for name, value in stored.values.items()
        }
        facts["layers"] = list(stored.aliases)
    names = boundary.signatures_of(stored)
    signature = (
        options.served.signature or boundary.default_signature(stored) or min(names, default=None)
    )
    facts |= {"tags": stored.tag_sets, "signatures": names, "signature": signature}
    facts |= _function(trained, options.replace(signature=signature))
    if classifier := _classifier(trained, options):
        facts["graph"] = classifier


def _function(trained: Trained, options: CommandOptions) -> dict[str, Any]:
    from tf1train.graph_import import boundary

    facts: dict[str, Any]
    try:
        model = GraphModel(trained, options)
        facts, ends = {"changes": model.changes}, [model.inputs, model.outputs]
    except UserError as error:
        facts, ends, stored = {"problem": str(error)}, [], trained.stored(options)
        with contextlib.suppress(UserError), stored.naming():
            ends = boundary.declared(stored, options.served.signature)
    for kind, specs in zip(("inputs", "outputs"), ends, strict=False):
        facts[kind] = {name: _spec(spec) for name, spec in specs.items()}
    return facts


def _spec(spec: "tf.TensorSpec") -> dict[str, Any]:
    shape = None if spec.shape.rank is None else spec.shape.as_list()
    return {"dtype": spec.dtype.name, "shape": shape}


def _classifier(trained: Trained, options: CommandOptions) -> dict[str, Any] | None:
    try:
        if not (graph := trained.old_graph(options)):
            return None
        model = trained.model(options)
    except UserError as error:
        return {"problem": str(error)}
    is_scaled = options.input.says_the_scale or graph.knows_its_scale
    unknown = {} if is_scaled else {"mean": None, "std": None}
    return {
        "input": graph.found.input,
        "output": graph.found.output,
        "num_classes": len(model.class_names),
        "activation": "sigmoid" if model.independent else "softmax",
        "changes": graph.changes,
        # Without a mean and a deviation where only a guess could give them.
        "preprocessing": model.preprocessing.to_json() | unknown,
        "doubts": list(model.doubts),
    }
