"""Mends a compiler's command from an old build script, if it is for a TensorFlow op."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tf1train.native import old_headers, toolchain
from tf1train.native.toolchain import Cuda

# Many an environment is named `tensorflow`, and has an `include` too. The last mark is the folder
# that `tf.sysconfig` names under `run`.
_MARKS_IN_A_WORD = re.compile(
    r"-packages/tensorflow(_core)?/include|tensorflow_framework|GOOGLE_CUDA|/headers/[0-9a-f]{16}\b"
)
# An include in a source, though not of the C API or Lite, or a name in an object file.
_MARKS_IN_A_FILE = re.compile(rb'#\s*include\s*["<]tensorflow/core/|_ZN10tensorflow')
_INPUTS = (".cc", ".cpp", ".cxx", ".cu", ".o")
_ARCHITECTURE = (
    "-arch",
    "-code",
    "-gencode",
    "--gpu-architecture",
    "--gpu-code",
    "--generate-code",
)
_WITH_A_VALUE = ("-I", "-l", "-o", "-Xcompiler", "-Xlinker", *_ARCHITECTURE)
# These may also stand inside a value of -Xcompiler. nvcc takes the standard as a word of its own.
_OLD_STANDARD = re.compile(r"(?:^|(?<=std=))(c|gnu)\+\+(98|03|0x|11|1y|14)(?=$|[ ,])")
_OLD_ABI = re.compile(r"(?<=_GLIBCXX_USE_CXX11_ABI=)0")
_OUR_LIBRARIES = re.compile(r"(-l:?|.*/)(lib)?(tensorflow_framework|cudart(_static)?)(\.so[.\d]*)?")
_RIVAL_HEADERS = ("tensorflow/core/public", "cuda_runtime.h")
# nvcc does these for one architecture only.
_FOR_ONE_ARCHITECTURE = {"-E", "-M", "-MM", "-ptx", "--ptx", "-cubin", "--cubin"}
_NO_LINK = {"-c", "--compile", "-dc", "-dlink", "--device-link", "-S", *_FOR_ONE_ARCHITECTURE}


def is_for_an_op(words: Sequence[str]) -> bool:
    if any(map(_MARKS_IN_A_WORD.search, words)):
        return True
    files = [Path(word) for word, *value in _options(words) if not value and word.endswith(_INPUTS)]
    return any(file.is_file() and _MARKS_IN_A_FILE.search(file.read_bytes()) for file in files)


def mended(words: Sequence[str], folder: Path, cuda: Cuda | None, *, by_nvcc: bool) -> list[str]:
    """`folder` is from `old_headers`. What the words say of TensorFlow and CUDA gives way to it."""
    kept = [word for option in _options(words) for word in _what_remains(option)]
    kept = [_OLD_ABI.sub("1", _OLD_STANDARD.sub(r"\1++17", word)) for word in kept]
    flags = old_headers.compile_flags(folder, cuda)
    if not any(word.startswith(("-std", "--std")) for word in kept):
        flags.append(toolchain.STANDARD)
    if cuda and by_nvcc:
        flags += ["--expt-relaxed-constexpr", *toolchain.host_compiler_flags()]
        if _FOR_ONE_ARCHITECTURE.isdisjoint(words):
            flags += toolchain.architecture_flags(cuda)
    if not _NO_LINK.isdisjoint(words):
        return [*flags, *kept]
    # The script's folder for cuBLAS and the like is that of a toolkit which is long gone.
    toolkit: list[str] = []
    if cuda:
        toolkit = [f"-L{cuda.runtime.parent}", "-Xlinker", f"-rpath={cuda.runtime.parent}"]
    search, library = old_headers.link_flags(folder)
    return [*flags, search, *kept, library, *toolkit]


def _options(words: Sequence[str]) -> Iterator[list[str]]:
    """Each word alone, or together with its value."""
    remaining = iter(words)
    for word in remaining:
        yield [word, *itertools.islice(remaining, 1 if word in _WITH_A_VALUE else 0)]


def _what_remains(option: list[str]) -> list[str]:
    joined = "".join(option)
    if joined.startswith("-I"):
        # Another TensorFlow's or another toolkit's headers must come after ours.
        folder = joined.removeprefix("-I")
        is_rival = any(Path(folder, mark).exists() for mark in _RIVAL_HEADERS)
        return ["-isystem", folder] if is_rival else option
    is_architecture = option[0].partition("=")[0] in _ARCHITECTURE
    is_ours = option[0] not in ("-o", "-Xlinker") and _OUR_LIBRARIES.fullmatch(joined)
    return [] if is_architecture or is_ours else option
