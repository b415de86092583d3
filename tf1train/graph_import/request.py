"""Cuts the function between any named tensors out of a stored graph."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.graph_import import boundary, cutting, ends, flags, modes, tables
from tf1train.graph_import.boundary import Signature, is_entry, short
from tf1train.graph_import.importing import Importable, explaining
from tf1train.graph_import.statistics import never_updated
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.values import Given
from tf1train.graph_import.wiring import GraphError, Wiring, node_name, output_types, port
from tf1train.io.text import some_of

_NOISE_AS_INPUT = " Random numbers that belong to the model can be named as an input too."


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user says. The graph decides the rest."""

    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    signature: str | None = None
    # The values of flags and other single inputs, as text.
    feed: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Cut:
    """`graph` holds what leads from its placeholders to its outputs, and fills its tables."""

    graph: Wiring
    # Its tensors, by the names that the user sees.
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    # The ops that fill its tables, each with the file that was read for it.
    initializers: Mapping[str, Path | None]
    # The placeholders that have become constants, and what else it took to get out of training.
    setting: Given
    edits: tuple[str, ...]
    averages: tuple[str, ...]


def cut(stored: Stored, request: Request) -> Cut:
    search = _Search(stored, request)
    ranked = cutting.ranked_cuts(search.settings(), search.cut)
    best = min(rank for rank, _ in ranked)
    cuts = cutting.distinct(
        (found for rank, found in ranked if rank == best),
        lambda found: cutting.form_of(found.graph, list(found.outputs.values())),
    )
    if len(cuts) > 1:
        raise cutting.doubt_between(found.setting for found in cuts)
    [found] = cuts
    # Statistics that the graph reads by itself are part of what it computes.
    if stale := found.averages and never_updated(stored.graph, found.graph, found.averages, stored):
        raise GraphError(
            f"normalises by the statistics of the batch, and never updated the moving ones: "
            f"{stale} has its first value, as when a job leaves out UPDATE_OPS."
        )
    return found


