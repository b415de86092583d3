"""Graph files that cross between 1.15 and today's TensorFlow, either way."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf.text_format import MessageToString
from tensorflow.python.framework import meta_graph, op_def_registry

from tf1train.compat.contrib import memory_stats
from tf1train.compat.names import read_table
from tf1train.compat.patches import Patch, replaced
from tf1train.compat.repairs import layout, placement
from tf1train.compat.repairs.op_builders import op_patches
from tf1train.graph_import import contrib_ops

# These new attributes change no result, so they go whatever their value.
_HINTS = {"debug_name", "grad_a", "grad_b", "grad_x", "grad_y", "is_files", "validate_shape"}
# Those that measure memory call Python, so only a program's own graph may have them.
_CONTRIB_OPS = contrib_ops.OPS | {
    name: contrib_ops.Op([], "out", contrib_ops.calling(getattr(memory_stats, name)))
    for name in ("BytesInUse", "BytesLimit", "MaxBytesInUse")
}


def _reading_old(read: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(read)
    def read_mended(graph_def: Any, *args: Any, **kwargs: Any) -> Any:
        nodes = list(_nodes(graph_def)) if isinstance(graph_def, tf.GraphDef) else []
        if any(node.op.startswith("Tf1trainSample") for node in nodes):
            from tf1train.ops import native

            native.register()
        if any(map(_needs_mending, nodes)):
            given, graph_def = graph_def, tf.GraphDef()
            graph_def.CopyFrom(given)
            _drop_disputed_shapes(graph_def)
            contrib_ops.replace_all(graph_def, _CONTRIB_OPS)
            layout.put_channels_last(graph_def)
        return read(graph_def, *args, **kwargs)

    return read_mended


def _as_the_program_built_it(serialize: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(serialize)
    def serialize_restored(self: tf.Graph, *args: Any, **kwargs: Any) -> Any:
        graph_def, version = serialize(self, *args, **kwargs)
        placement.restore(self, graph_def)
        if not self.building_function:
            _drop_what_is_new(graph_def)
        return graph_def, version

    return serialize_restored


def _writing_for_old(write: Callable[..., tf.MetaGraphDef]) -> Callable[..., tf.MetaGraphDef]:
    @functools.wraps(write)
    def write_mended(*args: Any, **kwargs: Any) -> tf.MetaGraphDef:
        written = write(*args, **kwargs)
        # Many ops have gained attributes, whose defaults are the old behaviour.
        meta_graph.strip_graph_default_valued_attrs(written)
        _drop_what_is_new(written.graph_def)
        return written

    return write_mended


def _freezing_for_old(freeze: Callable[..., tf.GraphDef]) -> Callable[..., tf.GraphDef]:
    @functools.wraps(freeze)
    def freeze_mended(*args: Any, **kwargs: Any) -> tf.GraphDef:
        frozen = freeze(*args, **kwargs)
        _replace_our_sampler(frozen)
        _drop_what_is_new(frozen)
        return frozen

    return freeze_mended


def _replace_our_sampler(graph_def: tf.GraphDef) -> None:
    if not any(node.op == contrib_ops.OUR_SAMPLER for node in graph_def.node):
        return
    # Only an import tells the shapes.
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    contrib_ops.replace_our_sampler(
        graph_def, lambda node: [t.shape for t in graph.get_operation_by_name(node.name).inputs]
    )


@functools.cache
def _new_attributes() -> dict[str, dict[str, tf.AttrValue]]:
    """For each op, the defaults of those that 1.15 refuses."""
    defaults: dict[str, dict[str, tf.AttrValue]] = {}
    for name, ops in read_table("repairs/new_attributes.ini")["attributes"].items():
        for op in filter(None, map(op_def_registry.get, ops.split())):
            found = {attr.name: attr.default_value for attr in op.attr if attr.name == name}
            defaults.setdefault(op.name, {}).update(found)
    return defaults


def _drop_what_is_new(graph_def: tf.GraphDef) -> None:
    """An import here fills it all in again. Old attributes stay, since programs read them."""
    new_attributes = _new_attributes()
    graph_def.ClearField("debug_info")
    for node in _nodes(graph_def):
        node.ClearField("experimental_type")
        if _has_disputed_shapes(node):
            del node.attr["_output_shapes"]
        for name, default in new_attributes.get(node.op, {}).items():
            if name in node.attr and (name in _HINTS or node.attr[name] == default):
                del node.attr[name]


def _without_idle_statistics(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def build_plain(
        x: Any, scale: Any, offset: Any, mean: Any, variance: Any, **options: Any
    ) -> Any:
        if options.get("is_training") and options.get("exponential_avg_factor") in (None, 1.0):
            mean = variance = tf.constant([])
        return build(x, scale, offset, mean, variance, **options)

    return build_plain


def _nodes(graph_def: tf.GraphDef) -> Iterator[tf.NodeDef]:
    yield from graph_def.node
    for body in graph_def.library.function:
        yield from body.node_def


def _needs_mending(node: tf.NodeDef) -> bool:
    return layout.cannot_run(node) or node.op in _CONTRIB_OPS or _has_disputed_shapes(node)


def _has_disputed_shapes(node: tf.NodeDef) -> bool:
    """The two versions infer different shapes for the unused outputs of this gradient."""
    return node.op.startswith("FusedBatchNormGrad") and "_output_shapes" in node.attr


def _drop_disputed_shapes(graph_def: tf.GraphDef) -> None:
    for node in filter(_has_disputed_shapes, _nodes(graph_def)):
        del node.attr["_output_shapes"]


PATCHES = [
    Patch(
        "tensorflow.python.framework.importer:_import_graph_def_internal",
        "A graph of 1.15 may hold ops and shapes that are refused here.",
        _reading_old,
    ),
    Patch(
        "tensorflow.python.framework.meta_graph:create_meta_graph_def",
        "1.15 refuses the attributes that ops have gained.",
        _writing_for_old,
    ),
    Patch(
        "tensorflow.python.framework.ops:Graph._as_graph_def",
        "A saved graph keeps its GPUs, for a machine that has them.",
        _as_the_program_built_it,
    ),
    Patch(
        "tensorflow.python.framework.convert_to_constants"
        ":convert_variables_to_constants_from_session_graph",
        "A frozen graph is for other programs, which lack our ops.",
        _freezing_for_old,
    ),
    *op_patches(
        "fused_batch_norm_v3",
        "In training, 1.15's kernel refuses the moving statistics that tf-keras passes unused.",
        _without_idle_statistics,
    ),
    replaced(
        "tensorflow.python.framework.graph_io:text_format",
        "TensorFlow 2.20 passes a `float_format` that protobuf 7 refuses.",
        types.SimpleNamespace(MessageToString=lambda graph, **_: MessageToString(graph)),
    ),
]
