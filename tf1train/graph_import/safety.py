"""Refuses a graph that would do more than compute. A graph file is somebody else's program."""

import re
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import GraphError, Wiring, attribute, definition_of

_PYTHON = re.compile(r".*PyFunc.*")
# These reach the outside with no path as an operand.
_OUTSIDE = re.compile(
    r"_.*|Debug(?!Gradient).*|Xla.*|.*(Dataset|Iterator|Reader|Summary|Send|Recv|Proto).*"
    r"|ImmutableConst|Abort"
)
# These take text, but never as a path. The first tables and arrays had text as their handles.
_HANDLES_TEXT = re.compile(
    r"String\w+|(Static)?Regex\w+|Substr|ReduceJoin|UnsortedSegmentJoin|Unicode\w+|Fingerprint"
    r"|Decode(Jpeg|AndCropJpeg|Png|Gif|Bmp|Image|(Padded)?Raw|Base64|CSV|Wav|JSONExample)"
    r"|EncodeBase64|ExtractJpegShape|Parse\w*Example(V2)?|ParseTensor|SparseCrossV2"
    r"|LookupTable\w+|InitializeTable|TensorArray\w*|Stack\w*"
)
_KEEPS_TO_ITSELF = re.compile(
    r"Assert|Print|PrintV2|Variable(V2)?|VarHandleOp|ReadVariableOp|ResourceGather(Nd)?"
    r"|VariableShape|Assign\w*|TensorArray\w*|Stack\w*|Random\w*|TruncatedNormal|Multinomial"
    r"|If|Case|While|StatefulPartitionedCall|CheckNumerics(V2)?|DisableCopyOnRead|Empty"
    r"|(Mutable(Dense)?)?HashTable(OfTensors)?(V2)?|LookupTable\w+|InitializeTable(V2)?"
)


def refuse_side_effects(graph: Wiring, nodes: Iterable[tf.NodeDef]) -> None:
    registry = tf.Graph()
    for name in graph.functions:
        if definition_of(registry, name):
            raise GraphError(f"has a function that takes the name of the op {name}.")
    problems = [
        (node, problem)
        for node in graph.with_called(nodes)
        if node.op not in graph.functions and (problem := _problem(node, registry))
    ]
    # The op that opens a file says more than those that handle its content.
    for node, problem in sorted(problems, key=lambda pair: "File" not in pair[0].op):
        raise GraphError(
            f"is refused: on the way to its output, {node.name} ({node.op}) {problem}."
        )


def _problem(node: tf.NodeDef, registry: tf.Graph) -> str | None:
    if _PYTHON.fullmatch(node.op):
        return "would call Python"
    definition = definition_of(registry, node.op)
    if definition is None:
        return "is an op that this TensorFlow does not have"
    if node.op == "PrintV2":
        outside = attribute(node, "output_stream").s.startswith(b"file:")
    else:
        outside = (
            bool(_OUTSIDE.fullmatch(node.op))
            or (definition.is_stateful and not _KEEPS_TO_ITSELF.fullmatch(node.op))
            or (_takes_text(definition) and not _HANDLES_TEXT.fullmatch(node.op))
        )
    return "could read or write files, or other state outside the graph" if outside else None


def _takes_text(definition: Any) -> bool:
    """An op that takes values of any type only passes them on, be they text or not."""
    return any(argument.type == tf.string for argument in definition.input_arg)
