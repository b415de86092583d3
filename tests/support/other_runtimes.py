"""Runs an export as a user's program would."""

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def run_tflite(folder, images):
    interpreter = Interpreter(str(folder / "model.tflite"))
    runner = interpreter.get_signature_runner()
    return np.concatenate([runner(images=image[None])["probabilities"] for image in images])


def run_onnx(folder, images):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(["probabilities"], {"images": images})[0]


def run_raw(folder, format, inputs):
    """Its outputs by name, with text as bytes."""
    if format == "saved_model":
        serve = tf.saved_model.load(folder).signatures["serving_default"]
        results = serve(**{name: tf.constant(array) for name, array in inputs.items()})
        return {name: np.asarray(tensor.numpy()) for name, tensor in results.items()}
    if format == "tflite":
        return Interpreter(str(folder / "model.tflite")).get_signature_runner()(**inputs)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    given = {name: v.astype(str) if v.dtype.kind == "S" else v for name, v in inputs.items()}
    results = zip(session.get_outputs(), session.run(None, given), strict=True)
    return {end.name: v.astype(bytes) if v.dtype == object else v for end, v in results}
