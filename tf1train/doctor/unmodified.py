"""The check's parts for `tf1train run`, which start `old_project/` as a user would."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.compat import extra
from tf1train.cuda.wheel import capabilities_of
from tf1train.doctor.processes import Failure, run_command
from tf1train.errors import UserError
from tf1train.native import toolchain

# Each row of the check, and its function in the program.
PARTS = {
    "run, slim on 4 towers": "towers",
    "run, contrib.cudnn_rnn": "contrib_rnn",
    "run, Keras's cuDNN layers": "keras_rnn",
    "run, an old op": "old_op",
}
_PROJECT = Path(__file__).with_name("old_project")
_TF1TRAIN = [sys.executable, "-m", "tf1train"]

Results = dict[str, np.ndarray]


def why_skipped(part: str, device: str) -> str | None:
    if extra.missing():
        return "needs the [tf1] extra"
    if part == "keras_rnn" and device == "cpu":
        return "needs a GPU"
    if part == "old_op" and not shutil.which(toolchain.compiler()[0]):
        return "needs a C++ compiler"
    if part == "old_op" and device == "gpu" and not toolchain.find_nvcc():
        return "needs nvcc"
    return None


def found_and_wanted(part: str, device: str, timeout: float) -> tuple[Results, Results]:
    """What the part computes on `device`, and on the CPU with TensorFlow's own kernels."""
    with _project() as folder:
        if part == "old_op":
            build_op(folder, device, timeout)
        return results(folder, part, device, timeout), results(folder, part, "reference", timeout)


def results(folder: Path, part: str, role: str, timeout: float) -> Results:
    switches = ["--stock_kernels"] if role == "reference" else []
    settings = {} if role == "gpu" else {"CUDA_VISIBLE_DEVICES": ""}
    command = [*_TF1TRAIN, "run", *switches, "program.py", part, role, f"{role}.npz"]
    run_command(command, folder, settings, timeout)
    with np.load(folder / f"{role}.npz") as stored:
        return dict(stored)


def build_op(folder: Path, device: str, timeout: float) -> None:
    sources, settings = ["square.cc"], {}
    if device == "gpu":
        sources.append("square.cu.cc")
        settings["TF1TRAIN_CUDA_ARCHS"] = _architectures()
    run_command([*_TF1TRAIN, "build-op", *sources, "--output=square.so"], folder, settings, timeout)


def _architectures() -> str:
    """Of those that `build-op` would take, only what these GPUs use, since each takes a while."""
    try:
        usual = toolchain.describe_cuda(toolchain.find_nvcc() or "nvcc").architectures
    except UserError as error:
        raise Failure(str(error).strip().rpartition("\n")[2], str(error)) from None
    used = set()
    for major, minor in capabilities_of(tf.config.get_visible_devices("GPU")):
        fitting = [each for each in usual if int(each) <= 10 * major + minor]
        used.add(fitting[-1] if fitting else usual[0])
    return ",".join(sorted(used))


@contextlib.contextmanager
def _project() -> Iterator[Path]:
    """A copy, since `run` takes a file among the installed packages for a library's."""
    with tempfile.TemporaryDirectory(prefix="tf1train-") as scratch:
        yield Path(
            shutil.copytree(_PROJECT, scratch, dirs_exist_ok=True, copy_function=shutil.copy)
        )
