"""Has a session use the library's CPU kernels and its executor."""

import contextlib
import ctypes
import itertools
import os

import tensorflow.compat.v1 as tf

from tf1train import native
from tf1train.errors import UserError
from tf1train.native import CHOICE, STOCK, library

_PASS = "tf1train_kernels"
_EXECUTOR = "tf1train"
_SETS = ("avx512", "avx2")


class OffError(Exception):
    """TensorFlow's own kernels run, and the message says why."""


def has_pass() -> bool:
    """Loads the library, which holds the graph pass."""
    try:
        library.load()
    except library.UnavailableError:
        return False
    return True


def instruction_set() -> str:
    """The one that the kernels use here. Raises `OffError` if there is none."""
    wanted = os.environ.get(CHOICE, "").strip().lower()
    if wanted not in ("", STOCK, *_SETS):
        raise UserError(f"{CHOICE} is {wanted!r}. It takes {', '.join(_SETS)} or {STOCK}.")
    if wanted == STOCK:
        raise OffError(f"{CHOICE} is {STOCK}")
    if not has_pass():
        raise OffError("the native library is not available")
    usable = [name for name in _processors_sets() if name in _SETS]
    if wanted and wanted not in usable:
        raise UserError(f"{CHOICE} is {wanted}, which this processor does not have.")
    if not usable:
        raise OffError("this processor has no AVX2")
    return wanted or usable[0]


def describe() -> str:
    try:
        return f"on, for {instruction_set()}"
    except OffError as reason:
        return f"off, because {reason}"


def use_native_kernels(config: tf.ConfigProto | None = None) -> tf.ConfigProto:
    """Adds the graph pass and the executor to `config`, where the kernels can run. Returns it."""
    config = tf.ConfigProto() if config is None else config
    with contextlib.suppress(OffError):
        _add_pass(config, instruction_set=instruction_set())
        _choose_executor(config)
    return config


def use_stock_rewrites(config: tf.ConfigProto) -> None:
    """Adds the pass, unless `config` has it, in a form that writes only TensorFlow's own ops.

    It runs channels-first ops on the CPU, and keeps convolutions out of oneDNN's slowest kernels.
    """
    if _is_for_cpus(config) and has_pass():
        _add_pass(config)


def _add_pass(config: tf.ConfigProto, **settings: str) -> None:
    rewrites = config.graph_options.rewrite_options
    if any(each.name == _PASS for each in rewrites.custom_optimizers):
        return
    added = rewrites.custom_optimizers.add(name=_PASS)
    for name, value in settings.items():
        added.parameter_map[name].s = value.encode()
    # By default, a graph of three nodes gets no pass at all.
    rewrites.min_graph_nodes = -1
    # This pass comes first, and would hide the ops inside fused ones. GPUs need it.
    if _is_for_cpus(config):
        rewrites.remapping = rewrites.OFF


def _choose_executor(config: tf.ConfigProto) -> None:
    """Ours, from csrc/tensorflow/steps/, unless the program has chosen its own or its own pools."""
    is_special = config.experimental.executor_type or config.session_inter_op_thread_pool
    if _is_for_cpus(config) and not is_special:
        config.experimental.executor_type = _EXECUTOR


def _is_for_cpus(config: tf.ConfigProto) -> bool:
    return config.device_count.get("GPU") == 0 or not tf.config.get_visible_devices("GPU")


def _processors_sets() -> list[str]:
    name_of = ctypes.CDLL(str(native.LIBRARY)).tf1train_instruction_set
    name_of.restype = ctypes.c_char_p
    return [name.decode() for name in itertools.takewhile(bool, map(name_of, itertools.count()))]
