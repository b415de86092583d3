"""From an old op's sources to a library that is known to load."""

import concurrent.futures
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tf1train.errors import OptionError, UserError
from tf1train.io import outputs
from tf1train.io.text import printable
from tf1train.native import old_headers, toolchain

_logger = logging.getLogger(__name__)
_CUDA = (".cu", ".cu.cc", ".cu.cpp")
_HOST = (".cc", ".cpp", ".cxx", ".c")
_HEADERS = (".h", ".hpp", ".cuh")
# Old build commands have these, and they would undo what the build does itself.
_OUTDATED = re.compile(r"-D_GLIBCXX_USE_CXX11_ABI\b|-l(:lib)?(tensorflow_framework|cudart)\b")
_MOST_LINES = 6
_LOAD = """
import sys, tensorflow as tf
try:
    module = tf.load_op_library(sys.argv[1])
except tf.errors.OpError as error:
    sys.exit(error.message.replace(sys.argv[1] + ": ", ""))
print(*sorted(name for name in dir(module) if hasattr(getattr(module, name), "__wrapped__")))
"""


def build_op(files: Sequence[Path], output: Path, flags: Sequence[str]) -> list[str]:
    """Returns the names of the library's ops. `flags` are -I, -D, -L and -l, each in one word."""
    sources = _sources(files)
    if output.suffix != ".so" or output.is_dir():
        raise OptionError(f"--output must name a file that ends in .so, not {output}.")
    outputs.refuse_inputs([output], lambda: files)
    tensorflow, cuda = _tools(sources, flags)
    flags = [flag for flag in flags if _still_holds(flag)]
    for_compiler = [flag for flag in flags if flag.startswith(("-I", "-D"))]
    for_linker = [flag for flag in flags if flag.startswith(("-L", "-l"))]
    for flag in [flag for flag in for_linker if flag.startswith("-L")]:
        for_linker += ["-Xlinker", f"-rpath={os.path.abspath(flag[2:])}"]
    with tempfile.TemporaryDirectory(prefix="tf1train-op-") as name:
        folder = Path(name)
        old_headers.write(folder / "tensorflow", tensorflow, cuda)
        common = [*old_headers.compile_flags(folder / "tensorflow", cuda), *for_compiler]
        common += ["-DGOOGLE_CUDA=1"] if cuda else []
        commands = {source: _command(source, cuda, common) for source in sources}
        stamp = folder / "stamp.cc"
        stamp.write_text(f"extern const char tf1train_op[] = {toolchain.stamp(tensorflow, cuda)};")
        objects = _compile(commands | {stamp: toolchain.host_command()}, folder)
        built = folder / output.name
        libraries = [*for_linker, *toolchain.op_libraries(tensorflow, cuda)]
        _run(toolchain.link_command(built, [*objects, *libraries]), "The library does not link")
        ops = _load(built)
        with outputs.replacing_file(output) as file:
            file.write(built.read_bytes())
    return ops


def _sources(files: Sequence[Path]) -> list[Path]:
    for file in files:
        if not file.is_file():
            state = "a folder" if file.is_dir() else "missing"
            raise UserError(f"{file} is {state}. Name the op's source files.")
        if not file.name.lower().endswith((*_CUDA, *_HOST, *_HEADERS)):
            raise OptionError(
                f"{file} is not a source file. Pass {', '.join(_HOST + _CUDA)} files."
            )
    # `*.cc *.cu.cc` names some twice.
    distinct = {file.resolve(): file for file in files if file.suffix.lower() not in _HEADERS}
    if not distinct:
        raise OptionError("Name the sources, as in `tf1train build-op a.cc a.cu --output=a.so`.")
    return list(distinct.values())


def _is_cuda(source: Path) -> bool:
    return source.name.lower().endswith(_CUDA)


def _tools(
    sources: Sequence[Path], flags: Sequence[str]
) -> tuple[toolchain.TensorFlow, toolchain.Cuda | None]:
    if not shutil.which(toolchain.compiler()[0]):
        raise UserError(
            f"There is no C++ compiler (tried {toolchain.compiler()[0]!r}). "
            "Install one, as with `apt install g++`, or name it in CXX."
        )
    tensorflow = toolchain.require_tensorflow()
    needs = [*map(str, filter(_is_cuda, sources))]
    needs += [flag for flag in flags if flag in ("-DGOOGLE_CUDA", "-DGOOGLE_CUDA=1")]
    if not needs:
        return tensorflow, None
    if (nvcc := toolchain.find_nvcc()) is None:
        raise UserError(
            f"{needs[0]} needs nvcc, and there is none. Install the CUDA toolkit, and put nvcc on "
            "PATH or set CUDA_HOME. An op that has CPU kernels may build without its CUDA files."
        )
    return tensorflow, toolchain.describe_cuda(nvcc)


def _still_holds(flag: str) -> bool:
    is_tensorflows = flag.startswith("-I") and Path(flag[2:], "tensorflow/core/public").is_dir()
    if is_tensorflows or _OUTDATED.match(flag):
        _logger.info("Leaving out %s: build-op sets that itself.", printable(flag))
        return False
    return True


def _command(source: Path, cuda: toolchain.Cuda | None, flags: Sequence[str]) -> list[str]:
    if cuda and _is_cuda(source):
        # Eigen calls the standard library's constexpr functions on the device.
        return toolchain.cuda_command(cuda, "--expt-relaxed-constexpr", *flags, "-x", "cu")
    return toolchain.host_command("-O2", *flags, "-x", "c++")


def _compile(commands: dict[Path, list[str]], folder: Path) -> list[str]:
    def compile_one(index: int, source: Path) -> str:
        target = str(folder / f"{index}.o")
        if source.parent != folder:
            _logger.info("Compiling %s", printable(str(source)))
        command = [*commands[source], "-c", str(source), "-o", target]
        for line in _run(command, f"{source} does not compile").splitlines():
            # Old compilers let such a function return. With today's, it crashes.
            if "[-Wreturn-type]" in line or "missing return statement" in line:
                _logger.warning("%s", printable(line))
        return target

    with concurrent.futures.ThreadPoolExecutor(toolchain.jobs()) as pool:
        return list(pool.map(compile_one, range(len(commands)), commands))


def _run(command: Sequence[str], failure: str) -> str:
    try:
        return toolchain.run(command)
    except toolchain.CommandError as error:
        if os.environ.get("TF1TRAIN_TRACEBACK"):
            raise
        lines = error.output.splitlines()
        causes = [line for line in lines if re.search(r"\berror\b|cannot find|multiple def", line)]
        shown = "\n".join(printable(line[:300]) for line in (causes or lines)[:_MOST_LINES])
        raise UserError(
            f"{failure}:\n{shown}\nSet TF1TRAIN_TRACEBACK=1 to see the command and all its output."
        ) from None


def _load(library: Path) -> list[str]:
    """In another process, since a library cannot be unloaded, and may crash."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    command = [sys.executable, "-c", _LOAD, str(library)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode == 0:
        return done.stdout.split()
    cause = done.stderr.strip().rpartition("\n")[2]
    if (missing := re.match(r"undefined symbol: (\w+)", cause)) and shutil.which("c++filt"):
        cause = f"nothing defines {toolchain.run(['c++filt', missing[1]]).strip()}"
    advice = ". Is a source file or a -l missing?" if missing else ""
    raise UserError(f"The library does not load: {printable(cause)}{advice}")
