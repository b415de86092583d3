"""Where class scores leave a graph. What the graph does with a tensor shows what that holds."""

import dataclasses
import enum
import re
from collections.abc import Iterable, Iterator, Sequence

import tensorflow.compat.v1 as tf

from tf1train.graph_import import ends
from tf1train.graph_import.values import DIVIDES, is_fed
from tf1train.graph_import.wiring import (
    SELECTS,
    GraphError,
    Wiring,
    node_name,
    operands,
    stored_shape,
)

_GRADIENT = re.compile(r"(^|/)gradient(s(_\d+)?|_tape)/|_grad(_\d+)?/")
_KEEP_SCORES = ("Identity", "Cast", "StopGradient", "EnsureShape", "Squeeze", "CheckNumerics")
_RANKINGS = ("ArgMax", "InTopK", "InTopKV2", "TopKV2")
# After the last layer, logits meet none of these.
_SQUASHES = re.compile(r"Sigmoid|Tanh|Soft\w+|Exp|Rsqrt|Sqrt|Minimum|ClipByValue|Relu6")


class Kind(enum.Enum):
    SOFTMAX = enum.auto()
    SIGMOID = enum.auto()
    # Logits of a softmax on the word of an arg max or of the user, unless they sum to 1 already.
    RANKED = enum.auto()
    # To be used only if they sum to 1.
    UNKNOWN = enum.auto()
    # No scores, but what a new head is to read.
    FEATURES = enum.auto()


_ACTIVATIONS = {"Softmax": Kind.SOFTMAX, "LogSoftmax": Kind.SOFTMAX, "Sigmoid": Kind.SIGMOID}


@dataclasses.dataclass(frozen=True)
class Head:
    scores: str
    kind: Kind
    # The node that shows the kind.
    reader: str = ""


def forward_nodes(graph: Wiring) -> list[tf.NodeDef]:
    """All but the gradients, and what follows from them."""
    backward = graph.downstream(n for n in graph.nodes.values() if _GRADIENT.search(n.name))
    return [node for node in graph.nodes.values() if node.name not in backward]


