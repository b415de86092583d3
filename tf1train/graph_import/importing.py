"""Hands a cut graph to TensorFlow, with its weights as variables that every import shares."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.graph_import import portability
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.weights import take_weights
from tf1train.graph_import.wiring import GraphError, Wiring, become, node_name
from tf1train.runtime import cause_of

_SCOPE = "weights"


class Importable:
    """`graph` is a copy of the part, which may still be edited."""

    def __init__(self, part: Wiring, stored: Stored) -> None:
        self.graph = part.copy()
        self.weights = take_weights(self.graph, stored.keys, stored.values)
        # By the names of the variables that `build` makes.
        self.values = {f"{_SCOPE}/{name}": value for name, value in self.weights.items()}
        portability.drop_placement(self.graph)

    def build(self, given: Mapping[str, tf.Tensor], wanted: Sequence[str]) -> list[tf.Tensor]:
        """Imports it with `given` for its placeholders. A name without a port gives its op."""
        mapped = dict(given)
        with tf.variable_scope(_SCOPE, reuse=tf.AUTO_REUSE, use_resource=True):
            for name, value in self.weights.items():
                kind = tf.as_dtype(value.dtype)
                variable = tf.get_variable(name, value.shape, kind, tf.zeros_initializer())
                by_handle = self.takes_a_handle(name)
                mapped[f"{name}:0"] = variable.handle if by_handle else variable.read_value()
        return list(tf.import_graph_def(self.graph.graph_def, mapped, list(wanted), name="network"))

    def standalone(self, *, variables_from: float) -> tuple[tf.GraphDef, dict[str, np.ndarray]]:
        """With its weights put back: as constants, or as variables if they have so many bytes.

        A session copies a constant several times over, and a variable once. To set the variables,
        feed each value that is returned to the placeholder of its name, and run `NAME/Assign`.
        """
        graph, values = self.graph.copy(), {}
        for name, value in self.weights.items():
            kind = tf.AttrValue(type=tf.as_dtype(value.dtype).as_datatype_enum)
            if value.nbytes < variables_from and not self.takes_a_handle(name):
                tensor = tf.AttrValue(tensor=tf.make_tensor_proto(value))
                become(graph[name], "Const", [], dtype=kind, value=tensor)
                continue
            shape = tf.AttrValue(shape=tf.TensorShape(value.shape).as_proto())
            declared = {"dtype": kind, "shape": shape, "shared_name": tf.AttrValue(s=name.encode())}
            if self.takes_a_handle(name):
                handle = f"{name}:0"
                become(graph[name], "VarHandleOp", [], **declared)
            else:
                handle = graph.add(f"{name}/variable", "VarHandleOp", [], **declared)
                become(graph[name], "ReadVariableOp", [handle], dtype=kind)
            # TensorFlow's converter looks for a variable's value under this name.
            read = f"{node_name(handle)}/Read/ReadVariableOp"
            if read not in graph.nodes:
                graph.add(read, "ReadVariableOp", [handle], dtype=kind)
            fed = graph.add(f"{name}/stored", "Placeholder", [], dtype=kind)
            graph.add(f"{node_name(fed)}/Assign", "AssignVariableOp", [handle, fed], dtype=kind)
            values[node_name(fed)] = value
        return graph.graph_def, values

    def takes_a_handle(self, weight: str) -> bool:
        return bool(self.graph[weight].attr["dtype"].type == tf.resource)


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, TypeError) as error:
        raise GraphError(f"does not run: {cause_of(error)}") from error
