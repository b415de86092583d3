"""From an `.h5` file to the graph and the values that any other stored model has."""

import dataclasses
import importlib.util
import logging
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.compat import extra
from tf1train.compat.keras_files import configs, hdf5
from tf1train.errors import UserError
from tf1train.graph_import import files
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import GraphError
from tf1train.io.text import some_of
from tf1train.runtime import cause_of

logger = logging.getLogger(__name__)


def read(file: Path) -> Stored:
    content = hdf5.read(file)
    try:
        return _stored(file, content)
    except GraphError as error:
        raise hdf5.refusal(file, str(error)) from error
    except UserError:
        raise
    except Exception as error:  # Keras raises all kinds for a configuration that it cannot follow.
        raise hdf5.refusal(file, f"has a model that cannot be built: {cause_of(error)}") from error


def _stored(file: Path, content: hdf5.Content) -> Stored:
    config, stateful = configs.vetted(content.config)
    if not importlib.util.find_spec("tf_keras"):
        raise UserError(
            "A Keras file needs the extra tf1train[tf1]. Install it with:\n"
            + extra.install_command()
        )
    from tf1train.compat.keras_files import building

    if stateful:
        logger.warning("Each call starts from a state of zeros in %s.", some_of(stateful))
    with building.own_graph() as graph:
        model = building.built(config, content)
        values, aliases = building.values_of(model, content), building.tensors_by_layer(model)
        inputs = dict(zip(model.input_names, model.inputs, strict=True))
        outputs = dict(zip(model.output_names, model.outputs, strict=True))
        # A layer that is called twice has no one output, unless the model gives it.
        aliases = {name: tensor.name for name, tensor in outputs.items()} | aliases
        served = tf.saved_model.predict_signature_def(inputs, outputs)
    meta = tf.MetaGraphDef(signature_def={"serving_default": served})
    stored = Stored.of(file, files.Content(graph.as_graph_def(add_shapes=True), meta), values)
    return dataclasses.replace(stored, aliases=aliases, order=[*inputs, *outputs])
