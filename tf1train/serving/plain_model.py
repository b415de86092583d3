"""A classifier for other runtimes: the model's file, beside its class names and preprocessing."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.data.preprocessing import Preprocessing
from tf1train.io.outputs import Replacement
from tf1train.io.text import printable
from tf1train.serving.comparison import Probe, refuse_divergence
from tf1train.serving.converters import MODEL_FILES
from tf1train.serving.converting import converted
from tf1train.serving.export_files import LABELS_FILE, PREPROCESSING_FILE, write_described
from tf1train.serving.function import CPU_ONLY, Function
from tf1train.serving.probes import pattern

_INPUT, _OUTPUT = "images", "probabilities"


def write_converted(
    output: Replacement,
    *,
    format: str,
    probabilities: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
    largest_batch: int | None,
) -> None:
    """`probabilities` must use stock ops only."""
    batch = 1 if format == "tflite" else None
    spec = tf.TensorSpec([batch, *preprocessing.shape])
    random, mean, std = np.random.RandomState(0), preprocessing.mean, preprocessing.std
    counts = (1, 1, batch or min(largest_batch or 2, 2))
    pictures = [255 * pattern((count, *preprocessing.shape), random) for count in counts]
    samples = [((pixels - mean) / std).astype(np.float32) for pixels in pictures]
    with tf.Graph().as_default() as graph:
        images = tf.placeholder(spec.dtype, spec.shape, _INPUT)
        with tf.name_scope("model"):
            scores = probabilities(images)
        scores = tf.identity(scores, name=_OUTPUT)
        with tf.Session(config=CPU_ONLY) as sess:
            restore(sess)
            probes = [Probe({_INPUT: x}, sess.run({_OUTPUT: scores}, {images: x})) for x in samples]
            frozen = tf.graph_util.convert_variables_to_constants(
                sess, graph.as_graph_def(), [_OUTPUT]
            )
    refuse_divergence(probes)
    function = Function(frozen, {_INPUT: images.name}, {_OUTPUT: scores.name}, {_INPUT: spec})
    labels = "".join(f"{printable(name)}\n" for name in class_names)
    files = {MODEL_FILES[format]: converted(function, format, probes), LABELS_FILE: labels.encode()}
    description = {
        **preprocessing.to_json(),
        "channel_order": preprocessing.channel_order,
        "class_names": list(class_names),
    }
    write_described(output, files, PREPROCESSING_FILE, description)
