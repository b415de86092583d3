"""Compiles csrc/ for setup.py: in parallel, and only what changed."""

import concurrent.futures
import hashlib
import importlib.util
import itertools
import json
import os
import pathlib
import platform
import re
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from setuptools.errors import CompileError

from tf1train.native import toolchain
from tf1train.native.toolchain import Cuda, TensorFlow

ROOT = pathlib.Path(__file__).resolve().parent
SOURCES = ROOT / "csrc"
SUPPORTED_TENSORFLOW = ">=2.20,<2.23"
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
INSTRUCTION_SETS = {
    "generic": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
}
HIDDEN = "-fvisibility=hidden"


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
    if sys.platform == "linux" and shutil.which(toolchain.compiler()[0]):
        return True
    reason = f"The native code needs Linux and a C++ compiler (tried {toolchain.compiler()[0]!r})."
    if wanted == "1":
        raise SystemExit(f"{reason} Install one, or unset TF1TRAIN_NATIVE.")
    print(f"warning: {reason} Installing without it, which is slower.", file=sys.stderr)
    return False


def tensorflow_distribution() -> str:
    """The one that the environment has, so that pip adds no second one with the same files."""
    # pip keeps the environment off the path of an isolated build, but Python still knows its place.
    places = [sysconfig.get_path("platlib")]
    if sys.prefix == sys.base_prefix:
        places.append(site.getusersitepackages())
    found = [toolchain.find_tensorflow(), *map(toolchain.tensorflow_in, map(pathlib.Path, places))]
    names = [each.distribution for each in found if each] or ["tensorflow"]
    return "tensorflow-cpu" if "tensorflow-cpu" in names else names[0]


def tensorflow_releases(*, pinned: bool) -> str:
    """An op library loads only in the minor version that it was built for."""
    found = toolchain.find_tensorflow()
    if found is None or not pinned:
        return SUPPORTED_TENSORFLOW
    return f"=={found.minor_version}.*"


def build(*, module: pathlib.Path, operators: pathlib.Path, library: pathlib.Path) -> None:
    """Builds the sampler's module, that of Python's operators, and the TensorFlow op library."""
    try:
        _link(operators, [_compile(_operators_unit())])
        _build(module, library)
    except toolchain.ToolchainError as error:
        on_host = isinstance(error, toolchain.CommandError) and "nvcc" not in error.program
        switch = "TF1TRAIN_NATIVE" if on_host else "TF1TRAIN_CUDA"
        raise CompileError(
            f"{error}\nBUILD.md lists the usual fixes. {switch}=0 installs without this part."
        ) from None


def _build(module: pathlib.Path, library: pathlib.Path) -> None:
    tensorflow = toolchain.find_tensorflow()
    if tensorflow is None or importlib.util.find_spec("pybind11") is None:
        raise CompileError("The build needs TensorFlow and pybind11: pip install both first.")
    cuda = _find_cuda()
    shared, for_module = _shared_units(), [_module_unit()]
    for_library = [*_op_units(tensorflow, cuda), *_folder_units("conv"), *_folder_units("fusion")]
    for_library += [*_folder_units("tensors"), *_update_units()]
    # The slowest come first.
    units = [*for_library, *for_module, *shared]
    with concurrent.futures.ThreadPoolExecutor(toolchain.jobs()) as pool:
        objects = list(pool.map(_compile, units))
    ours = objects[-len(shared) :]
    _link(module, [objects[len(for_library)], *ours])
    _link(library, [*objects[: len(for_library)], *ours, *toolchain.op_libraries(tensorflow, cuda)])


def install(built: pathlib.Path, target: pathlib.Path) -> None:
    """Replaces `target` in one step: writing into a loaded library crashes its process."""
    temporary = target.with_name(f".{os.getpid()}.{target.name}")
    shutil.copy(built, temporary)
    temporary.replace(target)


def _host_command(*flags: str) -> list[str]:
    return toolchain.host_command(f"-I{SOURCES}", HIDDEN, *flags)


def _find_cuda() -> Cuda | None:
    nvcc = toolchain.wanted_nvcc()
    if nvcc is None and os.environ.get("TF1TRAIN_CUDA") == "1":
        raise CompileError("TF1TRAIN_CUDA=1, but there is no nvcc. Set CUDA_HOME or PATH.")
    return toolchain.describe_cuda(nvcc) if nvcc else None


