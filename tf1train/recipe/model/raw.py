"""Any stored model as a function of arrays, with nothing done to what goes in or comes out."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf1train.errors import OptionError
from tf1train.io import named_arrays, outputs
from tf1train.io.text import printable, some_of
from tf1train.recipe.command_options import CommandOptions
from tf1train.recipe.model.load import Trained

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

logger = logging.getLogger(__name__)


class GraphModel:
    """Takes an array for each of its `inputs`, and returns one for each of its `outputs`."""

    def __init__(self, trained: Trained, options: CommandOptions) -> None:
        stored, ends, served = trained.stored(options), options.ends, options.served
        from tf1train.graph_import.function import Function
        from tf1train.graph_import.request import Request

        request = Request(ends.inputs, ends.outputs, served.signature, ends.fed)
        self._function = Function(stored, request)
        self._files = [*trained.inputs(options), *self._function.vocabularies]
        self.path: Path = trained.prefix
        self.inputs: dict[str, tf.TensorSpec] = self._function.inputs
        self.outputs: dict[str, tf.TensorSpec] = self._function.outputs
        self.changes: list[str] = self._function.changes

    def __call__(self, arrays: Any) -> dict[str, np.ndarray]:
        """Takes a mapping from the inputs' names to arrays, or the only input's array."""
        return self._function(arrays)

    def __repr__(self) -> str:
        return f"<GraphModel {str(self.path)!r}, {self._summary()}>"

    def _summary(self) -> str:
        given, taken = (some_of(list(ends), 6) for ends in (self.inputs, self.outputs))
        changes = map(printable, self.changes)
        return "; ".join([f"from {given or 'nothing'} to {taken}", *changes])


def predict_raw(trained: Trained, inputs: str, options: CommandOptions) -> dict[str, Any]:
    """Runs the model on the arrays in a file. Returns the type and shape of each that it wrote."""
    source, target = Path(inputs).expanduser(), Path(options.raw.output or "").expanduser()
    if target.is_dir():
        raise OptionError(f"--output must name a file, and {target} is a folder.")
    arrays = named_arrays.read(source)
    model = GraphModel(trained, options)
    outputs.refuse_inputs([target], lambda: [source, *model._files])
    if named_arrays.is_for_one(target) and len(model.outputs) > 1:
        raise OptionError(
            f"The model has {len(model.outputs)} outputs. Give --output an .npz file."
        )
    logger.info("Graph: %s, %s.", printable(model.path.name), model._summary())
    results = model(arrays)
    named_arrays.write(target, results)
    return {
        name: {"dtype": model.outputs[name].dtype.name, "shape": list(array.shape)}
        for name, array in results.items()
    }
