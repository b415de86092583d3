"""The steps that cut a function out of a graph that may hold a whole training program."""

import dataclasses
import graphlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

import tensorflow.compat.v1 as tf

from tf1train.graph_import import branches, flags, modes, noise, values
from tf1train.graph_import.safety import refuse_side_effects
from tf1train.graph_import.values import Given
from tf1train.graph_import.wiring import (
    MERGES,
    SWITCHES,
    VARIABLES,
    GraphError,
    Test,
    TrainingModeError,
    Wiring,
    become,
    node_name,
    operands,
    port,
)


class _Edited(Protocol):
    @property
    def edits(self) -> tuple[str, ...]: ...


_Item = TypeVar("_Item")
_Cut = TypeVar("_Cut", bound=_Edited)


@dataclasses.dataclass(frozen=True)
class Inference:
    """A whole graph, out of training mode."""

    graph: Wiring
    # What that took besides setting the flags, in words.
    edits: tuple[str, ...] = ()
    # The variables that now stand for statistics of the batch.
    averages: tuple[str, ...] = ()
    # For each dropout, the values of the placeholders that turn it off, if any do.
    switches: tuple[Given, ...] = ()


def with_values(whole: Wiring, given: Given) -> Wiring:
    graph = whole.copy()
    for name, value in given.items():
        values.fix(graph, graph[name], value)
    return graph


def with_setting(whole: Wiring, setting: Given, outputs: Sequence[str], is_end: Test) -> Wiring:
    """A copy with these values for its flags, and without the branches that they do not take."""
    graph = with_values(whole, setting)
    dead = branches.take_branches(graph, graph.upstream(outputs, stop=is_end, controls=True))
    for output in outputs:
        if node_name(output) in dead:
            raise TrainingModeError(f"computes {output} only while it trains.")
    return graph


def for_inference(whole: Wiring, setting: Given, outputs: Sequence[str], is_end: Test) -> Inference:
    graph = with_setting(whole, setting, outputs, is_end)
    nodes = graph.upstream(outputs, stop=is_end)
    switches = noise.remove_noise(graph, nodes)
    edits = ["dropout is off"] if switches else []
    if averages := modes.use_moving_statistics(graph, nodes):
        edits.append("batch norm uses its moving statistics")
    return Inference(graph, tuple(edits), tuple(averages), tuple(switches))


def ranked_cuts(
    settings: Iterable[tuple[int, Given]], cut: Callable[[Given], _Cut]
) -> list[tuple[tuple[int, int], _Cut]]:
    """Best are few edits, and then flags that are set as they say."""
    ranked: list[tuple[tuple[int, int], _Cut]] = []
    errors = []
    for against, setting in settings:
        if any(rank < (0, against) for rank, _ in ranked):
            break
        try:
            found = cut(setting)
        except GraphError as error:
            # What keeps inference from running is no reason to take another mode for it.
            if not against and not isinstance(error, TrainingModeError):
                raise
            errors.append(error)
            continue
        ranked.append(((len(found.edits), against), found))
    if not ranked:
        raise errors[0]
    return ranked


def doubt_between(settings: Iterable[Given]) -> GraphError:
    options = "".join(f"\n  {flags.as_option(setting)}" for setting in settings)
    return GraphError(f"does not show which of its modes is for inference. Give one:{options}")


def refuse_training(part: Wiring, *, takes_one_example: bool, advice: str = "") -> None:
    for node, deed in modes.training_ops(part, list(part.nodes.values())):
        # The statistics of a batch of one are the example's own.
        if node.op.startswith("FusedBatchNorm") and takes_one_example:
            continue
        raise TrainingModeError(
            f"is in training mode: {node.name} ({node.op}) {deed}. Save the graph with "
            "is_training=False, or name other ends with --input_tensor and --output_tensor."
            + advice
        )


def refuse_state(graph: Wiring, nodes: Sequence[tf.NodeDef], averages: Collection[str]) -> None:
    """Updates are dropped, which is right only if none of `nodes` waits for one to read it."""
    for node in nodes:
        read = {graph[graph.source(tensor)].name for tensor in operands(node)}.difference(averages)
        waits = node.input[len(operands(node)) :]
        awaited = graph.upstream(waits, stop=lambda one: one.op != "NoOp", controls=True)
        for update in filter(_is_an_update, (node, *awaited)):
            variable = graph[graph.source(update.input[0])]
            if variable.op in VARIABLES and variable.name in read:
                raise TrainingModeError(
                    f"changes the variable {variable.name} on the way to its output, at "
                    f"{update.name}. Name a tensor after that with --input_tensor."
                )