def _kernel_units(source: str, names: Sequence[str]) -> list[Unit]:
    """One for each instruction set that this kind of processor may have."""
    return [
        Unit(source, _host_command("-O3", f"-DTF1TRAIN_KERNELS={n}_kernels", *INSTRUCTION_SETS[n]))
        for n in names
        if n == "generic" or platform.machine() == "x86_64"
    ]


def _shared_units() -> list[Unit]:
    plain = ("sampler/cpu/sampler.cc", "common/executor.cc")
    kernels = _kernel_units("sampler/cpu/kernels.cc", list(INSTRUCTION_SETS))
    return [*kernels, *(Unit(source, _host_command("-O2")) for source in plain)]


def _folder_units(folder: str) -> list[Unit]:
    units = []
    for name in sorted(path.name for path in SOURCES.glob(f"{folder}/*.cc")):
        if name.endswith("kernels.cc"):
            units += _kernel_units(f"{folder}/{name}", ["avx2", "avx512"])
        else:
            units.append(Unit(f"{folder}/{name}", _host_command("-O2")))
    return units


def _update_units() -> list[Unit]:
    kernels = _kernel_units("updates/kernels.cc", ["avx2", "avx512"])
    unfused = [Unit(unit.source, [*unit.command, "-ffp-contract=off"]) for unit in kernels]
    return [*unfused, Unit("updates/updates.cc", _host_command("-O2"))]


def _module_unit() -> Unit:
    import pybind11

    includes = ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]
    outside = f"{pybind11.__version__} {sys.version} {sys.abiflags}"
    return Unit("python/module.cc", _host_command("-O1", *includes), outside)


def _operators_unit() -> Unit:
    # It needs -O2 for its tail calls.
    command = _host_command("-O2", "-fno-plt", "-isystem", sysconfig.get_path("include"))
    return Unit("python/operators.cc", command, f"{sys.version} {sys.abiflags}")


def _op_units(tensorflow: TensorFlow, cuda: Cuda | None) -> list[Unit]:
    flags = [*tensorflow.flags, *(["-DSAMPLER_CUDA"] if cuda else [])]
    stamp = toolchain.stamp(tensorflow, cuda)
    release = f"{tensorflow.distribution} {tensorflow.version}"
    units = [
        *(
            Unit(source, _host_command("-O1", "-w", *flags), release)
            for source in ("tensorflow/ops.cc", "tensorflow/pass/pass.cc")
        ),
        Unit(
            "tensorflow/stamp.cc",
            _host_command(f"-DTF1TRAIN_BUILD={stamp}"),
        ),
    ]
    if cuda:
        command = toolchain.cuda_command(cuda, f"-I{SOURCES}", "-Xcompiler", HIDDEN)
        units.append(
            Unit(
                "sampler/cuda/sampler.cu",
                command,
                toolchain.run([*toolchain.compiler(), "--version"]),
            )
        )
    return units


def _compile(unit: Unit) -> str:
    """Returns the object file, whose name is a hash of everything that goes into it."""
    source = SOURCES / unit.source
    # pip unpacks TensorFlow and pybind11 somewhere new each time, so their versions stand in.
    pairs = itertools.pairwise(["", *unit.command])
    command = [word for before, word in pairs if before != "-isystem" and word != f"-I{SOURCES}"]
    inputs = [command, unit.outside, toolchain.run([unit.command[0], "--version"])]
    inputs += [path.read_text(encoding="utf-8") for path in _with_includes(unit)]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:20]
    folder = pathlib.Path(os.environ.get("TF1TRAIN_OBJECTS") or ROOT / "build" / "objects")
    target = folder / f"{source.stem}-{digest}.o"
    if not target.exists():
        print(f"compiling {unit.source}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        temporary = target.with_suffix(f".{os.getpid()}.o")
        print(toolchain.run([*unit.command, "-c", str(source), "-o", str(temporary)]), end="")
        temporary.replace(target)
    return str(target)


def _with_includes(unit: Unit) -> list[pathlib.Path]:
    """The files of csrc/ that go into a unit, by the compiler's own list."""
    # nvcc makes this list for one architecture only.
    command = [word for word in unit.command if not word.startswith("-gencode")]
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as depfile:
        toolchain.run([*command, "-MM", "-MF", depfile.name, str(SOURCES / unit.source)])
        words = re.findall(r"(?:\\ |\S)+", depfile.read())
    paths = {pathlib.Path(re.sub(r"[\\$]([ #$])", r"\1", word)) for word in words}
    return sorted(path for path in paths if path.is_relative_to(SOURCES))


def _link(target: pathlib.Path, inputs: Sequence[str]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    toolchain.run(toolchain.link_command(target, inputs))