class Heads:
    def __init__(self, graph: Wiring) -> None:
        self._graph, self._forward = graph, forward_nodes(graph)
        layers = [node for node in self._forward if ends.WEIGHTED.fullmatch(node.op)]
        self._computed = graph.downstream(layers)
        inner = {node.name for node in graph.upstream(t for n in layers for t in operands(n))}
        computed = [node for node in self._forward if node.name in self._computed]
        self._last = [node for node in computed if node.name not in inner]
        # What else comes from an input: the labels, above all.
        self._given = graph.downstream(filter(ends.is_source, self._forward)) - self._computed
        readers = (node for node in self._last if not self._is_a_factor(node))
        read = [head for node in readers for head in self._read_by(node)]
        self._shown = [head for head in read if not self._adds_nothing(head, read)]

    def found(self) -> list[Head]:
        """Those that the graph shows, or else the tensors that nothing reads."""
        suppressions = (node.name for node in self._forward if "NonMaxSuppression" in node.op)
        of_boxes = {node.name for node in self._graph.upstream(suppressions)}
        heads = [h for h in self._shown if self._may_be_rows(h.scores) and h.reader not in of_boxes]
        heads = heads or [Head(scores, Kind.UNKNOWN) for scores in self._unread()]
        return [head for head in heads if "aux" not in head.scores.lower()] or heads

    def named(self, tensor: str) -> list[Head]:
        """What the user means by a tensor: logits, their activation or their arg max."""
        graph, origin = self._graph, self._origin(tensor)
        if (node := graph[origin]).op in _ACTIVATIONS:
            return list(self._read_by(node))
        if node.op in _RANKINGS:
            return self.named(node.input[0])
        shown = [head for head in self._shown if self._origin(head.scores) == origin]
        # A loss says more than an activation does.
        trained = [head for head in shown if graph[head.reader].op not in _ACTIVATIONS]
        if shown:
            return trained or shown
        others = [head for head in self._shown if self._may_be_rows(head.scores)]
        alike = (self.weights(head.scores) for head in others if head.kind is not Kind.SIGMOID)
        # Beside the class scores that a graph shows, other tensors are features or regressions.
        has_rival = others and self.weights(origin) not in alike
        kind = Kind.UNKNOWN if has_rival else self._kind_of_ranked(origin)
        return [Head(scores, kind) for scores in self._behind(tensor)]

    def weights(self, tensor: str) -> frozenset[str]:
        """The kernels on the way to a tensor. Towers have the same."""
        above = self._graph.upstream([tensor], stop=ends.is_source)
        return frozenset(node.name for node in above if len(stored_shape(node)) > 1)

    def listed(self, heads: Iterable[Head]) -> str:
        heads = list(heads)
        tensors = [head.scores for head in heads]
        for index, head in enumerate(heads):
            is_disputed = any(h.scores == head.scores and h.kind != head.kind for h in heads)
            if is_disputed and self._graph[head.reader].op in _ACTIVATIONS:
                tensors[index] = f"{head.reader}:0"
        return ends.listed(self._graph, list(dict.fromkeys(tensors)))

    def _unread(self) -> Iterator[str]:
        graph, consumers = self._graph, self._graph.consumers()
        for node in self._last:
            if consumers[node.name] or "T" not in node.attr or node.op.startswith("Assign"):
                continue
            tensor = f"{node.name}:0"
            if (shape := ends.shape_of(graph, tensor)) is not None and len(shape) < 2:
                continue
            # With a second batch among its inputs, it is a loss or a metric.
            if sum(not is_fed(graph[t]) for t in ends.inputs(graph, tensor)) < 2:
                yield from self._behind(tensor)

    def _read_by(self, node: tf.NodeDef) -> Iterator[Head]:
        graph, kind = self._graph, _ACTIVATIONS.get(node.op)
        tensor = node.input[0] if node.input else ""
        if node.op.endswith("SoftmaxCrossEntropyWithLogits"):
            flattens = graph[tensor].op == "Reshape" and tensor.startswith(f"{node.name}/")
            tensor, kind = graph[tensor].input[0] if flattens else tensor, Kind.SOFTMAX
        elif node.op == "Exp":
            # Every cross-entropy of sigmoids has exp(-|logits|) in it.
            size = graph[graph.source(tensor, ["Neg"])]
            if size.op in ("Abs", *SELECTS):
                tensor, kind = graph.source(operands(size)[-1], ["Neg"]), Kind.SIGMOID
        elif node.op in DIVIDES and graph[tensor].op == "Exp":
            tensor, kind = f"{node.name}:0", Kind.UNKNOWN
        elif node.op in _RANKINGS:
            kind = self._kind_of_ranked(self._origin(tensor))
        for scores in self._behind(tensor) if kind else ():
            yield Head(scores, kind or Kind.UNKNOWN, node.name)

    def _is_a_factor(self, node: tf.NodeDef) -> bool:
        """Whether it is a sigmoid that only gates a feature, or spans the range of a regression."""
        if node.op != "Sigmoid":
            return False
        users = [user for user in self._forward if f"{node.name}:0" in user.input]
        return len(users) == 1 and users[0].op == "Mul" and not self._has_labels(users[0])

    def _has_labels(self, node: tf.NodeDef) -> bool:
        return not self._given.isdisjoint(map(node_name, operands(node)))

    def _adds_nothing(self, head: Head, heads: Sequence[Head]) -> bool:
        """As a loss of probabilities does, or the arg max of what another reader knows better."""
        graph, reader = self._graph, self._graph[head.reader]
        origin = self._origin(head.scores, "Log")
        if reader.op in _ACTIVATIONS:
            return graph[origin].op == "LogSoftmax"
        activations = {h.reader for h in heads if graph[h.reader].op in _ACTIVATIONS}
        if reader.op in _RANKINGS:
            better = (h for h in heads if graph[h.reader].op not in _RANKINGS)
            return node_name(origin) in activations or any(
                self._origin(h.scores) == origin for h in better
            )
        reached = self._since_the_layers(head.scores, activations)
        return not any(ends.WEIGHTED.fullmatch(node.op) for node in reached)

    def _kind_of_ranked(self, tensor: str) -> Kind:
        """Values that are squashed, or that are set against labels as they are, are no logits."""
        graph, forward = self._graph, {node.name for node in self._forward}
        own = [node for node in self._since_the_layers(tensor) if node.name in self._computed]
        later = graph.downstream(
            [graph[tensor]],
            lambda node: node.name in forward and node.op not in (*_RANKINGS, "Shape"),
        )
        users = [graph[name] for name in later - {node_name(tensor)}]
        is_fitted = not any(node.op in ("Exp", *_ACTIVATIONS) for node in users) and any(
            node.op == "SquaredDifference" or (node.op in ("Sub", "Mul") and self._has_labels(node))
            for node in users
        )
        is_squashed = any(_SQUASHES.fullmatch(node.op) for node in graph.with_called(own))
        return Kind.UNKNOWN if is_fitted or is_squashed else Kind.RANKED

    def _since_the_layers(self, tensor: str, stops: Iterable[str] = ()) -> list[tf.NodeDef]:
        def is_start(node: tf.NodeDef) -> bool:
            is_layer = ends.WEIGHTED.fullmatch(node.op) or node.op == "Shape"
            return bool(is_layer) or node.name in stops or node.name not in self._computed

        return self._graph.upstream([tensor], stop=is_start)

    def _behind(self, tensor: str) -> list[str]:
        """The tensor without its wrappings, or each tower's if it joins theirs."""
        graph = self._graph
        node = graph[tensor := graph.source(tensor, _KEEP_SCORES)]
        if node.op == "ConcatV2" and graph.constant(operands(node)[-1]) == 0:
            return [part for operand in operands(node)[:-1] for part in self._behind(operand)]
        return [tensor]

    def _origin(self, tensor: str, *through: str) -> str:
        source = self._graph.source(tensor, (*_KEEP_SCORES, "Reshape", *through))
        first = self._behind(source)[0]
        return source if first == source else self._origin(first, *through)

    def _may_be_rows(self, tensor: str) -> bool:
        sizes = (ends.shape_of(self._graph, tensor) or [None])[1:]
        return sum(size not in (1, None) for size in sizes) <= 1


def no_class_scores(tensor: str) -> GraphError:
    return GraphError(
        f"does not show that {tensor} is a score for each class: no softmax, sigmoid or "
        "cross-entropy reads it. Regression outputs and features cannot be used. If the graph has "
        "the logits of a softmax, name them with --output_tensor."
    )
