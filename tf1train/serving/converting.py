"""Exports for other runtimes: the model's file, beside its class names and its preprocessing."""

import hashlib
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.data.preprocessing import Preprocessing
from tf1train.errors import UserError
from tf1train.io.outputs import Replacement
from tf1train.io.text import printable
from tf1train.serving import converters
from tf1train.serving.export_files import LABELS_FILE, PREPROCESSING_FILE, WRITER

_PACKAGES = {"tflite": ["ai_edge_litert"], "onnx": ["tf2onnx", "onnxruntime"]}
_TOLERANCE = 1e-3


def require_converter(format: str) -> None:
    if absent := [name for name in _PACKAGES.get(format, ()) if not importlib.util.find_spec(name)]:
        raise UserError(
            f"--format={format} needs the extra tf1train[export]. "
            f"Install it with: pip install {' '.join(absent).replace('_', '-')}"
        )


def write_converted(
    output: Replacement,
    *,
    format: str,
    probabilities: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    preprocessing: Preprocessing,
    class_names: Sequence[str],
) -> None:
    """`probabilities` must use stock ops only."""
    batch = 1 if format == "tflite" else None
    pixels = np.random.RandomState(0).uniform(0, 255, [1, *preprocessing.shape])
    sample = ((pixels - preprocessing.mean) / preprocessing.std).astype(np.float32)
    frozen, expected = _frozen(probabilities, restore, [batch, *preprocessing.shape], sample)
    model, computed = _convert(format, frozen, sample)
    if not np.allclose(computed, expected, 0, _TOLERANCE):
        raise UserError(
            f"The model is not exported: as {format}, its probabilities for a test picture are "
            f"off by {np.abs(computed - expected).max():.2g}. --format=saved_model is exact."
        )
    labels = "".join(f"{printable(name)}\n" for name in class_names)
    files = {f"model.{format}": model, LABELS_FILE: labels.encode()}
    description = {
        **preprocessing.to_json(),
        "channel_order": preprocessing.channel_order,
        "class_names": list(class_names),
        "written_by": WRITER,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    files[PREPROCESSING_FILE] = (json.dumps(description, indent=1) + "\n").encode()
    for name, content in reversed(files.items()):
        with output.open(name) as file:
            file.write(content)


def _frozen(
    probabilities: Callable[[tf.Tensor], tf.Tensor],
    restore: Callable[[tf.Session], object],
    shape: Sequence[int | None],
    sample: np.ndarray,
) -> tuple[tf.GraphDef, np.ndarray]:
    with tf.Graph().as_default() as graph:
        images = tf.placeholder(tf.float32, shape, converters.INPUT)
        with tf.name_scope("model"):
            scores = probabilities(images)
        output = tf.identity(scores, name=converters.OUTPUT)
        with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess:
            restore(sess)
            expected = sess.run(output, {images: sample})
            frozen = tf.graph_util.convert_variables_to_constants(
                sess, graph.as_graph_def(), [converters.OUTPUT]
            )
    for node in (*frozen.node, *(n for f in frozen.library.function for n in f.node_def)):
        node.ClearField("device")
        # TFLite's converter crashes on these.
        if node.op == "EnsureShape":
            node.op = "Identity"
            del node.attr["shape"]
    return frozen, expected


def _convert(format: str, frozen: tf.GraphDef, sample: np.ndarray) -> tuple[bytes, np.ndarray]:
    """In a process of its own: converters change global settings, flood stderr and may abort."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / converters.GRAPH).write_bytes(frozen.SerializeToString())
        np.save(folder / converters.SAMPLE, sample)
        command = [sys.executable, "-m", converters.__name__, format, scratch]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", cwd=scratch
        )
        if done.returncode:
            raise UserError(f"The model cannot be converted to {format}: {_cause(done, frozen)}")
        return (folder / converters.MODEL).read_bytes(), np.load(folder / converters.RESULT)


def _cause(done: subprocess.CompletedProcess[str], frozen: tf.GraphDef) -> str:
    """The converters name what they lack only in their logs."""
    lacking = re.findall(r"'tf\.(\w+)' op |Tensorflow op \[\S+ (\w+)\] is not", done.stderr)
    ops = {tflite or onnx for tflite, onnx in lacking}
    failed = re.findall(r"Failed to convert node '?([^\s']+)", done.stderr)
    ops |= {node.op for node in frozen.node if node.name in failed}
    if ops:
        return f"it lacks the op {', '.join(sorted(ops))}. --format=saved_model takes any op."
    last = done.stderr.strip().rpartition("\n")[2]
    return printable(f"its converter ended with status {done.returncode}. {last[:300]}")
