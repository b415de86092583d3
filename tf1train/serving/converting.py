"""Converts a function, and compares the result with it. A failure names the op to blame."""

import contextlib
import dataclasses
import importlib.util
import logging
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.errors import UserError
from tf1train.graph_import.wiring import Wiring, node_name
from tf1train.io.text import printable, some_of
from tf1train.serving import converters
from tf1train.serving.comparison import Probe, mismatch, outputs_with_ties
from tf1train.serving.function import Function, as_arrays

logger = logging.getLogger(__name__)

_PACKAGES = {"tflite": ["ai_edge_litert"], "onnx": ["tf2onnx", "onnxruntime"]}
# The converters and the runtimes name what they lack only in their logs.
_LACKING = re.compile(
    r"'tf\.(\w+)' op is neither|Tensorflow op \[\S+ (\w+)\] is not|Cannot retrace the op (\w+):"
    r"|No Op registered for (\w+)"
)
# A loop that was converted wrongly may never end.
_MOST_MINUTES = 30
_ENDS_OF = {"Exit": "the loop that ends at", "Merge": "the condition that ends at"}


class _ExportError(Exception):
    """`ops` are known to be the cause, and `output` to show it."""

    def __init__(self, problem: str, ops: Collection[str] = (), output: str | None = None) -> None:
        super().__init__(problem)
        self.ops, self.output = sorted(ops), output


def require_converter(format: str) -> None:
    if absent := [name for name in _PACKAGES.get(format, ()) if not importlib.util.find_spec(name)]:
        raise UserError(
            f"--format={format} needs the extra tf1train[export]. "
            f"Install it with: pip install {' '.join(absent).replace('_', '-')}"
        )


def converted(function: Function, format: str, probes: Sequence[Probe]) -> bytes:
    """The model's file, once its own runtime has given the probes' outputs."""
    try:
        return _converted(function, format, probes)
    except _ExportError as error:
        if error.ops:
            cause = f"it lacks the op {some_of(error.ops)}, at least for these types and shapes."
        else:
            logger.info("The export has failed. Looking for the op that causes that.")
            node = _culprit(function, format, probes, error.output)
            place = _ENDS_OF.get(node.op, f"the op {node.op}, which is")
            cause = printable(f"{error}. That begins with {place} {node.name}.")
        advice = "" if format == "saved_model" else " --format=saved_model takes any op."
        raise UserError(f"The model cannot be converted to {format}: {cause}{advice}") from None


def check_saved_model(folder: Path, probes: Sequence[Probe]) -> None:
    try:
        _check(folder, "saved_model", None, probes)
    except _ExportError as error:
        cause = f"it lacks the op {some_of(error.ops)}" if error.ops else printable(str(error))
        raise UserError(f"The model cannot be exported for TensorFlow: {cause}.") from None


def _converted(function: Function, format: str, probes: Sequence[Probe]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        _check(Path(scratch), format, function, probes)
        return Path(scratch, converters.MODEL_FILES[format]).read_bytes()


def _check(
    folder: Path,
    format: str,
    function: Function | None,
    probes: Sequence[Probe],
) -> None:
    calls = [(probe.signature, probe.given) for probe in probes]
    (folder / converters.JOB).write_bytes(pickle.dumps((format, function, calls)))
    try:
        done = subprocess.run(
            [sys.executable, "-m", converters.__name__, str(folder)],
            capture_output=True,
            text=True,
            errors="replace",
            cwd=folder,
            # A GPU would round otherwise than the source did.
            env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
            timeout=60 * _MOST_MINUTES,
        )
    except subprocess.TimeoutExpired:
        raise UserError(
            f"The model is not exported: converting it to {format} and running it had not ended "
            f"after {_MOST_MINUTES} minutes."
        ) from None
    if done.returncode:
        ops = {"".join(groups) for groups in _LACKING.findall(done.stderr)}
        raise _ExportError(_last_words(done), ops)
    results = pickle.loads((folder / converters.RESULTS).read_bytes())
    with_ties = outputs_with_ties(function) if function else ()
    if found := mismatch(probes, list(map(as_arrays, results)), with_ties):
        name, difference = found
        raise _ExportError(f"on a test input, its output {name} {difference}", output=name)


def _last_words(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode < 0:
        return f"the converter or the runtime crashed with signal {-done.returncode}"
    errors = re.findall(r"^[\w.]+: (.+)", done.stderr, re.MULTILINE) or ["no message"]
    return f"the converter or the runtime failed ({errors[-1][:300].rstrip('. ')})"


def _culprit(
    function: Function, format: str, probes: Sequence[Probe], output: str | None
) -> tf.NodeDef:
    """The first op whose result cannot be exported, found by halving the graph."""
    graph = Wiring(function.graph_def)
    ends = [function.outputs[output]] if output else list(function.outputs.values())
    fed = graph.downstream(graph[tensor] for tensor in function.inputs.values())
    cleared = set(map(node_name, function.inputs.values()))
    culprit = None
    with function.session() as sess:
        while suspects := [n for n in graph.upstream(ends) if n.name in fed - cleared]:
            node = suspects[len(suspects) // 2]
            cleared.add(node.name)
            port = next((t for t in ends if node_name(t) == node.name), f"{node.name}:0")
            part = dataclasses.replace(function, outputs={"result": port})
            # A tensor inside a loop or a branch cannot be an output.
            with contextlib.suppress(tf.errors.OpError, ValueError):
                own = [Probe(probe.given, part.run(sess, probe.given)) for probe in probes]
                try:
                    _converted(part, format, own)
                    cleared |= {above.name for above in graph.upstream([port])}
                except _ExportError:
                    culprit, ends = node, [port]
    return culprit or graph[ends[0]]
