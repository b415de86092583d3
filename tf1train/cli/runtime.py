"""Loads TensorFlow with the commands' settings, and without its start-up noise."""

import ctypes
import importlib
import logging
import os
import platform
import sys

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX, _ARENA_MAX = -1, -2, -4, -8


def load_tensorflow() -> None:
    """Call before anything that imports TensorFlow. Set TF_CPP_MIN_LOG_LEVEL to see its logs."""
    if "tensorflow" in sys.modules:
        return
    # TensorFlow leaves oneDNN off on AVX2 processors, where it is much the faster choice.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    _keep_freed_memory()
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Some lines are written before the log level is read, straight to the descriptor.
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as noise:
            os.dup2(noise.fileno(), 2)
            importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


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
