"""The part of a stored graph that a run keeps as it is, below its new head.

The run's `graph-0.meta` leads from pictures to features, and its checkpoints have the weights.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.checkpoints.stored_graphs import FEATURES, IMAGES, graph_for
from tf1train.errors import CheckpointError
from tf1train.graph_import.files import read_graph
from tf1train.graph_import.safety import refuse_side_effects
from tf1train.graph_import.stored import naming
from tf1train.graph_import.wiring import Wiring, become
from tf1train.models.builder import on_any_batch


class Backbone:
    """A new run and a resumed one build it from the same graph, so they compute the same bits."""

    def __init__(self, graph_def: tf.GraphDef) -> None:
        self.content: bytes = tf.MetaGraphDef(graph_def=graph_def).SerializeToString(
            deterministic=True
        )
        self._graph = graph = Wiring(graph_def)
        refuse_side_effects(graph, graph.nodes.values())
        self.width = graph[FEATURES].attr["_output_shapes"].list.shape[0].dim[1].size
        self.variables = {}
        for node in graph.nodes.values():
            if node.op == "VarHandleOp":
                shape, kind = tf.TensorShape(node.attr["shape"].shape), node.attr["dtype"].type
                self.variables[node.name] = tf.TensorSpec(shape, tf.as_dtype(kind))
                become(node, "Placeholder", [], dtype=tf.AttrValue(type="DT_RESOURCE"))

    @classmethod
    def of(
        cls, features: Callable[[tf.Tensor], tf.Tensor], shape: tuple[int, int, int]
    ) -> "Backbone":
        """`features` gets its weights from `tf.get_variable`, and gives rows of a known width."""
        with tf.Graph().as_default() as graph:
            rows = features(tf.placeholder(tf.float32, [None, *shape], IMAGES))
            result = tf.identity(rows, FEATURES)
        whole = Wiring(graph.as_graph_def())
        whole[FEATURES].attr["_output_shapes"].list.shape.append(result.shape.as_proto())
        return cls(whole.part([FEATURES]))

    @classmethod
    def of_run(cls, folder: Path) -> "Backbone":
        if not (file := graph_for(folder, 0)):
            raise CheckpointError(f"{folder} has lost its graph-0.meta, which holds its network.")
        graph_def = read_graph(file)[0]
        with naming(file, graph_def):
            return cls(graph_def)

    @classmethod
    def of_content(cls, content: bytes) -> "Backbone":
        return cls(tf.MetaGraphDef.FromString(content).graph_def)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """The float32 features of float32 NHWC images."""
        scope = tf.get_variable_scope()
        get = functools.partial(
            tf.get_variable, initializer=tf.zeros_initializer(), trainable=False
        )
        with tf.variable_scope(
            scope, reuse=tf.AUTO_REUSE, use_resource=True, auxiliary_name_scope=False
        ):
            handles = {
                f"{name}:0": get(name, spec.shape, spec.dtype).handle
                for name, spec in self.variables.items()
            }

        def features(batch: tf.Tensor) -> tf.Tensor:
            given = {f"{IMAGES}:0": batch, **handles}
            [rows] = tf.import_graph_def(
                self._graph.graph_def, given, [f"{FEATURES}:0"], "features"
            )
            return tf.stop_gradient(rows)

        return on_any_batch(features, images)