class _Search:
    def __init__(self, stored: Stored, request: Request) -> None:
        self._stored, self._request = stored, request
        self._signature = signature = _signature(stored, request)
        self._fed = flags.given(stored.graph, _by_tensor(request.feed, signature))
        self._graph = cutting.with_values(stored.graph, self._fed)
        named = self._tensors(request.inputs, signature.inputs, "input_tensor")
        self._outputs = self._tensors(request.outputs, signature.outputs, "output_tensor")
        self._outputs = self._outputs or self._default_outputs(list(named.values()))
        self._named = {name: self._open(self._graph, tensor) for name, tensor in named.items()}
        moved = {named[name]: tensor for name, tensor in self._named.items()}
        self._outputs = {name: moved.get(t, t) for name, t in self._outputs.items()}
        self._results = list(self._outputs.values())
        self._served = {node_name(tensor) for tensor in signature.inputs.values()}
        # Whether the user feeds a flag or a rate of dropout, and so chooses the mode.
        self._is_steered = False

    def settings(self) -> list[tuple[int, Given]]:
        graph, named = self._graph, {node_name(tensor) for tensor in self._named.values()}
        nodes = graph.upstream(self._results, stop=self._is_end, controls=True)
        choices = flags.choices(graph, nodes, self._stored.values)
        choices = {name: ways for name, ways in choices.items() if self._is_a_mode(name, ways)}
        self._is_steered = not named.isdisjoint(choices)
        return flags.settings({name: ways for name, ways in choices.items() if name not in named})

    def cut(self, setting: Given) -> Cut:
        inference = None if self._is_steered else self._for_inference(setting)
        mode = inference or cutting.Inference(
            cutting.with_setting(self._graph, setting, self._results, self._is_end)
        )
        graph = mode.graph
        inputs = self._inputs(graph)
        needed = graph.upstream(self._results, stop=is_entry)
        cutting.refuse_state(graph, needed, mode.averages)
        fills = tables.initializers(graph, needed, self._stored)
        part = cutting.isolate(graph, [*self._results, *fills], is_entry)
        self._refuse_others(part, boundary.entries(part, [*self._results, *fills]), inputs)
        nested = cutting.nested_among(list(part.nodes.values()))
        if inner := [name for name, t in self._outputs.items() if node_name(t) in nested]:
            raise GraphError(f"has {inner[0]} inside a loop or a branch. Name a tensor after that.")
        if inference:
            is_single = self._takes_one_example(part)
            cutting.refuse_training(part, takes_one_example=is_single, advice=_NOISE_AS_INPUT)
        off = {name: value for switch in mode.switches for name, value in switch.items()}
        keys = {node_name(tensor): key for key, tensor in self._signature.inputs.items()}
        given = {**self._fed, **setting, **off}
        fixed = {keys.get(name, name): value for name, value in given.items()}
        return Cut(part, inputs, self._outputs, fills, fixed, mode.edits, mode.averages)

    def _for_inference(self, setting: Given) -> cutting.Inference | None:
        """None if that would take away an input that the user has named."""
        mode = cutting.for_inference(self._graph, setting, self._results, self._is_end)
        kept = boundary.entries(mode.graph, self._results)
        return mode if all(tensor in kept for tensor in self._named.values()) else None

    def _is_end(self, node: tf.NodeDef) -> bool:
        return is_entry(node) or node.name in self._served

    def _is_a_mode(self, name: str, ways: Sequence[object] | Mapping[object, bool]) -> bool:
        """Any other value that a condition reads is an input like the rest."""
        if flags.is_named_for_a_mode(self._graph[name]):
            return True
        counts = set()
        for value in ways:
            with contextlib.suppress(GraphError):
                graph = cutting.with_setting(
                    self._graph, {name: value}, self._results, self._is_end
                )
                nodes = graph.upstream(self._results, stop=self._is_end)
                averaged = modes.use_moving_statistics(graph, nodes)
                counts.add(len(averaged) + len(list(modes.training_ops(graph, nodes))))
        return len(counts) > 1

    def _tensors(
        self, names: Sequence[str] | None, served: Mapping[str, str], flag: str
    ) -> dict[str, str]:
        known = {**self._stored.aliases, **self._signature.inputs, **self._signature.outputs}
        known |= served
        return {
            short(name): known.get(short(name)) or ends.named(self._graph, name, flag, known)
            for name in names or ()
        }

    def _default_outputs(self, inputs: Sequence[str]) -> dict[str, str]:
        graph = self._graph
        found = self._signature.outputs or {short(t): t for t in boundary.unread(graph)}
        reached = graph.downstream(graph[tensor] for tensor in inputs)
        if not found:
            raise GraphError("has no tensor that looks like an output. Give --output_tensor.")
        return {name: t for name, t in found.items() if node_name(t) in reached} or dict(found)

    def _inputs(self, graph: Wiring) -> dict[str, str]:
        """Opens the tensors that have to be fed."""
        needed = {node.name for node in graph.upstream(self._results, stop=self._is_end)}
        if self._named:
            for name, tensor in self._named.items():
                if node_name(tensor) not in needed:
                    raise GraphError(
                        f"does not compute {some_of(list(self._outputs))} from {name}."
                    )
            self._refuse_others(graph, boundary.entries(graph, self._results), self._named)
            return self._named
        inputs = {
            name: self._open(graph, tensor)
            for name, tensor in self._signature.inputs.items()
            if node_name(tensor) in needed and not self._has_a_value(graph, tensor)
        }
        rest = boundary.entries(graph, self._results) or boundary.stand_ins(graph, self._results)
        others = [tensor for tensor in rest if tensor not in inputs.values()]
        names = [boundary.name_of_input(self._stored.graph, tensor) for tensor in others]
        return inputs | {n: self._open(graph, t) for n, t in zip(names, others, strict=True)}

    def _has_a_value(self, graph: Wiring, tensor: str) -> bool:
        return graph[tensor].op == "Const" and self._stored.graph[tensor].op != "Const"

    def _refuse_others(
        self, graph: Wiring, needed: Sequence[str], inputs: Mapping[str, str]
    ) -> None:
        if others := [tensor for tensor in needed if tensor not in inputs.values()]:
            raise GraphError(
                f"needs more than {some_of(list(inputs))} for {some_of(list(self._outputs))}. "
                f"Add these to the inputs:{ends.listed(graph, others)}"
            )

    def _open(self, graph: Wiring, tensor: str) -> str:
        """Puts a placeholder in the tensor's place, and returns that."""
        node = graph[tensor]
        if node.op == "Placeholder":
            return tensor
        kind = output_types(tf.Graph(), graph, node)[port(tensor)].base_dtype
        shape = tf.AttrValue(shape=self._shape_of(tensor).as_proto())
        dtype = tf.AttrValue(type=kind.as_datatype_enum)
        opened = graph.add(f"{node.name}/fed", "Placeholder", [], dtype=dtype, shape=shape)
        graph.redirect({tensor: opened})
        return opened

    def _shape_of(self, tensor: str) -> tf.TensorShape:
        whole = self._stored.graph
        if (noted := boundary.noted_shape(whole, tensor)).rank is not None:
            return noted
        # What comes before the tensor may not allow an import.
        with contextlib.suppress(GraphError):
            return self._inferred(cutting.isolate(whole.copy(), [tensor], is_entry), [tensor])[0]
        return noted

    def _takes_one_example(self, part: Wiring) -> bool:
        """Whether each batch norm that is in training mode gets a batch of one."""
        training = (node for node, _ in modes.training_ops(part, list(part.nodes.values())))
        norms = [node for node in training if node.op.startswith("FusedBatchNorm")]
        if not norms or any(node.name not in part.nodes for node in norms):
            return False
        shapes = self._inferred(part, [node.input[0] for node in norms])
        return all(shape.rank and shape.as_list()[0] == 1 for shape in shapes)

    def _inferred(self, part: Wiring, tensors: Sequence[str]) -> list[tf.TensorShape]:
        with explaining(), tf.Graph().as_default():
            return [tensor.shape for tensor in Importable(part, self._stored).build({}, tensors)]


def _signature(stored: Stored, request: Request) -> Signature:
    name = request.signature or boundary.default_signature(stored)
    if name:
        return boundary.signature_of(stored, name)
    if (names := boundary.signatures_of(stored)) and not request.outputs:
        raise GraphError(f"has several signatures. Choose one with --signature: {some_of(names)}.")
    return Signature()


def _by_tensor(feed: Mapping[str, str], signature: Signature) -> dict[str, str]:
    return {signature.inputs.get(name, name): text for name, text in feed.items()}