def isolate(graph: Wiring, ends: Sequence[str], is_source: Test) -> Wiring:
    """What `ends` need, once it is known to do nothing but compute. It edits `graph`."""
    awaited = graph.upstream(ends, stop=is_source, controls=True)
    refuse_side_effects(graph, (node for node in awaited if not is_source(node)))
    _drop_waits(graph, awaited)
    part = Wiring(graph.part(ends), graph.bulk)
    # The waits that were kept may lead to nodes that the first check left out.
    refuse_side_effects(part, part.nodes.values())
    return part


def distinct(items: Iterable[_Item], key: Callable[[_Item], object]) -> list[_Item]:
    """The first of those with one key."""
    firsts: dict[object, _Item] = {}
    for item in items:
        firsts.setdefault(key(item), item)
    return list(firsts.values())


def form_of(graph: Wiring, outputs: Sequence[str]) -> object:
    """Equal for graphs that differ only in the names of their ops, as towers do."""
    nodes = graph.upstream(outputs)
    places = {node.name: place for place, node in enumerate(nodes)}
    forms = []
    for node in nodes:
        kept = {key: value for key, value in node.attr.items() if not key.startswith("_")}
        inputs = [f"{places[node_name(t)]}:{port(t)}" for t in operands(node)]
        name = node.name if node.op in VARIABLES or node.name in graph.bulk else ""
        plain = tf.NodeDef(name=name, op=node.op, input=inputs, attr=kept)
        forms.append(hash(plain.SerializeToString(deterministic=True)))
    return *map(port, outputs), *forms


def _is_an_update(node: tf.NodeDef) -> bool:
    return bool(node.op.startswith(("Assign", "Scatter", "ResourceScatter")))


def _drop_waits(graph: Wiring, nodes: Sequence[tf.NodeDef]) -> None:
    """Control edges run updates and assertions. In a loop or a branch they also keep ops there."""
    nested = nested_among(nodes)
    read = {node_name(tensor) for node in nodes for tensor in operands(node)}
    for node in nodes:
        waits = [wait for wait in node.input[len(operands(node)) :] if node_name(wait) in nested]
        node.input[:] = [*operands(node), *waits]
        if (
            node.name in nested
            and node.name not in read
            and node.op.startswith(("Assign", "Assert"))
        ):
            anchors = _anchors(graph, node, nested)
            if anchors:
                become(node, "NoOp", anchors)


def _anchors(graph: Wiring, node: tf.NodeDef, nested: Collection[str]) -> list[str]:
    """Waits that keep a node in its loop or branch. A switch belongs to both of its branches."""
    names = dict.fromkeys(map(node_name, node.input))
    return [f"^{name}" for name in names if name in nested and graph[name].op not in SWITCHES]


def nested_among(nodes: Sequence[tf.NodeDef]) -> set[str]:
    """The names of those that are in a loop or a branch."""
    by_name = {node.name: node for node in nodes}
    back_edges = {node.name for node in nodes if node.op.endswith("NextIteration")}
    sources = {
        node.name: (set(map(node_name, node.input)) & by_name.keys()) - back_edges for node in nodes
    }
    depths: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(sources).static_order():
        outer = max((depths[source] for source in sources[name]), default=0)
        depths[name] = outer + _change_of_depth(by_name[name], by_name, back_edges)
    return {name for name, depth in depths.items() if depth > 0}


def _change_of_depth(
    node: tf.NodeDef, nodes: Mapping[str, tf.NodeDef], back_edges: Collection[str]
) -> int:
    if node.op in SWITCHES:
        condition = nodes.get(node_name(node.input[1]))
        return 0 if condition is not None and condition.op == "LoopCond" else 1
    if node.op in MERGES:
        return 0 if any(node_name(tensor) in back_edges for tensor in node.input) else -1
    return {"Enter": 1, "Exit": -1}.get(node.op.removeprefix("Ref"), 0)
