"""Compiles csrc/ for setup.py: in parallel, and only what changed."""

import concurrent.futures
import hashlib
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
import sys
import sysconfig
from collections.abc import Sequence
from typing import NamedTuple

from setuptools.errors import CompileError

ROOT = pathlib.Path(__file__).resolve().parent
SOURCES = ROOT / "csrc"
SUPPORTED_TENSORFLOW = ">=2.20,<2.23"
# Code for one of these also runs on later GPUs of the same major version.
ARCHITECTURES = ("60", "70", "75", "80", "90", "100", "120")
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
INSTRUCTION_SETS = {
    "generic": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
}
# TensorFlow's headers need C++17 and NDEBUG, as TensorFlow itself was compiled.
COMMON = ["-std=c++17", "-DNDEBUG", f"-I{SOURCES}"]
HOST = ["-fPIC", "-fvisibility=hidden", "-pthread"]


class TensorFlow(NamedTuple):
    distribution: str
    version: str
    folder: pathlib.Path


class Cuda(NamedTuple):
    nvcc: str
    version: str
    architectures: list[str]
    runtime: pathlib.Path


class Unit(NamedTuple):
    """One object file. `outside` identifies what it depends on beyond csrc/ and its command."""

    source: str
    command: list[str]
    outside: str = ""


def is_possible() -> bool:
    """Whether to build at all. Without a compiler the package installs as pure Python."""
    wanted = os.environ.get("TF1TRAIN_NATIVE")
    if wanted == "0":
        return False
    if sys.platform == "linux" and shutil.which(_compiler()[0]):
        return True
    reason = f"The native sampler needs Linux and a C++ compiler (tried {_compiler()[0]!r})."
    if wanted == "1":
        raise SystemExit(f"{reason} Install one, or unset TF1TRAIN_NATIVE.")
    print(f"warning: {reason} Installing the slower reference sampler only.", file=sys.stderr)
    return False


def tensorflow_requirement(*, pinned: bool) -> str:
    """An op library loads only in the minor version that it was built for."""
    found = _find_tensorflow()
    if found is None:
        return f"tensorflow{SUPPORTED_TENSORFLOW}"
    major, minor = found.version.split(".")[:2]
    return found.distribution + (f"=={major}.{minor}.*" if pinned else SUPPORTED_TENSORFLOW)


def build(*, module: pathlib.Path, library: pathlib.Path) -> None:
    """Builds the pybind11 module and the TensorFlow op library."""
    tensorflow = _find_tensorflow()
    if tensorflow is None or importlib.util.find_spec("pybind11") is None:
        raise CompileError("The build needs TensorFlow and pybind11: pip install both first.")
    cuda = _find_cuda()
    shared, for_module, for_library = _cpu_units(), [_module_unit()], _op_units(tensorflow, cuda)
    # The slowest come first.
    units = [*for_library, *for_module, *shared]
    jobs = int(os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0)))
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(_compile, units))
    ours = objects[-len(shared) :]
    _link(module, [objects[len(for_library)], *ours])
    # TensorFlow exports stubs of the CUDA runtime. If it came first, launches would bind to them.
    runtime = [str(cuda.runtime), "-ldl", "-lrt"] if cuda else []
    framework = [f"-L{tensorflow.folder}", "-l:libtensorflow_framework.so.2"]
    _link(library, [*objects[: len(for_library)], *ours, *runtime, *framework])


def install(built: pathlib.Path, target: pathlib.Path) -> None:
    """Replaces `target` in one step: writing into a loaded library crashes its process."""
    temporary = target.with_name(f".{os.getpid()}.{target.name}")
    shutil.copy(built, temporary)
    temporary.replace(target)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _host_command(*flags: str) -> list[str]:
    return [*_compiler(), *COMMON, *HOST, *shlex.split(os.environ.get("CXXFLAGS", "")), *flags]


def _find_tensorflow() -> TensorFlow | None:
    """Finds it without importing it, which takes seconds."""
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        return None
    folder = pathlib.Path(spec.origin).parent
    for name in ("tensorflow", "tensorflow-cpu", "tf-nightly"):
        for found in importlib.metadata.distributions(name=name, path=[str(folder.parent)]):
            return TensorFlow(name, found.version, folder)
    return None


def _find_cuda() -> Cuda | None:
    wanted = os.environ.get("TF1TRAIN_CUDA")
    if wanted == "0":
        return None
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which(f"{home}/bin/nvcc" if home else "nvcc")
    nvcc = nvcc or (None if home else shutil.which("/usr/local/cuda/bin/nvcc"))
    if nvcc is None:
        if wanted == "1":
            raise CompileError("TF1TRAIN_CUDA=1, but there is no nvcc. Set CUDA_HOME or PATH.")
        return None
    known = re.findall(r"compute_(\d+)", _run([nvcc, "--list-gpu-arch"]))
    asked = re.findall(r"\d+", os.environ.get("TF1TRAIN_CUDA_ARCHS", "").replace(".", ""))
    if unknown := sorted(set(asked) - set(known)):
        raise CompileError(f"TF1TRAIN_CUDA_ARCHS has {unknown}, but {nvcc} knows only {known}.")
    architectures = sorted(set(asked) or set(ARCHITECTURES) & set(known), key=int)
    version = re.findall(r"release ([\d.]+)", _run([nvcc, "--version"]))[0]
    return Cuda(nvcc, version, architectures, _static_runtime(nvcc))


