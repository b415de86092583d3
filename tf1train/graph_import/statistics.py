"""Finds moving statistics that a job never updated."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from tf1train.checkpoints.averages import has_learned, is_first_variance
from tf1train.graph_import import modes
from tf1train.graph_import.heads import forward_nodes
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.values import ADDS
from tf1train.graph_import.wiring import READS, VARIABLES, Wiring, operands, stored_shape

_KEEP_VALUES = (*READS, "Cast", "Reshape", "ExpandDims", "Enter")


def never_updated(
    whole: Wiring, graph: Wiring, averages: Sequence[str], stored: Stored
) -> str | None:
    """A statistic in `graph` with its first value, unless the weights are known to suit that."""
    value_of = functools.partial(_value_of, graph, stored)
    variances = (graph[graph.source(tensor, _KEEP_VALUES)].name for tensor in _variances(graph))
    averages = [name for name in averages if name in graph.nodes]
    stale = [name for name in (*variances, *averages) if is_first_variance(value_of(name))]
    if not stale or averages:
        return next(iter(stale), None)
    if len(forward_nodes(whole)) < len(whole.nodes):
        # Where no op could have updated it, the gradients were taken with this very value.
        return next((name for name in stale if modes.is_averaged(whole, name)), None)
    steps = (value for name, value in stored.values.items() if name.endswith("global_step"))
    has_steps = any(value.any() for value in steps)
    return stale[0] if has_steps or has_learned(map(value_of, graph.nodes)) else None


def _value_of(graph: Wiring, stored: Stored, name: str) -> np.ndarray | None:
    if graph[name].op in VARIABLES:
        return stored.values.get(stored.keys.get(name, (name,))[0])
    # Only a frozen graph has its variables as constants.
    return None if stored.values or not stored_shape(graph[name]) else graph.constant(name)


def _variances(graph: Wiring) -> Iterator[str]:
    for node in graph.nodes.values():
        if node.op.startswith("FusedBatchNorm"):
            yield node.input[4]
        elif node.op == "BatchNormWithGlobalNormalization":
            yield node.input[2]
        elif node.op in ("Rsqrt", "Sqrt", "Pow"):
            root = graph[node.input[0]]
            yield from operands(root) if root.op in (*ADDS, "Maximum") else node.input[:1]
