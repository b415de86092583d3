"""A machine with GPUs, as far as building a graph can tell. Nothing runs on it."""

import contextlib
import dataclasses
import os
import types
from unittest import mock

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config as tf_config

from tf1train.ops import cuda_support
from tf1train.runtime import collector_paused
from tf1train.towers import gpus, host_filter
from tf1train.towers.cluster import Cluster
from tf1train.towers.host_watch import HostWatch


@dataclasses.dataclass(frozen=True)
class Opening:
    """What TensorFlow makes of a request for devices."""

    by: str
    # The machine's number for each /gpu:N.
    gpus: tuple
    grows: bool
    fraction: float


class Machine:
    def __init__(self, count):
        self.count = count
        # The requests that open a GPU. The first makes the allocators, which the others then get.
        self.openings = []
        # The graphs that sessions were opened for.
        self.graphs = []

    def open(self, by, config):
        options = config.gpu_options
        listed = options.visible_device_list
        numbers = [int(n) for n in listed.split(",")] if listed else list(range(self.count))
        numbers = numbers[: config.device_count.get("GPU", self.count)]
        for index, virtual in reversed(list(enumerate(options.experimental.virtual_devices))):
            numbers[index : index + 1] *= max(len(virtual.memory_limit_mb), 1)
        grows = options.allow_growth or os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
        if numbers:
            fraction = options.per_process_gpu_memory_fraction
            self.openings.append(Opening(by, tuple(numbers), grows, fraction))


def _context_with(count):
    """A real eager context's bookkeeping, so that `tf.config` keeps all of its rules."""
    pretended = context.Context()
    kinds = [("CPU", 0), *(("GPU", number) for number in range(count))]
    devices = [context.PhysicalDevice(f"/physical_device:{k}:{n}", k) for k, n in kinds]
    pretended._physical_devices, pretended._visible_device_list = devices, list(devices)
    pretended._pluggable_devices = []
    pretended._memory_growth_map = dict.fromkeys(devices[1:])
    return pretended


@contextlib.contextmanager
def pretend(count=4, *, capability=(8, 0), driver=(13, 0)):
    """Yields a `Machine` on which no GPU is open yet. Sessions, servers and peers are stand-ins."""
    machine, eager = Machine(count), _context_with(count)
    eager.get_device_details = lambda _: {
        "device_name": "Pretend",
        "compute_capability": capability,
    }
    start_context = context.Context.ensure_initialized

    def start_both_contexts(self):
        if eager._context_handle is None:
            eager._context_handle = "started"
            machine.open("the eager context", eager.config)
        start_context(self)

    def session(target="", graph=None, config=None):
        machine.open("a session", config or eager.config)
        machine.graphs.append(graph or tf.get_default_graph())
        return mock.MagicMock()

    def server(cluster, job, index, protocol, config, start):
        machine.open("a server", config)
        return types.SimpleNamespace(target="grpc://pretended", start=lambda: None)

    def exchange_with_twins(self, op, words):
        return words[None].repeat(self.size, 0) if op is self._gathered else words

    with (
        # Freeing an earlier test's eager variable would start the context.
        collector_paused(),
        mock.patch.dict(os.environ),
        mock.patch.object(tf_config, "context", mock.Mock(wraps=context, context=lambda: eager)),
        mock.patch.object(context.Context, "ensure_initialized", start_both_contexts),
        mock.patch.object(tf, "Session", session),
        mock.patch.object(tf.distribute, "Server", server),
        mock.patch.object(host_filter, "addresses_of"),
        mock.patch.object(host_filter, "admit_only"),
        mock.patch.object(HostWatch, "start"),
        mock.patch.object(Cluster, "_exchange", exchange_with_twins),
        mock.patch.object(cuda_support, "driver_version", lambda: driver),
        mock.patch("tf1train.cuda.driver.driver_version", lambda: driver),
        mock.patch.object(gpus, "_fraction_in_force", []),
    ):
        os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)
        yield machine
