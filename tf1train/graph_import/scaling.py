"""How a graph's pictures are scaled, where it shows that: from their bytes up to a tensor."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.graph_import import ends
from tf1train.graph_import.extraction import Pass
from tf1train.graph_import.values import ADDS, DIVIDES, evaluate
from tf1train.graph_import.wiring import (
    MERGES,
    READS,
    GraphError,
    Wiring,
    add_body,
    attribute,
    operands,
    port,
)

# These move pixels about, or hand them on.
_KEEP_SCALE = re.compile(
    r"Identity|Cast|Reshape|Squeeze|ExpandDims|(Strided)?Slice|(Mirror)?Pad(V2)?|Resize\w+|Pack"
    r"|CropAndResize|Transpose|ReverseV2|Switch|Enter|Gather(V2)?|EnsureShape|StopGradient"
    r"|PlaceholderWithDefault|ImageProjectiveTransform\w*"
)
_CLIPS = {"Minimum": np.minimum, "Maximum": np.maximum}
_MAPS = re.compile(r"(Experimental)?(Parallel)?Map(AndBatch)?Dataset(V\d)?")
_KEEP_ELEMENTS = re.compile(
    r"(Experimental)?(Batch|PaddedBatch|Shuffle|ShuffleAndRepeat|Repeat|Prefetch|Cache|Take|Skip"
    r"|Shard|Filter|Options|Optimize|Model|Finalize|IgnoreErrors)Dataset(V\d)?|Identity"
)
_ENDS = np.array([[0.0], [255.0]])


@dataclasses.dataclass(frozen=True, eq=False)
class Scaling:
    """What the values 0 and 255 have become: a row for each, with one column or one a channel."""

    ends: np.ndarray = dataclasses.field(default_factory=lambda: _ENDS)
    # Whether blue comes first, and whether each picture has a mean of 0 and a deviation of 1.
    reverses_channels: bool = False
    standardises: bool = False
    # Whether it started from floats, whose range of 0 to 255 is only supposed.
    is_supposed: bool = False

    def with_ends(self, ends: np.ndarray) -> "Scaling | None":
        """None if no mean and deviation give them."""
        is_rising = np.isfinite(ends).all() and (ends[1] > ends[0]).all()
        return dataclasses.replace(self, ends=ends) if is_rising else None

    def statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and the deviation, in the order red, green, blue."""
        low, high = self.ends[:, ::-1] if self.reverses_channels else self.ends
        std = 255 / (high - low)
        return _rounded(np.round(-low * std, 4)), _rounded(std)

    def suits_bytes(self) -> bool:
        """Dividing by 255, or taking off a photo's mean, makes sense for no other range."""
        mean, std = map(np.array, self.statistics())
        # With more blue than red, it is the mean of pictures that come blue first.
        is_centred = ((mean > 64) & (mean < 192) & (std < 257)).all() and mean[0] >= mean[-1]
        return bool(is_centred or ((abs(mean) < 0.01) & (abs(std - 255) < 1.01)).all())


def shown_scaling(whole: Wiring, found: Pass) -> Scaling | None:
    """At the pass's input. `whole` has the queues and data sets that lead there."""
    before = _Trace(whole.copy()).of(found.input)
    if before and not before.is_supposed:
        return before
    if found.dtype.is_integer:
        return Scaling()
    start = before or Scaling(is_supposed=True)
    after = _Trace(found.graph.copy(), {found.images: start})
    nodes = ends.before_the_layers(found.graph, [found.graph[found.images]])
    steps = (after.of(f"{node.name}:0") for node in nodes)
    if any(step and step.suits_bytes() for step in steps):
        return start
    if _common([start, Scaling()]) is None:
        raise GraphError(
            f"scales its pictures before they reach {found.input}, from a range that it does not "
            f"show. Give --input_tensor={found.input}, and --normalization as they are there."
        )
    return None


