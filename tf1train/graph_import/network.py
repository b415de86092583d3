"""A stored graph's inference pass as a function from images to logits, or to features."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.checkpoints.loading import assign
from tf1train.graph_import import features, portability
from tf1train.graph_import.extraction import Pass
from tf1train.graph_import.heads import Kind, no_class_scores
from tf1train.graph_import.importing import Importable, explaining
from tf1train.graph_import.pixels import Pixels
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import GraphError, attribute
from tf1train.models.builder import on_any_batch

_TOLERANCE = 1e-3
# Of a batch for the uncut graph, which may have been made for eight GPUs.
_MOST_PROBED_VALUES = 2**22


class Network:
    """Making one runs the graph on a few made-up pictures, to learn what it can do."""

    def __init__(self, found: Pass, pixels: Pixels, stored: Stored) -> None:
        self.pixels, self._cut = pixels, _Function(found, pixels, stored)
        self.values = self._cut.values
        portability.put_channels_last(self._cut.graph)
        self._pictures = _made_up_pictures(pixels)
        self._expected = self._uncut_scores(found.uncut, stored) if found.uncut else None
        # None if it takes any number of pictures at once.
        self.largest_batch: int | None = None
        self._fit_the_batch()

        kind, rows = found.head.kind, self._rows.astype(np.float64)
        self._width: int = rows.shape[1]
        self.num_classes = max(self._width, 2)
        # Whether each class has its own sigmoid, and not a share of one softmax.
        self.independent = kind is Kind.SIGMOID and self._width > 1
        may_be_shares = kind in (Kind.RANKED, Kind.UNKNOWN) and self._width > 1
        self._gives_shares = may_be_shares and are_probabilities(rows)
        with np.errstate(over="ignore"):
            is_shown = self._gives_shares or (may_be_shares and are_probabilities(np.exp(rows)))
        if (kind is Kind.UNKNOWN and not is_shown) or (kind is Kind.SOFTMAX and self._width == 1):
            raise no_class_scores(found.output)
        if kind is Kind.FEATURES and self._width == 1:
            raise GraphError(f"gives a single value for a picture at {found.output}.")

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        """For float32 NHWC images. The variables come from `tf.get_variable`, to take `values`."""
        if self.largest_batch is None:
            return on_any_batch(self._logits, images)
        return self._logits(self._filled(images))[: tf.shape(images)[0]]

    def features(self, images: tf.Tensor) -> tf.Tensor:
        """For any number of pictures but none. A graph with a fixed batch runs in a loop."""
        size = self.largest_batch
        if size is None:
            return self._logits(images)
        count = tf.shape(images)[0]
        filled = tf.pad(images, [[0, -count % size], [0, 0], [0, 0], [0, 0]])
        batches = tf.reshape(filled, [-1, size, *self.pixels.shape])
        # Variables cannot be made inside a loop.
        self._logits(batches[0])
        rows = tf.map_fn(self._logits, batches, parallel_iterations=1)
        return tf.reshape(rows, [-1, self._width])[:count]

    def agrees_with(self, other: "Network") -> bool:
        forms = {(n.pixels.shape, n._width, n.independent) for n in (self, other)}
        return len(forms) == 1 and _are_close(self._first_logits(), other._first_logits())

    def ignores_the_scale(self) -> bool:
        """As a graph does that standardises each picture."""
        first, second = np.random.RandomState(0).uniform(0, 255, [2, 1, *self.pixels.shape])
        raw, other, *scaled = self._run([first, second, first / 255, first / 127.5 - 1])
        return bool(np.abs(scaled - raw).max() < _TOLERANCE * np.abs(other - raw).max())

    def _logits(self, images: tf.Tensor) -> tf.Tensor:
        scores = tf.reshape(tf.cast(self._cut(images), tf.float32), [-1, self._width])
        if self._width == 1:
            # One logit of two classes: their softmax is then its sigmoid.
            return tf.pad(scores, [[0, 0], [1, 0]])
        if self._gives_shares:
            return tf.log(tf.maximum(scores, np.finfo(np.float32).tiny))
        return scores

    def _first_logits(self) -> np.ndarray:
        row = np.log(self._rows[0] + 1e-30) if self._gives_shares else self._rows[0]
        return np.asarray(row if self.independent or self._width == 1 else row - row.max())

    def _filled(self, images: tf.Tensor) -> tf.Tensor:
        # Too many pictures must fail in the reshape: ONNX takes a negative padding for a crop.
        missing = tf.maximum(self.largest_batch - tf.shape(images)[0], 0)
        filled = tf.pad(images, [[0, missing], [0, 0], [0, 0], [0, 0]])
        return tf.reshape(filled, [self.largest_batch, *self.pixels.shape])

    def _fit_the_batch(self) -> None:
        """Frees a fixed batch size if that changes no score, and else fills batches up to it."""
        if own := self._cut.batch:
            with contextlib.suppress(GraphError):
                self._cut.free_the_batch()
                self._try()
                if not self.mixes_examples and self.matches_the_uncut:
                    return
            self.largest_batch = own
        self._try()

    def _try(self) -> None:
        """Runs two batches that have only their first picture in common."""
        batches = [self._pictures[rows[: self.largest_batch]] for rows in ([0, 1, 2], [0, 3])]
        self._rows, others = self._run(batches)
        self.mixes_examples = not _are_close(self._rows[0], others[0])
        self.matches_the_uncut = self._expected is None or _are_close(self._rows[0], self._expected)

    def _run(self, batches: Sequence[np.ndarray]) -> list[np.ndarray]:
        size = self.largest_batch
        filled = [np.pad(b, [(0, (size or len(b)) - len(b)), *[(0, 0)] * 3]) for b in batches]
        results = zip(self._cut.run(filled, size), filled, batches, strict=True)
        return [self._as_rows(scores, len(fed))[: len(batch)] for scores, fed, batch in results]

    def _as_rows(self, scores: np.ndarray, count: int) -> np.ndarray:
        output, sizes = self._cut.output, [size for size in scores.shape if size != 1]
        if count > 1 and scores.shape[:1] != (count,):
            raise GraphError(
                f"does not give a row for each picture at {output}. "
                "Name other ends with --input_tensor and --output_tensor."
            )
        if scores.dtype.kind in "biuO" or len(sizes) > 1 + (count > 1):
            raise GraphError(
                f"gives {scores.dtype.name} {list(scores.shape)} at {output}, which is not a score "
                "for each class. Name another --output_tensor."
            )
        return scores.reshape(count, -1).astype(np.float32)

    def _uncut_scores(self, uncut: Pass, stored: Stored) -> np.ndarray | None:
        """What the graph as it was saved gives for the first picture, if it can run here."""
        with contextlib.suppress(GraphError):
            function = _Function(uncut, self.pixels, stored)
            splits = (attribute(node, "num_split").i for node in uncut.graph.nodes.values())
            count = function.batch or max(*splits, 1)
            if count * math.prod(self.pixels.shape) <= _MOST_PROBED_VALUES:
                [scores] = function.run([self._pictures[[0] * count]], count)
                return scores.ravel() if scores.size else None
        return None


class _Function:
    """A pass with its weights taken out, to be imported any number of times."""

    def __init__(self, found: Pass, pixels: Pixels, stored: Stored) -> None:
        self._part = Importable(found.graph, stored)
        self.graph, self.values, self.output = self._part.graph, self._part.values, found.output
        self._images, self._pixels = found.images, pixels
        self._gives_features = found.head.kind is Kind.FEATURES
        if self._gives_features:
            self._channel_axis = features.channel_axis(found.graph, found.images, found.output)
        declared = 1 if pixels.layout == "HWC" else (found.shape or [None])[0]
        self.batch = declared or portability.hard_coded_batch(self.graph, found.images)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        [values] = self._import(images, [self.output])
        if self._gives_features:
            return features.pooled(values, tf.shape(images)[0], self._channel_axis)
        return values

    def run(self, batches: Sequence[np.ndarray], size: int | None) -> list[np.ndarray]:
        with explaining(), tf.Graph().as_default():
            images = tf.placeholder(tf.float32, [size, *self._pixels.shape])
            scores = self(images)
            with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess:
                assign(sess, tf.global_variables(), self.values)
                return [np.asarray(sess.run(scores, {images: batch})) for batch in batches]

    def free_the_batch(self) -> None:
        reshapes = [node for node in self.graph.nodes.values() if node.op == "Reshape"]
        names = [name for node in reshapes for name in (node.input[0], f"{node.name}:0")]
        with explaining(), tf.Graph().as_default():
            images = tf.placeholder(tf.float32, [self.batch, *self._pixels.shape])
            tensors = self._import(images, [*names, self.output])
        shapes = {name: tensor.shape for name, tensor in zip(names, tensors, strict=False)}
        portability.free_the_batch(self.graph, shapes)

    def _import(self, images: tf.Tensor, wanted: list[str]) -> list[tf.Tensor]:
        return self._part.build({self._images: self._pixels.arrange(images)}, wanted)


def _made_up_pictures(pixels: Pixels) -> np.ndarray:
    """The last is so extreme that the others feel it through any scaling, if they are mixed."""
    noise = np.random.RandomState(0).normal(size=[4, *pixels.shape])
    usual = 100 + 30 * noise[:3] if pixels.dtype.is_integer else noise[:3]
    return np.concatenate([usual, 150 + 150 * noise[3:]])


def _are_close(row: np.ndarray, other: np.ndarray) -> bool:
    """`other` may go on with further rows."""
    margin = _TOLERANCE * np.abs(row[np.isfinite(row)]).max(initial=0)
    start = other[: len(row)].astype(row.dtype)
    return len(start) == len(row) and np.allclose(row, start, 0, margin, equal_nan=True)


def are_probabilities(rows: np.ndarray) -> bool:
    return bool(np.allclose([rows.sum(1), abs(rows).sum(1)], 1, 0, _TOLERANCE))
