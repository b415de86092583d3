"""Finds a classifier's pass, from images to class scores, and has it cut out."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import tensorflow.compat.v1 as tf

from tf1train.graph_import import cutting, ends, flags
from tf1train.graph_import.cutting import distinct
from tf1train.graph_import.heads import Head, Heads, Kind
from tf1train.graph_import.safety import refuse_side_effects
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.values import Given
from tf1train.graph_import.wiring import (
    GraphError,
    Test,
    Wiring,
    node_name,
    operands,
    pass_on,
    with_port,
)


@dataclasses.dataclass(frozen=True)
class Pass:
    """`graph` holds what leads from its placeholder `images` to `head.scores`, and no more."""

    graph: Wiring
    images: str
    head: Head
    # The input as the file has it.
    input: str
    shape: ends.Shape | None
    dtype: tf.DType
    # The flags' values, and what else it took to get out of training mode, in words.
    setting: Given = dataclasses.field(default_factory=dict)
    edits: tuple[str, ...] = ()
    # The variables that now stand for statistics of the batch.
    averages: tuple[str, ...] = ()
    # The same with nothing done but the feeding, if that computes inference too.
    uncut: "Pass | None" = None

    @property
    def output(self) -> str:
        return self.head.scores


class Search:
    """`input` and `feed` are what the user says."""

    def __init__(self, stored: Stored, input: str | None, feed: Mapping[str, str]) -> None:
        self._stored, self._signatures = stored, stored.meta.signature_def
        self._fed = flags.given(stored.graph, feed)
        self.graph = cutting.with_values(stored.graph, self._fed)
        self._input = input and self.named(input, "input_tensor")
        self.heads = Heads(self.graph)

    def named(self, name: str, flag: str) -> str:
        """The tensor that the user means."""
        aliases = self._stored.aliases
        return aliases.get(name) or ends.named(self.graph, name, flag, aliases)

    def passes(self, output: str | None) -> list[Pass]:
        """All that fit equally well. Only running them shows whether they differ."""
        tensor = output and self.named(output, "output_tensor")
        heads = self.heads.named(tensor) if tensor else self._towers()
        return self._best(heads)

    def passes_to(self, features: str) -> list[Pass]:
        return self._best([Head(self.named(features, "feature_tensor"), Kind.FEATURES)])

    def _best(self, heads: Sequence[Head]) -> list[Pass]:
        ranked, errors = [], []
        for head in distinct(heads, lambda head: (head.scores, head.kind)):
            try:
                ranked += self._ranked(head)
            except GraphError as error:
                errors.append(error)
        if not ranked:
            raise errors[0]
        best = min(rank for rank, _ in ranked)
        return distinct((found for rank, found in ranked if rank == best), _form)

    def doubt_between(self, passes: Sequence[Pass]) -> GraphError:
        if len({found.head for found in passes}) > 1:
            return self._several([found.head for found in passes])
        return cutting.doubt_between(found.setting for found in passes)

    def _several(self, heads: Sequence[Head]) -> GraphError:
        listed = self.heads.listed(heads)
        return GraphError(f"has several outputs. Name one with --output_tensor:{listed}")

    def _towers(self) -> list[Head]:
        graph, heads = self.graph, self.heads.found()
        for names in self._preferred():
            read = [head for head in heads if head.reader in names]
            heads = read or [head for head in heads if node_name(head.scores) in names] or heads
        if not heads:
            sums = [f"{name}:0" for name, node in graph.nodes.items() if node.op == "BiasAdd"]
            raise GraphError(
                "has no output that looks like class scores. Regression outputs and features "
                "cannot be used. If it has the logits of a softmax, name them with "
                f"--output_tensor.{ends.listed(graph, sums[:-4:-1])}"
            )
        if len(firsts := distinct(heads, lambda head: self.heads.weights(head.scores))) > 1:
            raise self._several(firsts)
        return heads

    def _preferred(self) -> Iterator[set[str]]:
        """The nodes that the user's input reaches, and those that the signatures serve."""
        if self._input:
            yield self.graph.downstream([self.graph[self._input]])
        default = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        for keys in (list(self._signatures), [default] if default in self._signatures else []):
            outputs = (info.name for key in keys for info in self._signatures[key].outputs.values())
            yield {node.name for node in self.graph.upstream(map(with_port, filter(None, outputs)))}

    def _ranked(self, head: Head) -> list[tuple[tuple[int, int, bool], Pass]]:
        """Of those that are as good otherwise, a pass without an input pipeline is best."""
        nodes = self.graph.upstream([head.scores], stop=_ending_at(self._input), controls=True)
        settings = flags.settings(flags.choices(self.graph, nodes, self._stored.values))
        cut = functools.partial(_cut, self.graph, head, self._input, self._fed)
        return [
            ((*rank, not self.graph[found.input].op.startswith("Placeholder")), found)
            for rank, found in cutting.ranked_cuts(settings, cut)
        ]


