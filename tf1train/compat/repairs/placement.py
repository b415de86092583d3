"""Moves the ops of GPUs that a session lacks to those that it has, or to logical CPU devices.

An op's new device depends only on the one that it asked for, so ops that shared a device still do.
Ops move only as a session takes them, and the program and its files still see what it built.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from tf1train.compat.patches import Patch, replaced
from tf1train.compat.repairs import bad_indices
from tf1train.native import kernels

# A session's devices are fixed when it opens, which many programs do before they build the graph.
LOGICAL_CPUS = 8
# Attributes that csrc/tensorflow/bad_indices.h and pass/nccl.h answer to.
_AS_ON_A_GPU = ("_kernel", "tf1train_as_on_gpu")
_WITHOUT_NCCL = ("_tf1train_nccl", "off")
_NCCL_OPS = ("NcclAllReduce", "NcclBroadcast", "NcclReduce")


class _Change(NamedTuple):
    asked_for: str
    given: str
    mark: tuple[str, str] | None


_real_device = tf.Operation.device.fget
_moving = threading.Lock()
# For each graph, by the op's name.
_changes: weakref.WeakKeyDictionary[tf.Graph, dict[str, _Change]] = weakref.WeakKeyDictionary()


class Placement:
    """One session's. Another session of the same graph may have other devices."""

    def __init__(self, gpus: int) -> None:
        self._gpus = gpus
        self._ops_placed = 0
        self._has_moved_any = False
        self.version = 0

    def place_new_ops(self, graph: tf.Graph) -> None:
        version, ops = graph.version, graph.get_operations()
        asked_for = {op: op.device for op in ops[self._ops_placed :]}
        if any(_available(device, self._gpus) != device for device in set(asked_for.values())):
            self._has_moved_any = True
            _announce(self._gpus)
        if self._has_moved_any or _changes.get(graph):
            for op, device in asked_for.items():
                _apply(op, _Change(device, _available(device, self._gpus), self._mark_for(op)))
        self.version, self._ops_placed = version, len(ops)

    def _mark_for(self, op: tf.Operation) -> tuple[str, str] | None:
        if not self._has_moved_any:
            return None
        if op.type in _NCCL_OPS:
            # NCCL refuses two members on one GPU, and has no kernels for the CPU.
            return _WITHOUT_NCCL
        if not self._gpus and bad_indices.are_forgiven_by(op) and kernels.has_pass():
            return _AS_ON_A_GPU
        return None


def restore(graph: tf.Graph, graph_def: tf.GraphDef) -> None:
    """Takes our changes out of a graph's copy."""
    if changes := _changes.get(graph):
        for node in graph_def.node:
            if change := changes.get(node.name):
                if node.device == change.given:
                    node.device = change.asked_for
                if change.mark and change.mark[0] in node.attr:
                    del node.attr[change.mark[0]]


def _apply(op: tf.Operation, change: _Change) -> None:
    changes = _changes.setdefault(op.graph, {})
    earlier = changes.pop(op.name, None)
    earlier_mark = earlier.mark if earlier else None
    if change.given != change.asked_for or change.mark:
        changes[op.name] = change
    if change.given != _real_device(op):
        op._set_device_from_string(change.given)
    if change.mark and change.mark != earlier_mark:
        name, value = change.mark
        op._set_attr(name, tf.AttrValue(s=value.encode()))
    elif earlier_mark and not change.mark:
        op._clear_attr(earlier_mark[0])


@functools.cache
def _available(device: str, gpus: int) -> str:
    spec = tf.DeviceSpec.from_string(device)
    number = spec.device_index or 0
    if spec.device_type != "GPU" or number < gpus:
        return device
    kind, count = ("GPU", gpus) if gpus else ("CPU", LOGICAL_CPUS)
    return spec.replace(device_type=kind, device_index=number % count).to_string()


@functools.cache
def _announce(gpus: int) -> None:
    if gpus == 0:
        where = "no GPU is visible, so /gpu:N runs on logical CPU devices"
    elif gpus == 1:
        where = "only 1 GPU is visible, so every /gpu:N runs on /gpu:0"
    else:
        moves = f"/gpu:{gpus} runs on /gpu:0, /gpu:{gpus + 1} on /gpu:1, and so on"
        where = f"only {gpus} GPUs are visible, so {moves}"
    print(f"tf1train: {where}.", file=sys.stderr)


def _with_ops_placed(send_graph: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(send_graph)
    def send_placed(self: Any) -> None:
        placement = getattr(self, "_tf1train_placement", None)
        if placement is None or placement.version == self.graph.version:
            send_graph(self)
            return
        with _moving:
            placement.place_new_ops(self.graph)
            send_graph(self)

    return send_placed


def _device_asked_for(op: tf.Operation) -> str:
    device: str = _real_device(op)
    if device and _changes:
        change = _changes.get(op.graph, {}).get(op.name)
        # Unless the program has given it another since.
        if change and change.given == device:
            return change.asked_for
    return device


PATCHES = [
    Patch(
        "tensorflow.python.client.session:BaseSession._extend_graph",
        "There may be fewer GPUs than the program names.",
        _with_ops_placed,
    ),
    replaced(
        "tensorflow.python.framework.ops:Operation.device",
        "A moved op still says where the program put it.",
        property(_device_asked_for),
    ),
]
