"""A SavedModel that stock TensorFlow serves, with the preprocessing and class names inside."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.data import transforms
from tf1train.data.preprocessing import Preprocessing
from tf1train.io.outputs import Replacement
from tf1train.serving.comparison import Probe, refuse_divergence
from tf1train.serving.converting import check_saved_model
from tf1train.serving.decoder import decode_image
from tf1train.serving.function import CPU_ONLY, DEFAULT_SIGNATURE
from tf1train.serving.probes import encoded_picture, pattern

# The collection in which the commands find the class names and the preprocessing again.
DESCRIPTION = "tf1train_description"
# The signature by which they open it.
PREPROCESSED = "preprocessed"


def write_saved_model(
    output: Replacement,
    *,
    probabilities: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
    largest_batch: int | None,
) -> None:
    """`probabilities` must use stock ops only."""
    # TensorFlow takes paths for glob patterns, so it writes where the path is ours to choose.
    with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default():
        with tf.device("/cpu:0"):
            signatures = _signatures(probabilities, preprocessing, class_names)
        description = {"class_names": list(class_names), "preprocessing": preprocessing.to_json()}
        tf.add_to_collection(DESCRIPTION, json.dumps(description))
        with tf.Session(config=CPU_ONLY) as sess:
            restore(sess)
            probes = _probes(sess, signatures, preprocessing, min(largest_batch or 2, 2))
            refuse_divergence(probes)
            builder = tf.saved_model.Builder(os.path.join(scratch, "model"))
            builder.add_meta_graph_and_variables(
                sess,
                [tf.saved_model.SERVING],
                signatures,
                clear_devices=True,
                strip_default_attrs=True,
            )
            builder.save()
        check_saved_model(Path(scratch, "model"), probes)
        # The graph comes last: a server takes its presence for a complete model.
        shutil.copytree(Path(scratch, "model", "variables"), output.stage("variables"))
        for path in sorted(Path(scratch, "model").glob("*.pb")):
            shutil.copyfile(path, output.stage(path.name))


def _probes(
    sess: tf.Session, signatures: Mapping[str, Any], preprocessing: Preprocessing, count: int
) -> list[Probe]:
    height, width, channels = preprocessing.shape
    random = np.random.RandomState(0)
    pixels = (255 * pattern((count, height + 3, width + 5, 3), random)).astype(np.uint8)
    plain = pixels[:, :height, :width, :channels] - np.array(preprocessing.mean)
    given = {
        DEFAULT_SIGNATURE: np.array([encoded_picture(one, "PNG") for one in pixels], object),
        "pixels": pixels,
        PREPROCESSED: (plain / preprocessing.std).astype(np.float32),
    }
    probes = []
    for key, values in given.items():
        [(name, input)] = signatures[key].inputs.items()
        scores = signatures[key].outputs["probabilities"].name
        expected = sess.run({"probabilities": scores}, {input.name: values})
        probes.append(Probe({name: values}, expected, key))
    return probes


def _signatures(
    probabilities: Callable[[tf.Tensor], tf.Tensor],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
) -> dict[str, object]:
    def view(pixels: tf.Tensor) -> tf.Tensor:
        pixels = transforms.with_channels(pixels, preprocessing.shape[2])
        return transforms.centre_view(pixels, preprocessing)

    def scores_of(images: tf.Tensor) -> tf.Tensor:
        with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
            return probabilities(images)

    def outputs(views: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = scores_of(transforms.normalize(views, preprocessing))
        best = tf.argmax(scores, axis=1)
        return {
            "probabilities": scores,
            "class_index": best,
            "class_name": tf.gather(names, best),
            # A row for each image, since TensorFlow Serving wants a batch axis on every output.
            "class_names": tf.tile(names[None], [tf.size(best), 1]),
        }

    names = tf.constant([name.encode(errors="backslashreplace") for name in class_names])
    encoded = tf.placeholder(tf.string, [None], name="images")
    pixels = tf.placeholder(tf.uint8, [None, None, None, None], name="pixels")
    decoded = tf.map_fn(
        lambda data: view(decode_image(data)[None])[0],
        encoded,
        fn_output_signature=tf.TensorSpec(preprocessing.shape, tf.float32),
    )
    plain = tf.placeholder(tf.float32, [None, *preprocessing.shape], name="preprocessed")
    define = tf.saved_model.predict_signature_def
    return {
        DEFAULT_SIGNATURE: define({"images": encoded}, outputs(decoded)),
        "pixels": define({"pixels": pixels}, outputs(view(pixels[..., :3]))),
        PREPROCESSED: define({"images": plain}, {"probabilities": scores_of(plain)}),
    }
