"""The process: its cores, its cache, and loading TensorFlow quietly, with our settings."""

import contextlib
import ctypes
import gc
import importlib
import logging
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator

# Set to 1, it allows TF32 where `keep_float32` would turn it off.
TF32 = "TF1TRAIN_TF32"
# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX, _ARENA_MAX = -1, -2, -4, -8
_KERAS_HOOK = "keras.src.optimizers"
# The first of several numbered errors, or else the first line that is neither stack nor heading.
_CAUSE = re.compile(
    r"^(  \(0\) |(?!Graph execution error|Detected at node|Node:|\d+ root error)\S).*", re.MULTILINE
)


def load_tensorflow() -> None:
    """Call before anything that imports TensorFlow. Set TF_CPP_MIN_LOG_LEVEL to see its logs."""
    # This holds for whatever opens the GPUs first, be it a session or the eager context.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "tensorflow" in sys.modules:
        return
    tune_process()
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with muted_stderr(), collector_paused(), _keras_left_for_later():
        importlib.import_module("tensorflow").config.list_physical_devices()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def tune_process() -> None:
    """The settings for speed. TensorFlow reads its own when it is imported."""
    # TensorFlow leaves oneDNN off on AVX2 processors, where it is much the faster choice.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    _keep_freed_memory()


def keep_float32() -> bool:
    """Turns TF32 off in cuBLAS and cuDNN, also for child processes. False if the user wants it."""
    if os.environ.get(TF32) == "1":
        return False
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    return True


def allow_tf32() -> None:
    os.environ[TF32] = "1"
    os.environ.pop("NVIDIA_TF32_OVERRIDE", None)


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """TensorFlow writes some lines before it reads the log level, straight to the descriptor."""
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as noise:
            os.dup2(noise.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Imports and graphs make many objects and little garbage, which Python would keep seeking."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def cause_of(error: Exception) -> str:
    """In one line. TensorFlow's messages go on about the stack that built the op."""
    found = _CAUSE.search(str(error))
    return f"{type(error).__name__}: {found[0].strip() if found else ''}"


@contextlib.contextmanager
def _keras_left_for_later() -> Iterator[None]:
    """TensorFlow loads Keras by this name, in a fifth of its own time, and can do without."""
    if "keras" in sys.modules:
        yield
        return
    sys.modules[_KERAS_HOOK] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[_KERAS_HOOK]


def _keep_freed_memory() -> None:
    """Stops glibc from unmapping each freed tensor, which the next step would fault in again."""
    chosen_by_user = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if chosen_by_user or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, -1)
    # An arena's 64 MB heaps are unmapped when empty, unless this much is meant to be kept.
    mallopt(_TOP_PAD, 64 << 20)
    # Each arena grows to its own peak, so threads share as few as keeps the lock uncontended.
    mallopt(_ARENA_MAX, 1 + (os.cpu_count() or 1) // 16)


def cache_root() -> str:
    """It may not exist yet."""
    # The package's build imports this module before any dependency is installed.
    import platformdirs

    return os.environ.get("TF1TRAIN_CACHE") or platformdirs.user_cache_dir("tf1train")


def pip_command(*words: str, action: str = "install") -> str:
    """For a user to paste. It names this Python, since `pip` on the path may be another's."""
    return shlex.join([sys.executable, "-m", "pip", action, *words])


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
