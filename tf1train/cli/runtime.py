"""Loads TensorFlow with the commands' settings, and without its start-up noise."""

import importlib
import logging
import os
import sys


def load_tensorflow() -> None:
    """Call before anything that imports TensorFlow. Set TF_CPP_MIN_LOG_LEVEL to see its logs."""
    # TensorFlow leaves oneDNN off on AVX2 processors, where it is much the faster choice.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if "tensorflow" in sys.modules or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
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
