"""Loads the real TensorFlow, and makes it and the packages on top of it behave as 1.15 did."""

import importlib
import os
from collections.abc import Iterator

from tf1train import native, runtime
from tf1train.compat.patches import Record, Registry, Setting, Table, put_item, table

# TensorFlow 2 defines these for TPUs, and a program may want the names for its own.
_NEW_FLAGS = (
    "delta_threshold",
    "hbm_oom_exit",
    "runtime_oom_exit",
    "tt_check_filter",
    "tt_single_core_summaries",
)
# `layout` comes after `convolutions`, so that it hands them channels-last ops.
_TABLES = (
    "calls",
    "tensors",
    "results",
    "older_ops",
    "parameters",
    "nests",
    "block_gradients",
    "convolutions",
    "devices",
    "repeated_runs",
    "placement",
    "gpu_notice",
    "graph_files",
    "layout",
    "dropped",
)


def _tensorflows_patches() -> Iterator[Record]:
    # All are imported before any is applied, so that each finds TensorFlow's own members.
    # Keras is first, since `dropped` hands its layers on.
    names = ["..keras.start", *(f".{name}" for name in _TABLES)]
    for module in [importlib.import_module(name, __name__) for name in names]:
        yield from module.PATCHES


PATCHES: list[Record] = [
    Setting(
        "os:environ",
        "TensorFlow would use Keras 3, which has no graph mode.",
        lambda: put_item(os.environ, "TF_USE_LEGACY_KERAS", "1"),
    ),
    Table("tensorflow", _tensorflows_patches),
    table("tensorflow", ".early.checkpoints"),
    table("tensorflow", ".early.classes"),
    table("tensorflow", ".early.flags"),
    table("tensorflow", ".repairs.build_flags"),
    table("tensorflow", ".repairs.strategies"),
    table("tensorflow", ".repairs.tools"),
    table("tensorflow.python.ops.clustering_ops", ".repairs.clustering"),
    table("tensorflow.python.framework.test_util", ".repairs.testing"),
    table("tf_slim", ".repairs.slim"),
    table("tensorflow_probability.python.internal.prefer_static", ".repairs.probability"),
]
# Not for a model's file, whose caller decides how the GPUs are opened.
_FOR_A_PROGRAM = [
    table("tensorflow", ".repairs.eager_context"),
    table("tensorflow", ".repairs.device_lists"),
]


def load_tensorflow(registry: Registry) -> None:
    """For a process that is the program's. Of all this, only the patches can be undone."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if not native.LIBRARY.exists():
        # Only the graph pass keeps a convolution of one image out of oneDNN's slowest kernel.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    runtime.tune_process()
    flags_before = set(importlib.import_module("absl.flags").FLAGS)
    # No device is opened here: programs also set CUDA_VISIBLE_DEVICES, and fork, after the import.
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
        with runtime.muted_stderr(), runtime.collector_paused():
            importlib.import_module("tensorflow")
    import tensorflow.compat.v1 as tf

    from tf1train.native import kernels

    with runtime.collector_paused():
        registry.add([*PATCHES, *_FOR_A_PROGRAM])
    tf.disable_v2_behavior()
    if runtime.keep_float32():
        tf.config.experimental.enable_tensor_float_32_execution(False)
    for name in set(tf.flags.FLAGS).intersection(_NEW_FLAGS) - flags_before:
        delattr(tf.flags.FLAGS, name)
    # A process that only serves, and opens no session, optimises the graphs of those that do.
    kernels.has_pass()
