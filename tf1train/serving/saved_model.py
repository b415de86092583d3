"""A SavedModel that stock TensorFlow serves, with the preprocessing and class names inside."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.data import transforms
from tf1train.data.preprocessing import Preprocessing
from tf1train.durable import sync
from tf1train.serving.decoder import decode_image


def write_saved_model(
    folder: Path,
    *,
    logits: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
) -> None:
    """`logits` must use stock ops only. `folder` appears, or is replaced, only when all is done."""
    # TensorFlow takes paths for glob patterns, so it writes where the path is ours to choose.
    with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default():
        with tf.device("/cpu:0"):
            signatures = _signatures(logits, preprocessing, class_names)
        with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess:
            restore(sess)
            builder = tf.saved_model.Builder(os.path.join(scratch, "model"))
            builder.add_meta_graph_and_variables(
                sess,
                [tf.saved_model.SERVING],
                signatures,
                clear_devices=True,
                strip_default_attrs=True,
            )
            builder.save()
        _install(Path(scratch, "model"), folder)


def _signatures(
    logits: Callable[[tf.Tensor], tf.Tensor],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
) -> dict[str, object]:
    def view(pixels: tf.Tensor) -> tf.Tensor:
        pixels = transforms.with_channels(pixels, preprocessing.shape[2])
        return transforms.centre_view(pixels, preprocessing)

    def outputs(views: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
            scores = tf.cast(logits(transforms.normalize(views, preprocessing)), tf.float32)
        best = tf.argmax(scores, axis=1)
        return {
            "probabilities": tf.nn.softmax(scores),
            "class_index": best,
            "class_name": tf.gather(names, best),
            # A row for each image, since TensorFlow Serving wants a batch axis on every output.
            "class_names": tf.tile(names[None], [tf.size(best), 1]),
        }

    names = tf.constant([name.encode(errors="replace") for name in class_names])
    encoded = tf.placeholder(tf.string, [None], name="images")
    pixels = tf.placeholder(tf.uint8, [None, None, None, None], name="pixels")
    decoded = tf.map_fn(
        lambda data: view(decode_image(data)[None])[0],
        encoded,
        fn_output_signature=tf.TensorSpec(preprocessing.shape, tf.float32),
    )
    define = tf.saved_model.predict_signature_def
    return {
        tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: define(
            {"images": encoded}, outputs(decoded)
        ),
        "pixels": define({"pixels": pixels}, outputs(view(pixels[..., :3]))),
    }


def _install(model: Path, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as beside:
        new, old = Path(beside, "new"), Path(beside, "old")
        shutil.copytree(model, new)
        for path in (*new.rglob("*"), new):
            sync(path)
        if folder.exists():
            folder.rename(old)
        try:
            new.rename(folder)
        except BaseException:
            if old.exists():
                old.rename(folder)
            raise
        sync(folder.parent)
