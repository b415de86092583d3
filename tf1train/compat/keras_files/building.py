"""Has tf-keras build a model's graph for inference, and pairs its variables with stored weights."""

import collections
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tf_keras.src import backend, layers, models
from tf_keras.src.layers.rnn import gru_v1, lstm_v1
from tf_keras.src.saving.legacy import hdf5_format, model_config

from tf1train.compat.keras_files.hdf5 import Content, Weights
from tf1train.graph_import.wiring import GraphError

# Their successors add a second implementation for GPUs, which converters cannot take.
_CLASSES = {"LSTM": lstm_v1.LSTM, "GRU": gru_v1.GRU, "relu6": tf.nn.relu6, "silu": tf.nn.silu}
_NORMS = ("BatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2")
_FLIPPED_BY_THEANO = ("Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "ConvLSTM2D")


@contextlib.contextmanager
def own_graph() -> Iterator[tf.Graph]:
    """In a graph, Keras gives its classes other bases, which would break a caller's own models."""
    bases, pending = {}, [layers.Layer]
    while pending:
        kind = pending.pop()
        bases[kind] = kind.__bases__
        pending += kind.__subclasses__()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        for kind in (kind for kind in bases if kind.__bases__ != bases[kind]):
            kind.__bases__ = bases[kind]


def built(config: dict[str, Any], content: Content) -> Any:
    """The model, in the default graph."""
    with backend.deprecated_internal_learning_phase_scope(0):
        classes = _CLASSES | _as_they_were(content) | dict.fromkeys(_NORMS, _BatchNormalization)
        model = model_config.model_from_config(config, classes)
    if not model.inputs:
        raise GraphError("does not say what shape its input has. Give its first layer one.")
    return model


def tensors_by_layer(model: Any) -> dict[str, str]:
    """The outputs of those of its layers that are called once."""
    calls = collections.defaultdict(list)
    for nodes in model._nodes_by_depth.values():
        for node in nodes:
            calls[node.layer.name].append(tf.nest.flatten(node.outputs))
    return {
        f"{name}:{place}".removesuffix(":0"): tensor.name
        for name, outputs in calls.items()
        for place, tensor in enumerate(outputs[0])
        if len(outputs) == 1 and tf.is_tensor(tensor) and hasattr(tensor, "op")
    }


def values_of(model: Any, content: Content) -> dict[str, np.ndarray]:
    """By the names of the variables' ops."""
    values: dict[str, np.ndarray] = {}
    for layer in model.layers:
        for part, stored in _shared_out(layer, content.weights.get(layer.name, [])):
            variables = part.trainable_weights + part.non_trainable_weights
            _check_the_order(part, variables, stored)
            arrays = [np.asarray(array) for _, array in stored]
            # This brings those of cuDNN's layers into the plain layout.
            arrays = hdf5_format.preprocess_weights_for_loading(part, arrays, content.version)
            if content.backend == "theano" and type(part).__name__ in _FLIPPED_BY_THEANO:
                arrays = [np.flip(a, tuple(range(a.ndim - 2))) for a in arrays]
            values |= {v.op.name: array for v, array in zip(variables, arrays, strict=True)}
    return values


def _shared_out(layer: Any, stored: Weights) -> list[tuple[Any, Weights]]:
    """The order in a nested model depends on the release and on what was frozen. Names do not."""
    parts = {part.name: part for part in _parts(layer) if part.weights}
    shares = collections.defaultdict(list)
    for name, array in stored:
        scopes = name.split("/")[:-1]
        # TensorFlow adds a number to a scope that is entered again.
        names = [*reversed(scopes), *(re.sub(r"_\d+$", "", scope) for scope in reversed(scopes))]
        shares[next((one for one in names if one in parts), None)].append((name, array))
    is_whole = sum(len(part.weights) for part in parts.values()) == len(stored)
    if is_whole and all(len(shares[name]) == len(part.weights) for name, part in parts.items()):
        return [(part, shares[name]) for name, part in parts.items()]
    return [(layer, stored)]


def _parts(layer: Any) -> Iterator[Any]:
    if isinstance(layer, models.Model):
        for inner in layer.layers:
            yield from _parts(inner)
    else:
        yield layer


def _check_the_order(layer: Any, variables: list[tf.Variable], stored: Weights) -> None:
    if len(variables) != len(stored):
        raise GraphError(f"has {len(stored)} weights for {layer.name}, not {len(variables)}.")
    # Batch norm's four have one shape, so nothing else would show that they are mixed up.
    for variable, (name, _) in zip(variables, stored, strict=True):
        if "moving_" in name and "moving_" not in variable.name:
            raise GraphError(f"has the weights of {layer.name} in an order that cannot be told.")


def _as_they_were(content: Content) -> dict[str, type]:
    """The layers that computed something else in the Keras that wrote the file."""
    if content.is_standalone:
        return {"UpSampling2D": _UpSampling2D, "Bidirectional": _Bidirectional, "Softmax": _Softmax}
    return {"Softmax": _Softmax} if content.version.endswith("-tf") else {}


class _BatchNormalization(layers.BatchNormalization):
    """Called with `training=True`, as in pix2pix, it predicts by the statistics of the batch.

    Without the updates of its averages, that does not pass for a graph left in training mode.
    """

    def call(self, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
        if training is not True or not self.trainable:
            return super().call(inputs, training=training)
        axes = range(inputs.shape.rank)
        mean, variance = tf.nn.moments(
            inputs, [axis for axis in axes if axis not in self.axis], keepdims=True
        )
        shape = [inputs.shape[axis] if axis in self.axis else 1 for axis in axes]
        offset, scale = (w if w is None else tf.reshape(w, shape) for w in (self.beta, self.gamma))
        return tf.nn.batch_normalization(inputs, mean, variance, offset, scale, self.epsilon)


class _UpSampling2D(layers.UpSampling2D):
    """It took a pixel's place to be its corner, and not its centre."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.interpolation != "bilinear":
            return super().call(inputs)
        is_first = self.data_format == "channels_first"
        images = tf.transpose(inputs, [0, 2, 3, 1]) if is_first else inputs
        grown = tf.image.resize_bilinear(images, tf.shape(images)[1:3] * self.size)
        grown = tf.transpose(grown, [0, 3, 1, 2]) if is_first else grown
        grown.set_shape(self.compute_output_shape(inputs.shape))
        return grown


class _Bidirectional(layers.Bidirectional):
    """A masked step repeated the output before it, and gave no zeros."""

    def build(self, input_shape: Any) -> None:
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = False
        super().build(input_shape)


class _Softmax(layers.Softmax):
    """It ignored its input's mask."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return super().call(inputs)
