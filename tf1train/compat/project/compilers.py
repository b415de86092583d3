"""What `g++` and `nvcc` do under `tf1train run`: an old op's command is mended on its way to them.

Build scripts look for their compilers, so only those that the machine has get a stand-in.
"""

import contextlib
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from tf1train.errors import UserError
from tf1train.native import old_commands, old_headers, toolchain

# The folder of the stand-ins.
VARIABLE = "TF1TRAIN_COMPILERS"
# bin/start.bash sets this to the name or path that a script wrote.
_CALLED_AS = "TF1TRAIN_CALLED_AS"
_HOST_COMPILERS = ("c++", "g++", "gcc", "clang++")
_START = """import sys
sys.path = [entry for entry in sys.path if entry]
from tf1train.compat.project import compilers
compilers.main(*sys.argv[1:])"""


def folders() -> list[str]:
    """To put on PATH. Most programs compile nothing, so they do without if the cache is closed."""
    if VARIABLE not in os.environ:
        with contextlib.suppress(OSError):
            os.environ[VARIABLE] = str(old_headers.in_cache("compilers", _stand_ins()) / "bin")
    return [os.environ[VARIABLE]] if VARIABLE in os.environ else []


def main(compiler: str, nvcc: str, stand_in: str, *words: str) -> NoReturn:
    """Replaces this process with a compiler. An op gets `compiler`. `nvcc` may be empty."""
    # nvcc and ccache also look for the next compiler on the path.
    ours, name = os.path.split(os.path.abspath(stand_in))
    others = [entry for entry in os.get_exec_path() if os.path.abspath(entry) != ours]
    os.environ["PATH"] = os.pathsep.join(others)
    called_as = os.environ.pop(_CALLED_AS, name)
    # nvcc sets this for its own steps, which are not to be touched.
    if "_NVVM_BRANCH_" in os.environ or not old_commands.is_for_an_op(words):
        compiler = shutil.which(called_as) or compiler
        arguments = list(words)
    else:
        try:
            by_nvcc = compiler == nvcc
            cuda = toolchain.describe_cuda(nvcc) if by_nvcc else toolchain.usable_cuda(nvcc)
            folder = old_headers.cached(toolchain.require_tensorflow(), cuda)
        except (OSError, UserError) as error:
            sys.exit(f"tf1train: {error}")
        arguments = old_commands.mended(words, folder, cuda, by_nvcc=by_nvcc)
    # Python ignores these, and the compiler would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(compiler, [compiler, *arguments])


def _stand_ins() -> old_headers.Entries:
    nvcc = toolchain.wanted_nvcc()
    entries: old_headers.Entries = {}
    if nvcc:
        # Scripts take the folder above nvcc's for the toolkit.
        home = Path(nvcc).absolute().parents[1]
        entries |= {path.name: path for path in home.iterdir() if path.name != "bin"}
    found = {name: shutil.which(name) for name in _HOST_COMPILERS} | {"nvcc": nvcc}
    for name, compiler in found.items():
        if compiler:
            command = shlex.join([sys.executable, "-c", _START, compiler, nvcc or ""])
            entries[f"bin/{name}"] = f'#!/bin/sh\nTF1TRAIN_COMPAT= exec {command} "$0" "$@"\n'
    return entries
