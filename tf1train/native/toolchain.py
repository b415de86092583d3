"""Finds the compilers and TensorFlow, and knows the flags that an op library needs.

The package's own build uses it too, so it imports nothing that has to be installed.
"""

import importlib.metadata
import importlib.util
import json
import os
import pathlib
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from tf1train.errors import UserError
from tf1train.runtime import pip_command, usable_cores

# Code for one of these also runs on later GPUs of the same major version.
ARCHITECTURES = ("60", "70", "75", "80", "90", "100", "120")
# Stands before the JSON that says how a library was built.
STAMP = "tf1train-build:"
# TensorFlow's headers need C++17 and NDEBUG, as TensorFlow itself was compiled.
STANDARD = "-std=c++17"
_COMMON = [STANDARD, "-DNDEBUG"]
TENSORFLOW_DEFINES = ["-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64"]
_HOST = ["-fPIC", "-pthread"]


class ToolchainError(UserError):
    """The tools cannot build what was asked."""


class CommandError(ToolchainError):
    def __init__(self, command: Sequence[str], output: str) -> None:
        super().__init__(f"{shlex.join(command)}\n{output}")
        self.program, self.output = command[0], output


class TensorFlow(NamedTuple):
    distribution: str
    version: str
    folder: pathlib.Path

    @property
    def minor_version(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def flags(self) -> list[str]:
        return ["-isystem", str(self.folder / "include"), *TENSORFLOW_DEFINES]


class Cuda(NamedTuple):
    nvcc: str
    version: str
    architectures: list[str]
    runtime: pathlib.Path
    headers: pathlib.Path


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def jobs() -> int:
    return int(os.environ.get("MAX_JOBS") or usable_cores())


def find_tensorflow() -> TensorFlow | None:
    """Finds it without importing it, which takes seconds."""
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        return None
    return tensorflow_in(pathlib.Path(spec.origin).parents[1])


def require_tensorflow() -> TensorFlow:
    if (found := find_tensorflow()) is None:
        raise UserError(f"There is no TensorFlow. Install it with: {pip_command('tensorflow')}")
    return found


def tensorflow_in(packages: pathlib.Path) -> TensorFlow | None:
    for name in ("tensorflow", "tensorflow-cpu", "tf-nightly"):
        for found in importlib.metadata.distributions(name=name, path=[str(packages)]):
            return TensorFlow(name, found.version, packages / "tensorflow")
    return None


def find_nvcc() -> str | None:
    if home := os.environ.get("CUDA_HOME"):
        return shutil.which(f"{home}/bin/nvcc")
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def wanted_nvcc() -> str | None:
    return None if os.environ.get("TF1TRAIN_CUDA") == "0" else find_nvcc()


def usable_cuda(nvcc: str | None) -> Cuda | None:
    """For steps that can do without. A machine that ran TensorFlow 1 may still have its CUDA."""
    try:
        return describe_cuda(nvcc) if nvcc else None
    except ToolchainError:
        return None


def describe_cuda(nvcc: str) -> Cuda:
    try:
        known = re.findall(r"compute_(\d+)", run([nvcc, "--list-gpu-arch"]))
    except CommandError as error:
        raise ToolchainError(
            f"{nvcc} is too old, or does not start: {error.output.strip()}\n"
            "Set CUDA_HOME to a toolkit of CUDA 12 or later."
        ) from None
    asked = re.findall(r"\d+", os.environ.get("TF1TRAIN_CUDA_ARCHS", "").replace(".", ""))
    if unknown := sorted(set(asked) - set(known)):
        raise ToolchainError(f"TF1TRAIN_CUDA_ARCHS has {unknown}, but {nvcc} knows only {known}.")
    architectures = sorted(set(asked) or set(ARCHITECTURES) & set(known), key=int)
    version = re.findall(r"release ([\d.]+)", run([nvcc, "--version"]))[0]
    # nvcc may be a wrapper script, so ask it where it would look.
    plan = run([nvcc, "--dryrun", "probe.cu"])

    def locate(name: str, flag: str, beside_nvcc: str, system: str) -> pathlib.Path:
        folders = re.findall(rf'{flag}"?([^"\s]+)', plan)
        folders += [f"{here}/../{beside_nvcc}" for here in re.findall(r"_HERE_=(\S+)", plan)]
        for folder in [*folders, system]:
            if (path := pathlib.Path(folder, name)).exists():
                return path
        raise ToolchainError(f"{nvcc} has no {name}. Install CUDA's runtime development package.")

    runtime = locate("libcudart_static.a", "-L", "lib", f"/usr/lib/{platform.machine()}-linux-gnu")
    headers = locate("cuda_runtime.h", "-I", "include", "/usr/include").parent
    return Cuda(nvcc, version, architectures, runtime, headers)


def host_command(*flags: str) -> list[str]:
    return [*compiler(), *_COMMON, *_HOST, *shlex.split(os.environ.get("CXXFLAGS", "")), *flags]


def cuda_command(cuda: Cuda, *flags: str) -> list[str]:
    command = [cuda.nvcc, *_COMMON, "-O3", "-Xcompiler", ",".join(_HOST), "--threads", "0"]
    return [*command, *architecture_flags(cuda), *host_compiler_flags(), *flags]


def architecture_flags(cuda: Cuda) -> list[str]:
    newest = cuda.architectures[-1]
    machine_code = [f"-gencode=arch=compute_{a},code=sm_{a}" for a in cuda.architectures]
    # PTX, which the driver compiles for GPUs newer than any listed.
    return [*machine_code, f"-gencode=arch=compute_{newest},code=compute_{newest}"]


def host_compiler_flags() -> list[str]:
    return ["-ccbin", os.environ["CUDAHOSTCXX"]] if os.environ.get("CUDAHOSTCXX") else []


def link_command(target: pathlib.Path, inputs: Sequence[str]) -> list[str]:
    flags = ["-shared", "-pthread", "-Wl,--exclude-libs,ALL"]
    # The default linker takes six times as long to read TensorFlow's symbols.
    flags += ["-fuse-ld=gold"] if shutil.which("ld.gold") else []
    flags += shlex.split(os.environ.get("LDFLAGS", ""))
    return [*compiler(), *flags, *inputs, "-o", str(target)]


def op_libraries(tensorflow: TensorFlow, cuda: Cuda | None) -> list[str]:
    # TensorFlow exports stubs of the CUDA runtime. If it came first, launches would bind to them.
    runtime = [str(cuda.runtime), "-ldl", "-lrt"] if cuda else []
    return [*runtime, f"-L{tensorflow.folder}", "-l:libtensorflow_framework.so.2"]


def stamp(tensorflow: TensorFlow, cuda: Cuda | None) -> str:
    """A C string of how a library is built, which `library.read_build` reads without loading it."""
    build = {
        "tensorflow": tensorflow.version,
        "compiler": run([*compiler(), "--version"]).splitlines()[0],
        "cuda": cuda.version if cuda else None,
        "architectures": cuda.architectures if cuda else [],
    }
    return json.dumps(STAMP + json.dumps(build))


def run(command: Sequence[str]) -> str:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode:
        raise CommandError(command, done.stdout)
    return done.stdout
