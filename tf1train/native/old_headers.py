"""One folder that stands for an old TensorFlow's own, with `include/` and the library to link.

It is mostly links to the installed files. Old build scripts know only one folder of headers, so
those of `include/` beside this file take the place of TensorFlow's there.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

from tf1train.native import toolchain
from tf1train.native.toolchain import Cuda, TensorFlow, ToolchainError
from tf1train.runtime import cache_root

# A file's text, or the target of a link.
Entries = dict[str, str | Path]

_SHIPPED = Path(__file__).with_name("include")
_FRAMEWORK = "libtensorflow_framework.so"
_STATUS = "absl/status/status.h"
_STATUS_OPENING = re.compile(r"^class [\w ]*\bStatus( final)? \{\s+public:\n", re.MULTILINE)
_CUDA_HEADERS = "third_party/gpus/cuda/include"
_PROPERTIES = re.compile(r"^struct __device_builtin__ cudaDeviceProp\s*\{(.*?)^\};", re.M | re.S)
_FIELD = re.compile(r"^\s*([\w ]+?) +(\w+)(\[\d+\])?;", re.MULTILINE)


def compile_flags(folder: Path, cuda: Cuda | None) -> list[str]:
    """For both g++ and nvcc. Scripts cut the folder out of the first, as on 1.15."""
    include = str(folder / "include")
    flags = [f"-I{include}", *toolchain.TENSORFLOW_DEFINES, "-isystem", include]
    flags += ["-isystem", str(cuda.headers)] if cuda else []
    # Each errors::InvalidArgument would get a warning, and bury those that matter.
    return [*flags, "-Wno-deprecated-declarations", "-include", "tf1train_op/forced.h"]


def link_flags(folder: Path) -> list[str]:
    return [f"-L{folder}", "-ltensorflow_framework"]


def write(folder: Path, tensorflow: TensorFlow, cuda: Cuda | None) -> None:
    _write(folder, _entries(tensorflow, cuda))


def cached(tensorflow: TensorFlow, cuda: Cuda | None) -> Path:
    return in_cache("headers", _entries(tensorflow, cuda))


def in_cache(kind: str, entries: Entries) -> Path:
    """The folder is named by its content, so it is never stale, and processes may share it."""
    digest = hashlib.sha256(repr(sorted(entries.items())).encode()).hexdigest()[:16]
    folder = Path(cache_root(), kind, digest).absolute()
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _write(Path(scratch, digest), entries)
            # Another process may have been quicker.
            with contextlib.suppress(OSError):
                Path(scratch, digest).rename(folder)
    return folder


def _write(folder: Path, entries: Entries) -> None:
    for name, content in entries.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content, encoding="utf-8")
            if content.startswith("#!"):
                path.chmod(0o755)


def _entries(tensorflow: TensorFlow, cuda: Cuda | None) -> Entries:
    installed = tensorflow.folder / "include"
    shipped = filter(Path.is_file, _SHIPPED.rglob("*"))
    own: Entries = {str(path.relative_to(_SHIPPED)): path for path in shipped}
    own |= {"tf1train_op/installed": installed, "third_party/eigen3": Path(os.pardir)}
    own[_STATUS] = _status_header(tensorflow)
    if cuda:
        # TensorFlow has a copy of CUDA's headers, which must not mix with those of this nvcc.
        own |= dict.fromkeys(["cuda/include", _CUDA_HEADERS], cuda.headers)
        # tensorflow-cpu has none, and hands out no properties.
        if (installed / _CUDA_HEADERS).is_dir():
            own["tf1train_op/tensorflows_cuda.h"] = _cuda_header(installed / _CUDA_HEADERS)
    entries = {f"include/{name}": each for name, each in _with_the_rest(own, installed).items()}
    # TensorFlow exports stubs of the CUDA runtime, so a linker script puts the real one first.
    runtime = f'"{cuda.runtime}" -ldl -lrt ' if cuda else ""
    library = tensorflow.folder / f"{_FRAMEWORK}.2"
    entries[_FRAMEWORK] = entries[f"{_FRAMEWORK}.1"] = f'INPUT({runtime}"{library}")\n'
    return entries | {library.name: library}


def _with_the_rest(own: Entries, installed: Path) -> Entries:
    """Adds links to all else that is in the folders which lead to our entries."""
    folders = {folder for name in own for folder in Path(name).parents}
    others: Entries = {
        str(folder / path.name): path
        for folder in folders
        for path in (installed / folder).glob("*")
        if folder / path.name not in folders
    }
    return others | own


def _status_header(tensorflow: TensorFlow) -> str:
    """No other header can give a class a member, so this one is copied with them put in."""
    status, found = _STATUS_OPENING.subn(
        r'\g<0>#include "tf1train_op/status_members.inc"\n',
        (tensorflow.folder / "include" / _STATUS).read_text(encoding="utf-8"),
    )
    if found != 1:
        raise ToolchainError(
            f"build-op does not know the headers of TensorFlow {tensorflow.version}."
        )
    return status


def _cuda_header(headers: Path) -> str:
    """The version and the cudaDeviceProp of TensorFlow's own CUDA, for device_properties.h."""
    api = (headers / "cuda_runtime_api.h").read_text(encoding="utf-8")
    [version] = re.findall(r"#define CUDART_VERSION +(\d+)", api)
    [body] = _PROPERTIES.findall((headers / "driver_types.h").read_text(encoding="utf-8"))
    fields = [f"FIELD({kind}, {name}, {extent})" for kind, name, extent in _FIELD.findall(body)]
    return (
        f"#define TF1TRAIN_TENSORFLOWS_CUDA {version}\n"
        f"#define TF1TRAIN_PROPERTIES(FIELD) {' '.join(fields)}\n"
    )
