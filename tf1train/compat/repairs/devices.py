"""Opens a program's sessions on the devices that this machine has."""

import copy
import ctypes.util
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from tf1train import runtime
from tf1train.compat.contrib.towers import build_nccl_all_reduce
from tf1train.compat.patches import Patch
from tf1train.compat.repairs import placement
from tf1train.native import kernels
from tf1train.runtime import usable_cores

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")

# The config of the first session that had GPUs.
_opening: list[tf.ConfigProto] = []


@functools.cache
def has_gpus() -> bool:
    if _has_driver():
        return bool(tf.config.get_visible_devices("GPU"))
    with runtime.muted_stderr():  # CUDA reports that it cannot start.
        return bool(tf.config.get_visible_devices("GPU"))


def builds_for_cpu() -> bool:
    """Asking for the GPUs fixes which are visible, and a program may have yet to choose."""
    undecided = "CUDA_VISIBLE_DEVICES" not in os.environ and _has_driver() and _has_cudnn()
    return not undecided and not has_gpus()


def opening_config() -> tf.ConfigProto | None:
    """That of the session which opened the GPUs, if one has."""
    return _opening[0] if _opening else None


@functools.cache
def _has_driver() -> bool:
    return any(map(os.path.exists, _DRIVER_FILES))


@functools.cache
def _has_cudnn() -> bool:
    from_pip = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn")
    return bool(from_pip or ctypes.util.find_library("cudnn"))


def _with_our_settings(open_session: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(open_session)
    def open_here(self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        if not isinstance(config, tf.ConfigProto | None):
            open_session(self, target, graph, config)  # TensorFlow explains the mistake.
            return
        # This lists the devices, so a default config then has the program's choice of them.
        present = len(tf.config.list_physical_devices("GPU")) if has_gpus() else 0
        config = copy.deepcopy(config or context.context().config)
        # For the ops that we cannot move: those in functions, and those that a server runs.
        config.allow_soft_placement = True
        # The devices of another process are not known here, nor whether it has our kernels.
        gpus = present if target else _choose_gpus(config, present)
        if not gpus:
            _spare_threads_for_staging(config, tf.get_default_graph() if graph is None else graph)
        if not target:
            if not gpus:
                # A session with a config of its own would open GPUs that `tf.config` has hidden.
                config.device_count["GPU"] = 0
                config.device_count["CPU"] = max(placement.LOGICAL_CPUS, config.device_count["CPU"])
            kernels.use_native_kernels(config)
            self._tf1train_placement = placement.Placement(gpus)
        kernels.use_stock_rewrites(config)
        open_session(self, target, graph, config)
        if gpus and not target and not _opening:
            _opening.append(config)

    return open_here


def _choose_gpus(config: tf.ConfigProto, present: int) -> int:
    """Fits `visible_device_list` to the machine, and returns how many GPUs the session gets."""
    options = config.gpu_options
    most = config.device_count.get("GPU", present)
    if not present or not most:
        options.ClearField("visible_device_list")
        return 0
    if virtual := options.experimental.virtual_devices:
        return sum(len(each.memory_limit_mb) or 1 for each in virtual)
    chosen = present
    listed = [word.strip() for word in options.visible_device_list.split(",")]
    # TensorFlow explains a list that is not one of numbers.
    if all(word.isdecimal() for word in listed):
        numbers = [int(word) for word in listed]
        if max(numbers) >= present:
            numbers = list(dict.fromkeys(number % present for number in numbers))
            options.visible_device_list = ",".join(map(str, numbers))
            _announce_list(",".join(listed), options.visible_device_list)
        chosen = len(numbers)
    return min(chosen, most) * max(options.experimental.num_virtual_devices_per_gpu, 1)


@functools.cache
def _announce_list(asked_for: str, given: str) -> None:
    said = f"visible_device_list={asked_for} names a GPU that is not here, so it is now {given}"
    print(f"tf1train: {said}.", file=sys.stderr)


def _spare_threads_for_staging(config: tf.ConfigProto, graph: tf.Graph) -> None:
    """A staging op holds its thread while it waits, and a few towers' would hold all of them."""
    waiting = sum(op.type.endswith(("Stage", "Unstage")) for op in graph.get_operations())
    if waiting and not config.session_inter_op_thread_pool:
        # Of a put and a get, only one waits.
        working = max(config.inter_op_parallelism_threads, 0) or usable_cores()
        config.inter_op_parallelism_threads = working + (waiting + 1) // 2
        config.use_per_session_threads = True


def _without_nccl(all_reduce: Callable[..., Any]) -> Callable[..., Any]:
    combiners = {"sum": tf.add, "prod": tf.multiply, "min": tf.minimum, "max": tf.maximum}

    def reduce_on_cpus(reduction: str, tensors: Any) -> Any:
        if builds_for_cpu():
            return build_nccl_all_reduce(tensors, combiners[reduction])
        return all_reduce(reduction, tensors)

    return reduce_on_cpus


PATCHES = [
    Patch(
        "tensorflow.python.client.session:BaseSession.__init__",
        "Towers need devices, and our kernels.",
        _with_our_settings,
    ),
    Patch("tensorflow.python.ops.nccl_ops:_apply_all_reduce", "NCCL needs GPUs.", _without_nccl),
]
