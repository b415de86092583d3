"""Keeps the eager context of a graph program away from the GPUs, so that its session opens them.

Whatever creates a GPU device first makes the process's allocator for it, and fixes which card is
/gpu:0. A later session's memory options are then ignored, and another `visible_device_list` fails.
TensorFlow 2 starts the eager context to hold any traced function, as of a `Dataset`, and 1.15 did
not. All such calls meet in `ensure_initialized`, so that is where the GPUs are left out. Likewise
the first CPU device makes the process's pool of intra-op threads, so this one gets its own.
"""

import contextlib
import contextvars
import copy
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from tf1train.compat.patches import Patch
from tf1train.compat.repairs import devices

Method = Callable[..., Any]

# LocalDevice::use_global_threadpool_. TF_OVERRIDE_GLOBAL_THREADPOOL would clear it for good.
_SHARES_THREADS = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"

_starting = threading.Lock()
_is_starting = contextvars.ContextVar("is_starting", default=False)
_started_without_gpus: weakref.WeakSet[Any] = weakref.WeakSet()


def _serves_graphs(eager: Any) -> bool:
    return eager._is_global_context and context.default_execution_mode == context.GRAPH_MODE


def _starting_on_the_cpu(start: Method) -> Method:
    @functools.wraps(start)
    def ensure_initialized(self: Any) -> None:
        if self._initialized:
            return
        if not _serves_graphs(self):
            start(self)
            return
        _started_without_gpus.add(self)
        with _starting, _apart_from_sessions():
            start(self)

    return ensure_initialized


@contextlib.contextmanager
def _apart_from_sessions() -> Iterator[None]:
    try:
        framework = ctypes.CDLL("libtensorflow_framework.so.2")
        shares_threads = ctypes.c_bool.in_dll(framework, _SHARES_THREADS)
    except (OSError, ValueError):
        shares_threads = ctypes.c_bool()  # This build hides it.
    token, before = _is_starting.set(True), shares_threads.value
    shares_threads.value = False
    try:
        yield
    finally:
        shares_threads.value = before
        _is_starting.reset(token)


def _leaving_cuda_alone(present: property) -> property:
    def config(self: Any) -> tf.ConfigProto:
        is_unlisted = self._physical_devices is None and self._config is None
        if is_unlisted and _serves_graphs(self):
            result = _config_for_any_devices(self, present)
        else:
            result = present.__get__(self)
        if _is_starting.get():
            result.device_count["GPU"] = 0
            result.ClearField("gpu_options")
            # This skips the factory of GPU devices, which may start CUDA before it reads the count.
            result.device_filters[:] = ["/device:CPU:*"]
            result.allow_soft_placement = True
        return result

    return property(config)


def _config_for_any_devices(eager: Any, present: property) -> tf.ConfigProto:
    """Listing the devices starts CUDA, after which CUDA_VISIBLE_DEVICES and forks do not work."""
    blank = copy.copy(eager)
    blank._physical_devices = blank._pluggable_devices = []
    config = present.__get__(blank)
    config.ClearField("device_count")
    return config


def _listing_gpus(list_devices: Method) -> Method:
    @functools.wraps(list_devices)
    def list_logical_devices(self: Any, device_type: str | None = None) -> list[Any]:
        found = list_devices(self, device_type)
        if self in _started_without_gpus and device_type in (None, "GPU"):
            found += [context.LogicalDevice(name, "GPU") for name in _unopened_gpus(self)]
        return found

    return list_logical_devices


def _counting_gpus(count: Method) -> Method:
    return functools.wraps(count)(lambda self: count(self) + len(_unopened_gpus(self)))


def _naming_gpus(names: Method) -> Method:
    @functools.wraps(names)
    def device_names(self: Any) -> list[str]:
        return names(self) + [f"/job:localhost/replica:0/task:0{n}" for n in _unopened_gpus(self)]

    return device_names


def _unopened_gpus(eager: Any) -> list[str]:
    if eager not in _started_without_gpus or not devices.has_gpus():
        return []
    return [f"/device:GPU:{number}" for number in range(eager.config.device_count["GPU"])]


