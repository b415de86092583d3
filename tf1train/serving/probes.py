"""Made-up inputs on which a model runs, and on which its outputs show that it computes.

A graph does not say which sizes, ids or words it takes, so they are found by trying.
"""

import dataclasses
import io
import itertools
import math
import re
import time
import wave
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from tf1train.errors import UserError
from tf1train.graph_import.wiring import Wiring, operands
from tf1train.io.text import printable
from tf1train.runtime import cause_of
from tf1train.serving.comparison import Probe, differs
from tf1train.serving.function import Arrays, Function

Shape = tuple[int, ...]
# For the open axes: the first, the second, and the others. Many networks want multiples of 32.
_SIZES = (
    *((2, 64, 96), (1, 96, 64), (24, 24, 24), (8, 8, 8), (2, 224, 224), (1, 224, 224)),
    *((1, 256, 256), (1, 299, 299), (1, 512, 512), (3, 3, 3), (2, 2, 2), (1, 1, 1)),
    *((2, 28, 28), (2, 32, 32), (2, 64, 64), (1, 128, 128), (1, 160, 160)),
)
_RANKS = (2, 4, 3, 1, 0)
_SIZES_TO_CHECK = 3
_MOST_VALUES_OF_A_LARGE_BATCH = 2**18
_WORDS, _SAMPLE_RATE = 50, 16_000
# For one run, since a made-up number may keep a loop from ending, and for trying further ones.
_MOST_SECONDS = 60
# For a few floats that are settings: a threshold or a factor, or else a size in pixels.
_SHARES, _LENGTHS = (0.5, 0.8), (24.0, 32.0)
_IS_A_LENGTH = re.compile("size|height|width|shape", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class _Style:
    floats: tuple[float, float]
    # Small ones serve as ids and as lengths alike.
    integers: tuple[int, int]


_STYLES = (
    _Style((-2, 2), (1, 7)),
    _Style((0, 1), (1, 3)),
    _Style((0, 255), (0, 255)),
    # Keras takes ids as floats.
    _Style((1, 5), (0, 1)),
    _Style((0, 2), (1, 1)),
    _Style((-0.1, 0.1), (0, 0)),
)


def made_up_inputs(function: Function) -> list[Arrays]:
    """Two for each of a few sizes."""
    with function.session(_MOST_SECONDS) as sess:
        search = _Search(function, sess)
        try:
            found = search.inputs()
        except tf.errors.DeadlineExceededError:
            found, search.problem = [], f"the model runs for over {_MOST_SECONDS} seconds"
    if not found:
        raise UserError(
            "The model is not exported, because no made-up input could check the export: "
            f"{printable(search.problem.rstrip('.'))}. Give real inputs with --probe=INPUTS.npz."
        )
    return found


class _Search:
    def __init__(self, function: Function, sess: tf.Session) -> None:
        self._function, self._sess = function, sess
        graph = Wiring(function.graph_def)
        self._texts, self._styles = _Texts(graph), list(_STYLES)
        has_only_floats = all(spec.dtype.is_floating for spec in function.specs.values())
        looks_up = any("Gather" in node.op for node in graph.with_called(graph.nodes.values()))
        self._minds_only_sizes = has_only_floats and not looks_up
        # Those with which the model has run. With others, a setting might ask for any memory.
        self._ranks: dict[str, int] = {}
        self.problem = ""

    def inputs(self) -> list[Arrays]:
        found: list[Arrays] = []
        end = time.monotonic() + _MOST_SECONDS
        for shapes in _shapes(self._function):
            if any(len(shapes[name]) != rank for name, rank in self._ranks.items()):
                break
            found += self._best_pair(shapes, is_first=not found)
            if len(found) == 2 * _SIZES_TO_CHECK or time.monotonic() > end:
                break
        return found

    def _best_pair(self, shapes: Mapping[str, Shape], *, is_first: bool) -> list[Arrays]:
        """In the style that moves the most outputs. Later sizes begin with that style."""
        function, best, most = self._function, [], 0
        for style in list(self._styles):
            pair = [_made_up(function.specs, shapes, style, self._texts, seed) for seed in (0, 1)]
            try:
                probes = [Probe(given, function.run(self._sess, given)) for given in pair]
            except tf.errors.DeadlineExceededError:
                raise
            except tf.errors.OpError as error:
                self.problem = self.problem or f"the model fails on them ({cause_of(error)})"
                if self._minds_only_sizes:
                    break
                continue
            self._ranks = {name: len(shapes[name]) for name in function.specs}
            self.problem = "its outputs for them are empty, not finite or always the same"
            if (count := len(telling_outputs(probes))) > most:
                best, most = pair, count
                self._styles.insert(0, self._styles.pop(self._styles.index(style)))
            if most == len(function.outputs) or (most and not is_first):
                break
        return best


def telling_outputs(probes: Sequence[Probe]) -> set[str]:
    """Those that have values, which differ between probes that differ."""
    names = set()
    for name in probes[0].expected:
        results = [probe.expected[name] for probe in probes]
        is_finite = all(r.dtype.kind != "f" or np.isfinite(r).any() for r in results if r.size)
        if len(probes) > 1 and probes[0].given:
            tells = any(differs(one, other) for one, other in itertools.pairwise(results))
        else:
            tells = results[0].size > 0
        if is_finite and tells:
            names.add(name)
    return names


def pattern(shape: Shape, random: np.random.RandomState) -> np.ndarray:
    """From 0 to 1. Pictures get patches, since plain noise averages out in a deep network."""
    noise = np.asarray(random.uniform(size=shape))
    if len(shape) < 3 or min(shape[-3:-1]) < 16:
        return noise
    places = (np.arange(size) // (size // 3 if size >= 16 else 1) for size in shape)
    return 0.2 * noise + 0.8 * random.uniform(size=shape)[np.ix_(*places)]


def _shapes(function: Function) -> Iterator[dict[str, Shape]]:
    specs, seen = function.specs, []
    kernels = (node.attr["value"].tensor for node in function.graph_def.node if node.op == "Const")
    widths = [k.tensor_shape.dim[0].size for k in kernels if len(k.tensor_shape.dim) == 2]
    ways = itertools.product((_scalars(function), {}), _RANKS, (None, 1, *widths[:2]), _SIZES)
    for scalars, rank, depth, sizes in ways:
        shapes = {name: _filled(spec.shape, rank, sizes, depth) for name, spec in specs.items()}
        shapes |= scalars
        for name in _sparse(specs):
            shapes |= _sparse_shapes(name, specs, sizes[0], depth or 8)
        is_large = sum(map(math.prod, shapes.values())) > _MOST_VALUES_OF_A_LARGE_BATCH
        if shapes not in seen and not (is_large and sizes[0] > 2):
            seen.append(shapes)
            yield shapes


def _scalars(function: Function) -> dict[str, Shape]:
    """Freezing drops a graph's version, and TensorFlow then takes a scalar for any shape."""
    graph = Wiring(function.graph_def)
    attributes = {name: graph[tensor].attr for name, tensor in function.inputs.items()}
    return {
        name: ()
        for name, known in attributes.items()
        if "shape" in known and tf.TensorShape(known["shape"].shape).rank == 0
    }


def _filled(declared: tf.TensorShape, rank: int, sizes: Shape, depth: int | None) -> Shape:
    """`depth` is for an open last axis, which in a batch of pictures is otherwise 3."""
    known = [None] * rank if declared.rank is None else declared.as_list()
    chosen = [sizes[min(axis, 2)] for axis in range(len(known))]
    if len(known) == 3 and known[2] in (1, 3):
        chosen[:2] = sizes[1:]
    if len(known) > 1 and (depth or len(known) > 3):
        chosen[-1] = depth or 3
    return tuple(own if own is not None else size for own, size in zip(known, chosen, strict=True))


def _sparse(specs: Mapping[str, tf.TensorSpec]) -> list[str]:
    """The inputs that come in three parts."""
    names = [name.rpartition("/")[0] for name in specs if name.endswith("/indices")]
    return [name for name in names if f"{name}/values" in specs]


def _sparse_shapes(
    name: str, specs: Mapping[str, tf.TensorSpec], count: int, depth: int
) -> dict[str, Shape]:
    """Those of its parts, and of the whole, which has one entry in each row."""
    rank = specs[f"{name}/indices"].shape.with_rank(2)[1] or 2
    parts = {"indices": (count, rank), "values": (count,), "dense_shape": (rank,), "shape": (rank,)}
    shapes: dict[str, Shape] = {f"{name}/{part}": shape for part, shape in parts.items()}
    return shapes | {name: (count, *[depth] * (rank - 1))}


def _made_up(
    specs: Mapping[str, tf.TensorSpec],
    shapes: Mapping[str, Shape],
    style: _Style,
    texts: "_Texts",
    seed: int,
) -> Arrays:
    random, arrays = np.random.RandomState(seed), {}
    for name, spec in specs.items():
        shape, kind = shapes[name], spec.dtype
        if kind == tf.string:
            values = np.array([texts.draw(random) for _ in range(math.prod(shape))], object)
        elif kind.is_bool:
            values = np.arange(seed, seed + math.prod(shape)) % 3 > 0
        elif kind == tf.uint8 and len(shape) > 2:
            values = 255 * pattern(shape, random)
        elif kind.is_integer:
            values = random.randint(style.integers[0], style.integers[1] + 1, shape)
        else:
            low, high = style.floats
            count = (spec.shape.num_elements() or math.inf) if shape else 1
            if len(specs) > 1 and len(shape) < 2 and count <= 4:
                low, high = _LENGTHS if _IS_A_LENGTH.search(name) else _SHARES
            values = low + (high - low) * pattern(shape, random)
        arrays[name] = np.asarray(values).astype(kind.as_numpy_dtype).reshape(shape)
    for name in _sparse(specs):
        count, *sizes = whole = shapes[name]
        columns = [np.arange(count), *(random.randint(size, size=count) for size in sizes)]
        arrays[f"{name}/indices"] = np.stack(columns, 1)
        for key in {f"{name}/dense_shape", f"{name}/shape"} & specs.keys():
            arrays[key] = np.array(whole, np.int64)
    return arrays


class _Texts:
    """Of the kind that the graph reads: records, pictures, sounds, numbers or words."""

    def __init__(self, graph: Wiring) -> None:
        self._graph, self._ops = graph, {n.op: n for n in graph.with_called(graph.nodes.values())}
        constants = (n for n in graph.nodes.values() if n.op == "Const")
        lists = (
            np.asarray(graph.constant(n.name))
            for n in constants
            if n.attr["dtype"].type == tf.string
        )
        known = [word for words in lists if np.ndim(words) for word in np.ravel(words)[:_WORDS]]
        self._words = [*filter(bytes.isascii, known), b"unheard", b"of"]

    def draw(self, random: np.random.RandomState) -> bytes:
        if parser := self._ops.get("ParseExample") or self._ops.get("ParseExampleV2"):
            return self._record(parser, random)
        return self._plain(random)

    def _plain(self, random: np.random.RandomState) -> bytes:
        if self._ops.keys() & {"DecodeJpeg", "DecodePng", "DecodeImage"}:
            return encoded_picture(255 * pattern((96, 128, 3), random), "JPEG")
        if "DecodeWav" in self._ops:
            return _tone(random.uniform(0.05, 1))
        if "StringToNumber" in self._ops:
            return b"%d" % random.randint(8)
        count = random.randint(1, 6) if any("Split" in op for op in self._ops if "Str" in op) else 1
        return b" ".join(self._words[at] for at in random.randint(len(self._words), size=count))

    def _record(self, parser: tf.NodeDef, random: np.random.RandomState) -> bytes:
        attributes = parser.attr
        types = [*attributes["sparse_types"].list.type, *attributes["Tdense"].list.type]
        dense = [
            math.prod(abs(a.size) for a in s.dim) for s in attributes["dense_shapes"].list.shape
        ]
        counts = [1] * (len(types) - len(dense)) + dense
        given = operands(parser)[2:] if parser.name in self._graph.nodes else []
        keys = (key for tensor in given for key in np.asarray(self._graph.constant(tensor)).flat)
        record = tf.train.Example()
        for key, kind, count in zip(keys, types, counts, strict=False):
            feature = record.features.feature[key]
            if kind == tf.string:
                feature.bytes_list.value.extend(self._plain(random) for _ in range(count))
            elif kind == tf.int64:
                feature.int64_list.value.extend(random.randint(2, size=count))
            else:
                feature.float_list.value.extend(random.uniform(size=count))
        return bytes(record.SerializeToString())


def _tone(pitch: float) -> bytes:
    """A rising one of a second, as a WAV file."""
    file, times = io.BytesIO(), np.arange(_SAMPLE_RATE)
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        samples = 10_000 * np.sin(pitch * times * (1 + times / _SAMPLE_RATE))
        sound.writeframes(samples.astype("<i2").tobytes())
    return file.getvalue()


def encoded_picture(pixels: np.ndarray, format: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, format)
    return file.getvalue()
