"""A frozen graph with named ends: what every export is made from."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

Arrays = dict[str, np.ndarray]
DEFAULT_SIGNATURE: str = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
CPU_ONLY = tf.ConfigProto(device_count={"GPU": 0})


@dataclasses.dataclass(frozen=True)
class Function:
    """`inputs` and `outputs` lead from public names to tensors. `initializers` fill its tables."""

    graph_def: tf.GraphDef
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    # Of the inputs.
    specs: Mapping[str, tf.TensorSpec]
    initializers: Sequence[str] = ()

    @contextlib.contextmanager
    def session(self, seconds: int = 0) -> Iterator[tf.Session]:
        """With `seconds`, a run that takes longer fails."""
        config = tf.ConfigProto(device_count={"GPU": 0}, operation_timeout_in_ms=1000 * seconds)
        with tf.Graph().as_default():
            tf.import_graph_def(self.graph_def, name="")
            with tf.Session(config=config) as sess:
                sess.run(list(self.initializers))
                yield sess

    def run(self, sess: tf.Session, given: Arrays) -> Arrays:
        feeds = {tensor: given[name] for name, tensor in self.inputs.items()}
        return as_arrays(sess.run(dict(self.outputs), feeds))

    def as_saved_model(self, *, with_defaults: bool = False) -> bytes:
        """Its `saved_model.pb`, which needs no other file.

        Without the attributes that have their defaults, older releases of TensorFlow load it too.
        """
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self.graph_def, name="")
            inputs, outputs = (
                {name: graph.get_tensor_by_name(tensor) for name, tensor in ends.items()}
                for ends in (self.inputs, self.outputs)
            )
            if self.initializers:
                fill = tf.group(*map(graph.as_graph_element, self.initializers))
                tf.add_to_collection(tf.saved_model.MAIN_OP_KEY, fill)
            meta = tf.train.export_meta_graph(
                clear_devices=True, strip_default_attrs=not with_defaults
            )
            signature = tf.saved_model.predict_signature_def(inputs, outputs)
        meta.meta_info_def.tags.append(tf.saved_model.SERVING)
        meta.signature_def[DEFAULT_SIGNATURE].CopyFrom(signature)
        whole = SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
        return whole.SerializeToString()


def as_arrays(values: Mapping[str, object]) -> Arrays:
    """Text stays in objects, since NumPy's own type drops the zero bytes at its end."""
    return {
        name: np.asarray(value, object if isinstance(value, bytes) else None)
        for name, value in values.items()
    }