class _Trace:
    """Follows a tensor back. It adds the bodies of the functions on its way to the graph."""

    def __init__(self, graph: Wiring, known: dict[str, Scaling | None] | None = None) -> None:
        self._graph, self._known = graph, known or {}

    def of(self, tensor: str) -> Scaling | None:
        if tensor not in self._known:
            self._known[tensor] = None  # In case a loop leads back here.
            found = self._from_its_node(tensor)
            if ends.type_of(self._graph, tensor) == tf.uint8:
                found = Scaling(reverses_channels=bool(found and found.reverses_channels))
            self._known[tensor] = found
        return self._known[tensor]

    def _from_its_node(self, tensor: str) -> Scaling | None:
        graph = self._graph
        node, inputs = graph[tensor], operands(graph[tensor])
        if node.op in ("Placeholder", "PlaceholderV2"):
            return Scaling(is_supposed=True)
        if _is_standardisation(graph, node):
            found = self.of(graph[inputs[0]].input[0])
            return Scaling(
                reverses_channels=bool(found and found.reverses_channels), standardises=True
            )
        if pixels := _with_reversed_channels(graph, node):
            found = self.of(pixels)
            return found and dataclasses.replace(
                found, ends=found.ends[:, ::-1], reverses_channels=not found.reverses_channels
            )
        if _KEEP_SCALE.fullmatch(node.op) or node.op.startswith("Adjust"):
            return self.of(inputs[0])
        if whole := ends.whole_of(graph, node):
            return self.of(whole)
        if node.op == "ConcatV2" and len(inputs) == 4:
            return self._joined(inputs[:3])
        if node.op in MERGES:
            return _common(map(self.of, inputs))
        if node.op in (*ADDS, *DIVIDES, "Sub", "Mul", *_CLIPS):
            return self._computed(node)
        return _common(self._handed_over(node, port(tensor)))

    def _computed(self, node: tf.NodeDef) -> Scaling | None:
        pixels, number = node.input[:2]
        if node.op in (*ADDS, "Mul") and evaluate(self._graph, pixels, {}) is not None:
            pixels, number = number, pixels
        value, found = evaluate(self._graph, number, {}), self.of(pixels)
        if value is None or found is None or found.standardises:
            return None
        # An augmentation's draws count with their mean.
        value = value.mean(0) if value.ndim == 2 else value
        if node.op in _CLIPS:
            is_idle = np.allclose(_CLIPS[node.op](found.ends, value), found.ends, atol=1e-4)
            return found if is_idle else None
        moved = evaluate(
            self._graph,
            node.name,
            {self._graph[pixels].name: found.ends, self._graph[number].name: value},
        )
        return None if moved is None else found.with_ends(moved)

    def _joined(self, channels: Sequence[str]) -> Scaling | None:
        """VGG's way: the channels are split, each is scaled, and they are joined again."""
        graph = self._graph
        parts = [graph.source(channel, (*ADDS, *DIVIDES, "Sub", "Mul")) for channel in channels]
        split = graph[parts[0]]
        in_order = [f"{split.name}:{index}" for index in range(3)]
        is_split = split.op == "Split" and parts in (in_order, in_order[::-1])
        found = self.of(split.input[1]) if is_split else None
        if found is None or found.standardises:
            return None
        before = np.broadcast_to(found.ends, (2, 3))
        columns = [
            evaluate(graph, channel, {split.name: before[:, [port(part)]]})
            for channel, part in zip(channels, parts, strict=True)
        ]
        after = [column for column in columns if column is not None and column.shape == (2, 1)]
        is_reversed = found.reverses_channels == (parts == in_order)
        moved = dataclasses.replace(found, reverses_channels=is_reversed)
        return moved.with_ends(np.hstack(after)) if len(after) == 3 else None

    def _handed_over(self, node: tf.NodeDef, index: int) -> Iterator[Scaling | None]:
        """What is put into the queue, the list, the branch or the data set that `node` reads."""
        graph = self._graph
        if node.op.startswith("QueueDequeue"):
            yield from (self.of(put.input[1 + index]) for put in self._users(node, "QueueEnqueue"))
        elif node.op == "TensorArrayGatherV3":
            yield from (self.of(put.input[2]) for put in self._users(node, "TensorArrayWrite"))
        elif node.op == "TensorListStack":
            filled = graph.source(node.input[0])
            loop = graph[filled]
            results = self._results(loop, "body", [None] * len(operands(loop)))
            for put in (graph[graph.source(result)] for result in results[port(filled) :][:1]):
                yield self.of(put.input[2]) if put.op == "TensorListSetItem" else None
        elif node.op in ("If", "StatelessIf"):
            for branch in ("then_branch", "else_branch"):
                yield self.of(
                    self._results(node, branch, list(map(self.of, operands(node)[1:])))[index]
                )
        elif node.op.startswith("IteratorGetNext"):
            datasets = [maker.input[0] for maker in self._users(node, "MakeIterator")]
            datasets += self._results(graph[node.input[0]], "dataset_factory", [])
            yield from (self._element(dataset, index) for dataset in datasets)

    def _element(self, dataset: str, index: int) -> Scaling | None:
        node = self._graph[self._graph.source(dataset)]
        if _KEEP_ELEMENTS.fullmatch(node.op):
            return self._element(node.input[0], index)
        if _MAPS.fullmatch(node.op):
            parts = attribute(
                self._graph[self._graph.source(node.input[0])], "output_types"
            ).list.type
            given = [self._element(node.input[0], place) for place in range(len(parts))]
            return self.of(self._results(node, "f", given)[index])
        return None

    def _users(self, reader: tf.NodeDef, op: str) -> list[tf.NodeDef]:
        """The nodes of this kind that have the reader's handle."""
        graph, through = self._graph, [*READS, "Enter", "RefEnter", "RefSwitch", "Switch"]
        handle = graph.source(reader.input[0], through)
        users = (node for node in graph.nodes.values() if node.op.startswith(op))
        place = 1 if op == "MakeIterator" else 0
        return [node for node in users if graph.source(node.input[place], through) == handle]

    def _results(self, caller: tf.NodeDef, key: str, given: Sequence[Scaling | None]) -> list[str]:
        """Those of the function in this attribute, whose first arguments are scaled as `given`."""
        graph, name = self._graph, attribute(caller, key).func.name
        if name not in graph.functions:
            return []
        arguments = [
            graph.add(f"{caller.name}/argument", "_Arg", [], T=tf.AttrValue(type=declared.type))
            for declared in graph.functions[name].signature.input_arg
        ]
        for argument, scaling in zip(arguments, given, strict=False):
            if ends.type_of(graph, argument).is_floating:
                self._known[argument] = scaling
        return add_body(graph, name, f"{caller.name}/{key}", arguments)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """Without the last digits of the graph's float32 constants."""
    return tuple(float(f"{value:.6g}") + 0.0 for value in values)


