"""A program that converts a model, and runs the result in its own runtime: `converters FOLDER`.

It has a process to itself, since converters change global settings, flood stderr and may abort.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf1train import runtime

if TYPE_CHECKING:
    from tf1train.serving.function import Arrays, Function

# The files in the folder, beside the model.
JOB, RESULTS = "job.pickle", "results.pickle"
MODEL_FILES = {"saved_model": "saved_model.pb", "tflite": "model.tflite", "onnx": "model.onnx"}
# From a signature's name and its inputs to its outputs.
_Runner = Callable[[str, "Arrays"], "Arrays"]


def _to_saved_model(function: "Function", folder: Path) -> bytes:
    return function.as_saved_model()


def _to_tflite(function: "Function", folder: Path) -> bytes:
    import tensorflow as tf

    from tf1train.serving.retracing.tables import tables_of
    from tf1train.serving.retracing.tracer import retraced

    # Only a SavedModel gives the file a signature with any names, and tables that fill themselves.
    plain = retraced(function, tables_of(function))
    (folder / MODEL_FILES["saved_model"]).write_bytes(plain.as_saved_model(with_defaults=True))
    return bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())


def _to_onnx(function: "Function", folder: Path) -> bytes:
    from tf1train.serving.onnx_format import to_onnx
    from tf1train.serving.retracing.tables import tables_of
    from tf1train.serving.retracing.tracer import retraced

    tables = tables_of(function)
    return to_onnx(retraced(function, tables), tables)


def _in_tensorflow(file: Path) -> _Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(file.parent))

    def run(signature: str, given: "Arrays") -> "Arrays":
        results = loaded.signatures[signature](**{n: tf.constant(v) for n, v in given.items()})
        return {name: tensor.numpy() for name, tensor in results.items()}

    return run


def _in_litert(file: Path) -> _Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(file))
    return lambda signature, given: dict(interpreter.get_signature_runner(signature)(**given))


def _in_onnx_runtime(file: Path) -> _Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def recoded(values: np.ndarray, code: Callable[[Any], Any]) -> np.ndarray:
        is_text = values.dtype.kind == "O"
        return np.asarray(np.frompyfunc(code, 1, 1)(values), object) if is_text else values

    def run(_: str, given: "Arrays") -> "Arrays":
        results = session.run(names, {n: recoded(v, bytes.decode) for n, v in given.items()})
        return {n: recoded(v, str.encode) for n, v in zip(names, results, strict=True)}

    return run


_WRITERS = {"saved_model": _to_saved_model, "tflite": _to_tflite, "onnx": _to_onnx}
_RUNTIMES = {"saved_model": _in_tensorflow, "tflite": _in_litert, "onnx": _in_onnx_runtime}


def main(place: str) -> None:
    runtime.load_tensorflow()
    import tensorflow.compat.v1 as tf

    # It is off in the children of a program under `tf1train run`.
    tf.enable_v2_behavior()
    folder = Path(place)
    # With no function, the folder has the model already.
    format, function, calls = pickle.loads((folder / JOB).read_bytes())
    file = folder / MODEL_FILES[format]
    if function:
        file.write_bytes(_WRITERS[format](function, folder))
    run = _RUNTIMES[format](file)
    (folder / RESULTS).write_bytes(pickle.dumps([run(*call) for call in calls]))


if __name__ == "__main__":
    main(*sys.argv[1:])