def _static_runtime(nvcc: str) -> pathlib.Path:
    # nvcc may be a wrapper script, so ask it where it would link from.
    plan = _run([nvcc, "--dryrun", "probe.cu"])
    folders = re.findall(r'-L"?([^"\s]+)', plan)
    folders += [f"{here}/../lib" for here in re.findall(r"_HERE_=(\S+)", plan)]
    for folder in [*folders, f"/usr/lib/{platform.machine()}-linux-gnu"]:
        if (runtime := pathlib.Path(folder, "libcudart_static.a")).exists():
            return runtime
    raise CompileError(f"{nvcc} has no libcudart_static.a. Install it, or set TF1TRAIN_CUDA=0.")


def _cpu_units() -> list[Unit]:
    names = list(INSTRUCTION_SETS) if platform.machine() == "x86_64" else ["generic"]
    kernels = [
        _host_command("-O3", f"-DSAMPLER_KERNELS={name}_kernels", *INSTRUCTION_SETS[name])
        for name in names
    ]
    return [
        *(Unit("sampler/cpu/kernels.cc", command) for command in kernels),
        Unit("sampler/cpu/sampler.cc", _host_command("-O2")),
    ]


def _module_unit() -> Unit:
    import pybind11

    includes = [
        f"-isystem{path}" for path in (pybind11.get_include(), sysconfig.get_path("include"))
    ]
    outside = f"{pybind11.__version__} {sys.version} {sys.abiflags}"
    return Unit("python/module.cc", _host_command("-O1", *includes), outside)


def _op_units(tensorflow: TensorFlow, cuda: Cuda | None) -> list[Unit]:
    flags = [f"-isystem{tensorflow.folder / 'include'}", "-D_GLIBCXX_USE_CXX11_ABI=1"]
    flags += ["-DEIGEN_MAX_ALIGN_BYTES=64", *(["-DSAMPLER_CUDA"] if cuda else [])]
    stamp = {
        "tensorflow": tensorflow.version,
        "compiler": _run([*_compiler(), "--version"]).splitlines()[0],
        "cuda": cuda.version if cuda else None,
        "architectures": cuda.architectures if cuda else [],
    }
    units = [
        Unit(
            "tensorflow/ops.cc",
            _host_command("-O1", "-w", *flags),
            f"{tensorflow.distribution} {tensorflow.version}",
        ),
        Unit(
            "tensorflow/stamp.cc",
            _host_command(f"-DSAMPLER_BUILD={json.dumps(json.dumps(stamp))}"),
        ),
    ]
    if cuda:
        newest = cuda.architectures[-1]
        command = [cuda.nvcc, *COMMON, "-O3", "-Xcompiler", ",".join(HOST), "--threads", "0"]
        command += [f"-gencode=arch=compute_{a},code=sm_{a}" for a in cuda.architectures]
        # PTX, which the driver compiles for GPUs newer than any listed.
        command += [f"-gencode=arch=compute_{newest},code=compute_{newest}"]
        command += ["-ccbin", os.environ["CUDAHOSTCXX"]] if os.environ.get("CUDAHOSTCXX") else []
        units.append(Unit("sampler/cuda/sampler.cu", command, str(stamp["compiler"])))
    return units


def _compile(unit: Unit) -> str:
    """Returns the object file, whose name is a hash of everything that goes into it."""
    source = SOURCES / unit.source
    # pip unpacks TensorFlow and pybind11 somewhere new each time, so their versions stand in.
    command = [word for word in unit.command if not word.startswith(("-isystem", f"-I{SOURCES}"))]
    inputs = [command, unit.outside, _run([unit.command[0], "--version"])]
    inputs += [path.read_text(encoding="utf-8") for path in sorted(_with_includes(source))]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:20]
    folder = pathlib.Path(os.environ.get("TF1TRAIN_OBJECTS") or ROOT / "build" / "objects")
    target = folder / f"{source.stem}-{digest}.o"
    if not target.exists():
        print(f"compiling {unit.source}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        temporary = target.with_suffix(f".{os.getpid()}.o")
        print(_run([*unit.command, "-c", str(source), "-o", str(temporary)]), end="")
        temporary.replace(target)
    return str(target)


def _with_includes(path: pathlib.Path) -> set[pathlib.Path]:
    names = re.findall(r'#include "(sampler/[^"]+)"', path.read_text(encoding="utf-8"))
    return {path}.union(*(_with_includes(SOURCES / name) for name in names))


def _link(target: pathlib.Path, inputs: Sequence[str]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-pthread", "-Wl,--exclude-libs,ALL"]
    # The default linker takes six times as long to read TensorFlow's symbols.
    flags += ["-fuse-ld=gold"] if shutil.which("ld.gold") else []
    flags += shlex.split(os.environ.get("LDFLAGS", ""))
    _run([*_compiler(), *flags, *inputs, "-o", str(target)])


def _run(command: Sequence[str]) -> str:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode:
        switch = "TF1TRAIN_CUDA" if "nvcc" in command[0] else "TF1TRAIN_NATIVE"
        raise CompileError(
            f"{shlex.join(command)}\n{done.stdout}\n"
            f"BUILD.md lists the usual fixes. {switch}=0 installs without this part."
        )
    return done.stdout