def _common(found: Iterable[Scaling | None]) -> Scaling | None:
    first, *others = list(found) or [None]

    def form(scaling: Scaling | None) -> object:
        return scaling and (scaling.statistics(), scaling.reverses_channels, scaling.standardises)

    return first if all(form(other) == form(first) for other in others) else None


def _is_standardisation(graph: Wiring, node: tf.NodeDef) -> bool:
    """`per_image_standardization`: (x - mean) / max(deviation, rsqrt(size))."""
    if node.op not in DIVIDES:
        return False
    centred, spread = graph[node.input[0]], graph[node.input[1]]
    if (centred.op, spread.op) != ("Sub", "Maximum"):
        return False
    return (graph[centred.input[1]].op, graph[spread.input[1]].op) == ("Mean", "Rsqrt")


def _with_reversed_channels(graph: Wiring, node: tf.NodeDef) -> str | None:
    """The operand of `tf.reverse(x, [-1])` or of `x[..., ::-1]`."""
    if node.op not in ("ReverseV2", "StridedSlice"):
        return None
    last = graph.constant(operands(node)[-1])
    rank = len(ends.shape_of(graph, f"{node.name}:0") or ())
    if last is None or not last.size:
        return None
    if node.op == "ReverseV2":
        return node.input[0] if last.ravel()[-1] in (-1, 3, rank - 1) else None
    is_last_axis = attribute(node, "ellipsis_mask").i or last.size >= max(rank, 3)
    return node.input[0] if is_last_axis and last[-1] == -1 else None
