"""Any function of a stored graph, from named arrays to named arrays."""

import dataclasses
import functools
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.errors import UserError
from tf1train.graph_import import arguments, flags, portability
from tf1train.graph_import.importing import Importable, explaining
from tf1train.graph_import.request import Request, cut
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import node_name
from tf1train.io.text import printable
from tf1train.native.kernels import use_native_kernels
from tf1train.runtime import cause_of

_LEAST_VARIABLE_BYTES = 2**14


@dataclasses.dataclass(frozen=True)
class Frozen:
    """A graph of stock ops that needs no file, and its tensors by the function's names."""

    graph_def: tf.GraphDef
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    # The ops that fill its lookup tables from constants, to be run once.
    initializers: tuple[str, ...]


class Function:
    def __init__(self, stored: Stored, request: Request) -> None:
        self.file = stored.file
        with stored.naming():
            self._cut = found = cut(stored, request)
            self._part = Importable(found.graph, stored)
            portability.put_channels_last(self._part.graph)
            graph_def, self._values = self._part.standalone(variables_from=_LEAST_VARIABLE_BYTES)
            with explaining(), tf.Graph().as_default() as self._graph:
                tf.import_graph_def(graph_def, name="")
        self._feeds, self._fetches = (
            {name: self._graph.get_tensor_by_name(tensor) for name, tensor in ends.items()}
            for ends in (found.inputs, found.outputs)
        )
        self._lock = threading.Lock()
        self.inputs, self.outputs = _specs(self._feeds), _specs(self._fetches)
        # What it took to get out of training mode, in words.
        self.changes = [*flags.in_words(found.setting), *found.edits]
        self.vocabularies = [file for file in found.initializers.values() if file]

    def checked(self, given: Any) -> dict[str, np.ndarray]:
        """An array of the right type for each input."""
        return arguments.checked(given, self.inputs, self._cut.setting)

    def __call__(self, given: Any) -> dict[str, np.ndarray]:
        feed = {self._feeds[name]: array for name, array in self.checked(given).items()}
        try:
            with self._lock:
                session = self._session
            results = session.run(self._fetches, feed)
        except tf.errors.OpError as error:
            where = f" at {error.node_def.name}" if error.node_def else ""
            cause = printable(f"it fails on these inputs{where}: {cause_of(error)}")
            raise UserError(f"{self.file}{cause[2:]}", file=self.file, cause=cause) from error
        # A result must not be a view of a weight or of an input, which a caller might change.
        return {
            name: np.array(results[name], object if spec.dtype == tf.string else None)
            for name, spec in self.outputs.items()
        }

    def frozen(self) -> Frozen:
        found, fills = self._cut, tuple(self._cut.initializers)
        if any(map(self._part.takes_a_handle, self._part.weights)):
            # This can follow a variable's handle into loops and branches.
            ends = [*map(node_name, (*found.inputs.values(), *found.outputs.values())), *fills]
            whole = self._graph.as_graph_def()
            graph_def = tf.graph_util.convert_variables_to_constants(self._session, whole, ends)
        else:
            graph_def, _ = self._part.standalone(variables_from=math.inf)
        return Frozen(graph_def, found.inputs, found.outputs, fills)

    @functools.cached_property
    def _session(self) -> tf.Session:
        config = use_native_kernels(tf.ConfigProto(allow_soft_placement=True))
        session = tf.Session(graph=self._graph, config=config)
        feed = {f"{name}:0": value for name, value in self._values.items()}
        session.run([f"{name}/Assign" for name in self._values], feed)
        session.run(list(self._cut.initializers))
        return session


def _specs(tensors: Mapping[str, tf.Tensor]) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
