"""Class probabilities for image files, by the same input path as evaluation."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.data.examples import FileExamples, PathList
from tf1train.data.pipeline import evaluation_batches
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Split
from tf1train.data.types import Array


def predict_files(
    paths: Sequence[str],
    *,
    logits: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    preprocessing: Preprocessing,
    batch_size: int,
    on_bad_example: str,
) -> Iterator[tuple[str, Array]]:
    """Each readable file's path and probabilities, in order."""
    labels = np.zeros(len(paths), np.int32)
    files = FileExamples("", PathList(paths), labels, None)
    graph = tf.Graph()
    with graph.as_default():
        batches = evaluation_batches(
            Split("files", files, labels, np.arange(len(paths))),
            preprocessing,
            batch_size=min(batch_size, len(paths)),
            on_bad_example=on_bad_example,
        )
        iterator = tf.data.make_initializable_iterator(batches)
        batch = iterator.get_next()
        probabilities = tf.nn.softmax(tf.cast(logits(batch["images"]), tf.float32))
        config = tf.ConfigProto(allow_soft_placement=True, gpu_options={"allow_growth": True})
        sess = tf.Session(config=config)
        restore(sess)
    with contextlib.closing(sess):
        sess.run(iterator.initializer)
        for _ in range(0, len(paths), batch_size):
            rows = sess.run([batch["positions"], batch["weights"], probabilities])
            yield from ((paths[at], row) for at, weight, row in zip(*rows, strict=True) if weight)
