"""Any stored model as a function of arrays, with nothing done to what goes in or comes out."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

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

    def __call__(self, arrays: Any) -> dict[str, np.ndarray]:
        """Takes a mapping from the inputs' names to arrays, or the only input's array."""
        return self._function(arrays)

    def __repr__(self) -> str:
        return f"<GraphModel {str(self.path)!r}, {self._summary()}>"

    def _summary(self) -> str:
        inputs, outputs = (some_of(list(ends), 6) for ends in (self.inputs, self.outputs))
        changes = map(printable, self._function.changes)
        return "; ".join([f"from {inputs or 'nothing'} to {outputs}", *changes])
