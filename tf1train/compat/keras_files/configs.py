"""Lets through only those parts of a stored configuration that cannot make Keras run other code.

Keras would unmarshal a Lambda's bytecode, import any module that a file names, and call any
function of TensorFlow's.
"""

import json
import re
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf import json_format

from tf1train.compat.keras_files.hdf5 import WAY_ROUND
from tf1train.graph_import.safety import refuse_side_effects
from tf1train.graph_import.wiring import GraphError, Wiring

MODELS = ("Model", "Functional", "Sequential")
_LAYERS = re.compile(
    r"InputLayer|Dense|EinsumDense|Embedding|Masking|Identity|Activation|ActivityRegularization"
    r"|ELU|LeakyReLU|PReLU|ReLU|Softmax|ThresholdedReLU"
    r"|(Separable|Depthwise)?Conv[123]D|Conv[123]DTranspose|LocallyConnected[12]D"
    r"|(Global)?(Max|Average)Pooling[123]D|(Cropping|UpSampling|ZeroPadding)[123]D"
    r"|Flatten|Permute|RepeatVector|Reshape|(Batch|Group|Layer|Unit)?Normalization"
    r"|BatchNormalizationV[12]|(Alpha|Gaussian)?Dropout|SpatialDropout[123]D|GaussianNoise"
    r"|Add|Average|Concatenate|Dot|Maximum|Minimum|Multiply|Subtract"
    r"|(Additive|MultiHead)?Attention|Bidirectional|TimeDistributed|RNN|StackedRNNCells"
    r"|(SimpleRNN|GRU|LSTM)(Cell)?|CuDNN(GRU|LSTM)|ConvLSTM[123]D"
    r"|CenterCrop|Rescaling|Resizing|CategoryEncoding"
    r"|TensorFlowOpLayer|TFOpLambda|SlicingOpLambda"
)
# These change pictures only in training.
_AUGMENTATIONS = re.compile(
    r"Random(Brightness|Contrast|Flip|Height|Rotation|Translation|Width|Zoom)"
)
_ACTIVATIONS = re.compile(
    r"elu|exponential|gelu|hard_sigmoid|linear|mish|relu|relu6|selu|sigmoid|silu|softmax(_v2)?"
    r"|softplus|softsign|swish|tanh"
)
# TensorFlow 2 stores an operator on a layer's output as a layer that names such a function.
_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?(math\.\w+|__operators__\.(add|eq|ne|getitem)"
    r"|nn\.(bias_add|depth_to_space|elu|gelu|l2_normalize|leaky_relu|log_softmax|relu|relu6|selu"
    r"|silu|softmax|space_to_depth)|image\.resize|linalg\.matmul|broadcast_to|cast|clip_by_value"
    r"|concat|convert_to_tensor|einsum|expand_dims|fill|gather|gather_nd|identity|norm|one_hot"
    r"|ones_like|pad|range|repeat|reshape|reverse|roll|shape|slice|split|squeeze|stack"
    r"|stop_gradient|tensordot|tile|transpose|unstack|where|zeros_like)"
)
# These matter only to training, and are often a project's own classes.
_FOR_TRAINING = re.compile(r"(\w+_)?(initializer|regularizer|constraint)")
# By these, Keras would look for a class in other modules.
_LOOKUPS = ("module", "registered_name", "shared_object_id")
_AS_PLAIN = {
    "CuDNNLSTM": ("LSTM", {"recurrent_activation": "sigmoid"}),
    "CuDNNGRU": ("GRU", {"recurrent_activation": "sigmoid", "reset_after": True}),
}


def vetted(text: str) -> tuple[dict[str, Any], list[str]]:
    """The model's configuration, and the names of the layers that had kept a state."""
    stateful: list[str] = []
    config = json.loads(text, object_hook=_plain_value)
    kind = config["class_name"]
    if kind not in MODELS:
        raise GraphError(f"is a model of its project's own class {kind}. {WAY_ROUND}")
    return _vetted(config, stateful), stateful


def _plain_value(entry: dict[str, Any]) -> Any:
    """Those that JSON lacks are stored as if they were objects."""
    match entry.get("class_name"):
        case "__tuple__":
            return tuple(entry["items"])
        case "TensorShape":
            return entry["items"]
        case "__ellipsis__":
            return ...
        case "Policy":
            return entry["config"]["name"]
    return entry


def _vetted(value: Any, stateful: list[str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_vetted(item, stateful) for item in value)
    if not isinstance(value, dict):
        return value
    if "class_name" in value:
        value = _layer(value, stateful)
    kept = (key for key in value if key not in _LOOKUPS and not _FOR_TRAINING.fullmatch(key))
    return {key: _vetted(value[key], stateful) for key in kept}


def _layer(layer: dict[str, Any], stateful: list[str]) -> dict[str, Any]:
    kind, config = layer["class_name"], layer.get("config", {})
    if kind in MODELS:
        return layer
    name = config.get("name", kind) if isinstance(config, dict) else config
    if kind == "Lambda":
        raise GraphError(
            f"has the Lambda layer {name}, whose function is stored as Python's bytecode or by its "
            f"name. tf1train runs no Python from a file. {WAY_ROUND}"
        )
    if _AUGMENTATIONS.fullmatch(kind):
        kept = {key: config[key] for key in ("name", "dtype", "batch_input_shape") if key in config}
        return layer | {"class_name": "Dropout", "config": {**kept, "rate": 0.0}}
    if not _LAYERS.fullmatch(kind):
        raise GraphError(
            f"has the layer {name}, of the custom or unsupported class {kind}. {WAY_ROUND}"
        )
    for key, function in config.items():
        known = _FUNCTIONS if key == "function" else _ACTIVATIONS
        is_named = key.endswith(("activation", "function")) and function is not None
        is_a_layer = key != "function" and isinstance(function, dict)
        if is_named and not is_a_layer and not known.fullmatch(str(function)):
            raise GraphError(f"has the layer {name}, with the custom {key} {function}. {WAY_ROUND}")
    if kind == "TensorFlowOpLayer":
        node = json_format.ParseDict(config["node_def"], tf.NodeDef())
        refuse_side_effects(Wiring(tf.GraphDef()), [node])
    if config.get("stateful"):
        stateful.append(name)
    # A loop computes the same as its unrolled steps, and takes less time to build.
    config = config | {key: False for key in ("stateful", "unroll") if key in config}
    kind, implied = _AS_PLAIN.get(kind, (kind, {}))
    return layer | {"class_name": kind, "config": config | implied}