def _still_open_to_change(change: Method) -> Method:
    """Sessions without a config read these settings, and no GPU has been opened with others."""

    @functools.wraps(change)
    def change_settings(self: Any, *args: Any, **kwargs: Any) -> None:
        if self not in _started_without_gpus:
            change(self, *args, **kwargs)
            return
        self._initialize_physical_devices()
        unstarted = copy.copy(self)  # It shares the tables of settings.
        unstarted._context_handle = None
        change(unstarted, *args, **kwargs)
        self._visible_device_list = unstarted._visible_device_list

    return change_settings


def _threads_still_open_to_change(present: property) -> property:
    def set_threads(self: Any, count: int) -> None:
        unstarted = copy.copy(self)
        if self in _started_without_gpus:
            unstarted._context_handle = None
        present.__set__(unstarted, count)
        self._intra_op_parallelism_threads = unstarted._intra_op_parallelism_threads
        self._inter_op_parallelism_threads = unstarted._inter_op_parallelism_threads

    return present.setter(set_threads)


def _asking_the_sessions_gpus(ask: Method) -> Method:
    @functools.wraps(ask)
    def ask_about_memory(self: Any, dev: str) -> Any:
        self.ensure_initialized()
        is_elsewhere = self in _started_without_gpus and "GPU" in dev.upper()
        return ask(_context_with_gpus() if is_elsewhere else self, dev)

    return ask_about_memory


@functools.cache
def _context_with_gpus() -> Any:
    """Allocators belong to the process, so this one reads those of the session."""
    return context.Context(config=devices.opening_config())


def _in_a_new_context(enable: Method) -> Method:
    """A context takes its devices and options only once, and building a graph may have made one."""

    @functools.wraps(enable)
    def enable_eager_execution(config: Any = None, *args: Any, **options: Any) -> None:
        old = context.context_safe()
        has_options = any(given is not None for given in (config, *args, *options.values()))
        if not (old and _serves_graphs(old) and (has_options or old in _started_without_gpus)):
            enable(config, *args, **options)
            return
        # What the program chose through `tf.config` carries over. Old functions keep their context.
        config = old.config if config is None else config
        context._context = None
        try:
            enable(config, *args, **options)
        finally:
            context._context = context._context or old

    return enable_eager_execution


def _on_the_cpu(build: Method) -> Method:
    """On a GPU, the op would hand tensors to the eager context from a device that it lacks."""

    @functools.wraps(build)
    def eager_py_func(*args: Any, **kwargs: Any) -> Any:
        if not _serves_graphs(context.context()) or devices.builds_for_cpu():
            return build(*args, **kwargs)
        with tf.device("/cpu:0"):
            return build(*args, **kwargs)

    return eager_py_func


_CONTEXT = "tensorflow.python.eager.context:Context"
_FOR_THE_SESSION = "The program's session opens the GPUs."
_STILL_THERE = "The GPUs are there, though the eager context has not opened them."
PATCHES = [
    Patch(f"{_CONTEXT}.ensure_initialized", _FOR_THE_SESSION, _starting_on_the_cpu),
    Patch(f"{_CONTEXT}.config", _FOR_THE_SESSION, _leaving_cuda_alone),
    Patch(f"{_CONTEXT}.list_logical_devices", _STILL_THERE, _listing_gpus),
    Patch(f"{_CONTEXT}.num_gpus", _STILL_THERE, _counting_gpus),
    Patch(f"{_CONTEXT}.devices", _STILL_THERE, _naming_gpus),
    Patch(f"{_CONTEXT}.get_memory_info", _STILL_THERE, _asking_the_sessions_gpus),
    Patch(f"{_CONTEXT}.reset_memory_stats", _STILL_THERE, _asking_the_sessions_gpus),
    *(
        Patch(f"{_CONTEXT}.{name}", _FOR_THE_SESSION, _still_open_to_change)
        for name in ("set_visible_devices", "set_memory_growth", "set_logical_device_configuration")
    ),
    *(
        Patch(f"{_CONTEXT}.{name}", "Sessions make their own pools.", _threads_still_open_to_change)
        for name in ("intra_op_parallelism_threads", "inter_op_parallelism_threads")
    ),
    Patch(
        "tensorflow.python.framework.ops:enable_eager_execution_internal",
        "An eager program gets the GPUs, with its own options.",
        _in_a_new_context,
    ),
    Patch("tensorflow.python.ops.gen_script_ops:eager_py_func", _FOR_THE_SESSION, _on_the_cpu),
]
