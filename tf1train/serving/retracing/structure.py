"""Finds the loops and conditions that TensorFlow 1 spelled out as switches and merges."""

import dataclasses
from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import MERGES, SWITCHES, Wiring, node_name, operands, port

ENTERS = ("Enter", "RefEnter")
EXITS = ("Exit", "RefExit")
# The branches that a tensor lies in: each is a predicate, and the value that it has there.
_Guards = frozenset[tuple[str, bool]]


@dataclasses.dataclass(frozen=True)
class Loop:
    # For each variable: its tensor in the loop, its first value, and its next.
    variables: list[str]
    first: list[str]
    following: list[str]
    goes_on: str
    # What it reads from outside.
    constants: list[str]
    # Its results, each with the place of its variable.
    results: dict[str, int]

    @property
    def needs(self) -> list[str]:
        return self.first + self.constants


@dataclasses.dataclass(frozen=True)
class Condition:
    predicate: str
    results: list[str]
    if_true: list[str]
    if_false: list[str]
    # What the branches read from outside.
    captured: list[str]

    @property
    def needs(self) -> list[str]:
        return [self.predicate, *self.captured]


class Structure:
    def __init__(self, graph: Wiring) -> None:
        self._graph = graph
        self._found: dict[str, Loop | Condition] = {}
        self._guards: dict[str, _Guards] = {}

    def ending_at(self, node: tf.NodeDef) -> Loop | Condition | None:
        """The one whose result this node gives."""
        if node.op not in (*EXITS, *MERGES):
            return None
        if f"{node.name}:0" not in self._found:
            found = self._loop(node) if node.op in EXITS else self._condition(node)
            self._found |= dict.fromkeys(found.results, found)
        return self._found[f"{node.name}:0"]

    def _loop(self, exit: tf.NodeDef) -> Loop:
        graph, nodes = self._graph, self._graph.nodes.values()
        switch = graph[exit.input[0]]
        frame = self._frame(graph[switch.input[0]])
        merges = [node for node in nodes if node.op in MERGES and self._frame(node) == frame]
        places = {merge.name: at for at, merge in enumerate(merges)}
        enters = [n for n in nodes if n.op in ENTERS and n.attr["frame_name"].s == frame]
        exits = {n.name: node_name(graph[n.input[0]].input[0]) for n in nodes if n.op in EXITS}
        return Loop(
            variables=[f"{merge.name}:0" for merge in merges],
            first=[graph[merge.input[0]].input[0] for merge in merges],
            following=[merge.input[1] for merge in merges],
            goes_on=switch.input[1],
            constants=[enter.input[0] for enter in enters],
            results={f"{name}:0": places[of] for name, of in exits.items() if of in places},
        )

    def _frame(self, merge: tf.NodeDef) -> bytes | None:
        """None for a condition's merge."""
        first, last = (self._graph[operands(merge)[at]] for at in (0, -1))
        return first.attr["frame_name"].s if last.op.endswith("NextIteration") else None

    def _condition(self, merge: tf.NodeDef) -> Condition:
        """With the other merges of the same `tf.cond`, which share its scope."""
        graph, scope = self._graph, merge.name.rpartition("/")[0]
        predicate = self._sides(merge)[0]
        merges = [
            node
            for node in graph.nodes.values()
            if node.op in MERGES and node.name.rpartition("/")[0] == scope and not self._frame(node)
        ]
        sides = {node.name: self._sides(node) for node in (merges if scope else [merge])}
        sides = {name: side for name, side in sides.items() if side[0] == predicate}
        if_true, if_false = ([side[at] for side in sides.values()] for at in (1, 2))

        def is_entry(node: tf.NodeDef) -> bool:
            return node.op in SWITCHES and self._predicate(node) == predicate

        entries = list(filter(is_entry, graph.upstream(if_true + if_false, stop=is_entry)))
        # Branches of constants have no entry but their pivots.
        pivots = filter(is_entry, graph.upstream(if_true + if_false, stop=is_entry, controls=True))
        results = [f"{name}:0" for name in sides]
        captured = [entry.input[0] for entry in entries]
        return Condition(next(pivots).input[1], results, if_true, if_false, captured)

    def _sides(self, merge: tf.NodeDef) -> tuple[str, str, str]:
        """Its predicate, its operand where that is true, and its other operand."""
        first, second = operands(merge)
        for one, other in ((first, second), (second, first)):
            own, others = self._guards_of(one), self._guards_of(other)
            for predicate, truth in sorted(own - others):
                if (predicate, not truth) in others:
                    return (predicate, one, other) if truth else (predicate, other, one)
        raise ValueError("it does not join the two branches of a condition")

    def _predicate(self, switch: tf.NodeDef) -> str:
        return self._graph.source(switch.input[1], ("Identity", *SWITCHES, *ENTERS))

    def _guards_of(self, tensor: str) -> _Guards:
        pending = [self._graph[tensor]]
        while pending:
            node = pending[-1]
            # A loop's variable lies where its first value does.
            inputs = node.input[:1] if node.op in MERGES and self._frame(node) else node.input
            if unknown := [t for t in inputs if node_name(t) not in self._guards]:
                pending += map(self._graph.__getitem__, unknown)
            else:
                self._guards[pending.pop().name] = self._joined(node, inputs)
        return self._known_guards(tensor)

    def _joined(self, node: tf.NodeDef, inputs: Iterable[str]) -> _Guards:
        if node.op in MERGES:
            taken = (self._known_guards(t) for t in inputs if not t.startswith("^"))
            return frozenset.intersection(*taken)
        return frozenset().union(*map(self._known_guards, inputs))

    def _known_guards(self, tensor: str) -> _Guards:
        node = self._graph[tensor]
        if node.op not in SWITCHES or tensor.startswith("^"):
            return self._guards[node.name]
        return self._guards[node.name] | {(self._predicate(node), bool(port(tensor)))}
