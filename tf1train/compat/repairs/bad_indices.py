"""Finds the ops that would have met an index out of range on a GPU, where that is no error.

Programs rely on it, as when a sampler gathers pixels beyond the border.
csrc/tensorflow/bad_indices.h says what each op then gives.
"""

import re

import tensorflow.compat.v1 as tf

# Sorted segment ops are not here, because no result is documented for them. Nor are the SparseApply
# ops of the optimizers, which 1.15 ran only on the CPU.
_INDEXED = re.compile(
    r"(Resource)?Gather(V2|Nd)?|(Resource|Tensor)?Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)"
    r"|ScatterNd(NonAliasingAdd)?|UnsortedSegment(Sum|Prod|Min|Max)"
    r"|SparseSoftmaxCrossEntropyWithLogits"
)
# These pass a variable or indices on, into branches and loops too.
_RELAYS = {"Enter", "Identity", "RefEnter", "RefIdentity", "RefSwitch", "Switch"}
_CARRIERS = _RELAYS | {"Cast", "ConcatV2", "Exit", "Merge", "NextIteration", "Reshape", "Unique"}
_GRADIENT = re.compile(r"(?P<scope>.*)gradients(_\d+)?/(?P<source>.+?)_grad(_\d+)?/")


def are_forgiven_by(op: tf.Operation) -> bool:
    if not _INDEXED.fullmatch(op.type) or not _has_gpu_kernel(op):
        return False
    kind = _kind_of_device(op)
    # Gradients are often built outside the device's scope, and went to the GPU by default.
    return kind == "GPU" if kind else _has_indices_from_a_gpus_gradient(op)


def _has_gpu_kernel(op: tf.Operation) -> bool:
    """Strings and the like went to the CPU, by soft placement."""
    types = [tensor.dtype.base_dtype for tensor in (*op.inputs, *op.outputs)]
    return all(each.is_numeric or each in (tf.bool, tf.resource) for each in types)


def _kind_of_device(op: tf.Operation) -> str | None:
    """An op that takes a variable itself, and not its value, runs where the variable is."""
    device = op.device
    if op.inputs and (op.inputs[0].dtype == tf.resource or _takes_a_reference(op)):
        variable = op.inputs[0].op
        while variable.type in _RELAYS:
            variable = variable.inputs[0].op
        if tf.DeviceSpec.from_string(variable.device).device_type:
            device = variable.device
    return tf.DeviceSpec.from_string(device).device_type


def _takes_a_reference(op: tf.Operation) -> bool:
    return op.op_def.input_arg[0].is_ref


def _has_indices_from_a_gpus_gradient(op: tf.Operation) -> bool:
    """A gather's gradient is only indices and values, which a later op sums or scatters."""
    indices = op.inputs[0 if op.type == "ScatterNd" else 1]
    waiting, seen = [op, indices.op], set()
    while waiting:
        each = waiting.pop()
        source = _differentiated_by(each)
        if source and _INDEXED.fullmatch(source.type) and are_forgiven_by(source):
            return True
        if each.type in _CARRIERS and each not in seen:
            seen.add(each)
            waiting += [tensor.op for tensor in each.inputs if tensor.dtype.is_integer]
    return False


def _differentiated_by(op: tf.Operation) -> tf.Operation | None:
    """Only names tell this in an imported graph, where both may have gained a scope."""
    found = _GRADIENT.match(op.name)
    if not found:
        return None
    scopes = found["scope"].split("/")
    for depth in range(len(scopes)):
        try:
            return op.graph.get_operation_by_name("/".join([*scopes[:depth], found["source"]]))
        except KeyError:
            continue
    return None