def pass_between(whole: Wiring, input: str, output: str) -> Pass:
    """For a graph that was built for inference: whatever it computes is what was meant."""
    graph = cutting.with_setting(whole, {}, [output], lambda _: False)
    return _finish(graph, Head(output, Kind.RANKED), input)


def _ending_at(input: str | None) -> Test:
    return lambda node: ends.is_source(node) or node.name == node_name(input or "")


def _cut(whole: Wiring, head: Head, input: str | None, fed: Given, setting: Given) -> Pass:
    output = head.scores
    mode = cutting.for_inference(whole, setting, [output], _ending_at(input))
    input = input or _only_input(mode.graph, output)
    share = _join_towers(mode.graph, output, input)
    found = _finish(mode.graph, head, input)
    cutting.refuse_training(found.graph, takes_one_example=(found.shape or [None])[0] == 1)
    uncut = None
    if all(mode.switches) and not mode.averages:
        off = {name: value for switch in mode.switches for name, value in switch.items()}
        with contextlib.suppress(GraphError):
            uncut = _finish(cutting.with_values(whole, {**setting, **off}), head, input)
    shape = [share[0], *found.shape[1:]] if share and found.shape else found.shape
    return dataclasses.replace(
        found,
        shape=shape,
        setting={**fed, **setting},
        edits=mode.edits,
        averages=mode.averages,
        uncut=uncut,
    )


def _only_input(graph: Wiring, output: str) -> str:
    found = ends.inputs(graph, output)
    if len(found) == 1:
        return found[0]
    if not found:
        refuse_side_effects(graph, graph.upstream([output], controls=True))
        raise GraphError(f"has no input that leads to {output}. Name one with --input_tensor.")
    raise GraphError(
        f"computes {output} from several inputs. Give those that are single values with --feed, or "
        "name a tensor after them that holds the images with --input_tensor. The inputs are:"
        + ends.listed(graph, found)
    )


def _join_towers(graph: Wiring, output: str, input: str) -> ends.Shape | None:
    """Gives the tower the whole batch. Returns the shape of the share that it had, if any."""
    needed = graph.upstream([output], stop=_ending_at(input))
    pixels = {node.name for node in ends.before_the_layers(graph, [graph[input]])}
    pixels.remove(node_name(input))
    shares = {t for node in needed for t in operands(node) if node_name(t) in pixels}
    shares = {tensor for tensor in shares if ends.whole_of(graph, graph[tensor])}
    if len(shares) != 1:
        return None
    [share] = shares
    node, shape = graph[share], ends.shape_of(graph, share)
    pass_on(node, ends.whole_of(graph, node) or "")
    graph.redirect({share: f"{node.name}:0"})
    return shape or [None]


def _finish(graph: Wiring, head: Head, input: str) -> Pass:
    output, shape, dtype = head.scores, ends.shape_of(graph, input), ends.type_of(graph, input)
    kind = tf.AttrValue(type=dtype.as_datatype_enum)
    images = graph.add("images", "Placeholder", [], dtype=kind)
    graph.redirect({input: images})
    needed = graph.upstream([output], stop=ends.is_source)
    sources = [f"{node.name}:0" for node in needed if ends.is_source(node)]
    if images not in sources:
        raise GraphError(f"does not compute {output} from {input}.")
    if others := [tensor for tensor in sources if tensor != images]:
        raise GraphError(f"needs more than {input} for {output}:{ends.listed(graph, others)}")
    part = cutting.isolate(graph, [output], ends.is_source)
    return Pass(part, images, head, input, shape, dtype)


def _form(found: Pass) -> object:
    return found.head.kind, cutting.form_of(found.graph, [found.output])
