"""Hands a cut graph to TensorFlow, with its weights as variables that every import shares."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import tensorflow.compat.v1 as tf

from tf1train.graph_import import portability
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.weights import take_weights
from tf1train.graph_import.wiring import GraphError, Wiring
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

    def takes_a_handle(self, weight: str) -> bool:
        return bool(self.graph[weight].attr["dtype"].type == tf.resource)


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, TypeError) as error:
        raise GraphError(f"does not run: {cause_of(error)}") from error
