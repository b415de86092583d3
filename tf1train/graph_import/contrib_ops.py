"""Replaces the ops in a stored graph that its reader has no kernels for, such as contrib's.

The commands do so as they read a file, and `tf1train run` as a program imports a graph.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import Wiring
from tf1train.ops import contrib, options, reference

# Takes the node, then its inputs.
Compute = Callable[..., Any]
Shapes = Sequence[tf.TensorShape]

OUR_SAMPLER = "Tf1trainSample"


class Op(NamedTuple):
    # For each input, its type or the attribute that holds it, and its rank or shape if known.
    inputs: list[tuple[tf.DType | str, int | tf.TensorShape | None]]
    outputs: str
    compute: Compute


def calling(function: Callable[..., Any]) -> Compute:
    return lambda node, *inputs: function(*inputs)


def _resampler_gradients(node: tf.NodeDef, data: Any, warp: Any, gradient: Any) -> Any:
    samples = contrib.resampler(data, warp)
    return list(map(tf.convert_to_tensor, tf.gradients(samples, [data, warp], gradient)))


def _transform(node: tf.NodeDef, images: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
    """TensorFlow has taken over this op's second version, and its gradient."""
    return tf.raw_ops.ImageProjectiveTransformV2(
        images=images,
        transforms=transforms,
        output_shape=tf.shape(images)[1:3],
        interpolation=node.attr["interpolation"].s,
    )


def _match(node: tf.NodeDef, distances: tf.Tensor, valid_rows: tf.Tensor) -> Any:
    top_k = node.attr["top_k"].i if "top_k" in node.attr else -1
    return contrib.bipartite_match(distances, valid_rows, top_k)


def _components(node: tf.NodeDef, images: tf.Tensor) -> tf.Tensor:
    return tf.cast(contrib.connected_components(images), tf.int64)


OPS = {
    "AdjustHsvInYiq": Op(
        [("T", None), *[(tf.float32, 0)] * 3], "output", calling(contrib.adjust_hsv_in_yiq)
    ),
    "BipartiteMatch": Op(
        [(tf.float32, 2), (tf.float32, None)],
        "row_to_col_match_indices col_to_row_match_indices",
        _match,
    ),
    "GatherTree": Op(
        [("T", 3), ("T", 3), (tf.int32, 1), ("T", 0)],
        "beams",
        calling(contrib.gather_tree),
    ),
    "ImageConnectedComponents": Op([("dtype", 3)], "components", _components),
    "ImageProjectiveTransform": Op(
        [("dtype", 4), (tf.float32, 2)], "transformed_images", _transform
    ),
    "Resampler": Op([("T", 4), ("T", None)], "output", calling(contrib.resampler)),
    "ResamplerGrad": Op(
        [("T", 4), ("T", None), ("T", None)], "grad_data grad_warp", _resampler_gradients
    ),
}


def replace_all(graph_def: tf.GraphDef, ops: Mapping[str, Op] = OPS) -> None:
    for body in list(graph_def.library.function):
        for node in body.node_def:
            if node.op in ops:
                _call_function(node, ops[node.op], graph_def)
    for node in list(graph_def.node):
        if node.op in ops:
            _write_out(node, ops[node.op], graph_def)


def replace_our_sampler(graph_def: tf.GraphDef, shapes_of: Callable[[tf.NodeDef], Shapes]) -> None:
    """Our warps are built on a native op, which no other TensorFlow has.

    The shapes of its operands tell it the kind of its coordinates.
    """
    for node in [node for node in graph_def.node if node.op == OUR_SAMPLER]:
        inputs = list(zip(("T", "Real", tf.int32), shapes_of(node), strict=True))
        _write_out(node, Op(inputs, "output", _sample), graph_def)


def _sample(node: tf.NodeDef, images: tf.Tensor, coordinates: tf.Tensor, size: tf.Tensor) -> Any:
    padding, interpolation, align_corners, pixels = map(node.attr.get, options.Mode._fields)
    mode = options.Mode(padding.s.decode(), interpolation.s.decode(), align_corners.b, pixels.b)
    return reference.sample(images, coordinates, (size[0], size[1]), mode)


def _specs(node: tf.NodeDef, op: Op) -> list[tf.TensorSpec]:
    return [
        tf.TensorSpec(
            [None] * shape if isinstance(shape, int) else shape,
            node.attr[dtype].type if isinstance(dtype, str) else dtype,
        )
        for dtype, shape in op.inputs
    ]


def _write_out(node: tf.NodeDef, op: Op, graph_def: tf.GraphDef) -> None:
    """Unlike a call, the ops themselves have static shapes and gradients."""
    with tf.Graph().as_default() as graph, tf.name_scope(f"{node.name}/computed/"):
        inputs = [tf.placeholder(spec.dtype, spec.shape) for spec in _specs(node, op)]
        # This puts the constants in the node's loop and branch.
        with tf.control_dependencies(inputs[:1]):
            results = tf.nest.flatten(op.compute(node, *inputs))
    built = Wiring(graph.as_graph_def()).part(result.name for result in results)
    sources, waits = node.input[: len(inputs)], node.input[len(inputs) :]
    source_of = {given.op.name: source for given, source in zip(inputs, sources, strict=True)}
    for step in built.node:
        step.device = node.device
        if step.name in source_of:
            _pass_on(step, [source_of[step.name], *waits], [step.attr["dtype"].type])
    types = [result.dtype.as_datatype_enum for result in results]
    _pass_on(node, [*(result.name for result in results), *waits], types)
    graph_def.node.extend(built.node)
    _add_functions(graph_def, built.library.function)


def _pass_on(node: tf.NodeDef, inputs: list[str], types: list[int]) -> None:
    _become(node, "Identity" if len(types) == 1 else "IdentityN")
    node.input[:] = inputs
    if len(types) == 1:
        node.attr["T"].type = types[0]
    else:
        node.attr["T"].list.type.extend(types)


def _call_function(node: tf.NodeDef, op: Op, graph_def: tf.GraphDef) -> None:
    """In a function's body, readers know an output by its name, which only a call can keep."""
    compute = tf.function(lambda *inputs: op.compute(node, *inputs), autograph=False)
    with tf.Graph().as_default():
        traced = compute.get_concrete_function(*_specs(node, op))
    library = traced.graph.as_graph_def().library
    function = library.function.add()
    function.CopyFrom(traced.function_def)
    for result, name in zip(function.signature.output_arg, op.outputs.split(), strict=True):
        function.ret[name] = function.ret.pop(result.name)
        result.name = name
    function.signature.name = ""
    # Graphs that are imported side by side share one library.
    digest = zlib.crc32(function.SerializeToString(deterministic=True))
    function.signature.name = f"tf1train_{node.op}_{digest:x}"
    _add_functions(graph_def, library.function)
    _become(node, function.signature.name)


def _add_functions(graph_def: tf.GraphDef, functions: Any) -> None:
    known = {function.signature.name for function in graph_def.library.function}
    graph_def.library.function.extend(f for f in functions if f.signature.name not in known)


def _become(node: tf.NodeDef, op: str) -> None:
    node.op = op
    for name in [name for name in node.attr if not name.startswith("_")]:
        del node.attr[name]
