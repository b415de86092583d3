"""The GPU check's file for a bug report. It holds what was shown, and nothing of who ran it."""

import contextlib
import getpass
import importlib.metadata
import os
import re
import socket
import sys
from pathlib import Path

import tf1train
from tf1train.cuda import driver
from tf1train.errors import UserError
from tf1train.io import outputs
from tf1train.io.text import printable

_HEADING = "Report of `tf1train doctor --gpu_check`"
_PACKAGES = ("tensorflow", "tf-keras", "tf_keras", "keras", "numpy", "nvidia")
# Named one by one, since any other might hold a secret.
_SETTINGS = (
    "CUDA_HOME",
    "CUDA_MODULE_LOADING",
    "CUDA_VISIBLE_DEVICES",
    "NCCL_P2P_DISABLE",
    "NVIDIA_TF32_OVERRIDE",
    "TF1TRAIN_CUDA_ARCHS",
    "TF1TRAIN_KERNELS",
    "TF1TRAIN_TF32",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TF_GPU_ALLOCATOR",
    "TF_XLA_FLAGS",
    "XLA_FLAGS",
)
_LOG_LINES, _LONGEST_LINE = 60, 400
_IDENTIFIERS = {
    r"\b(GPU|MIG)-[0-9a-f]{8}[-0-9a-f]*": r"\1-<id>",
    # NCCL logs an address with its port. Without one, four numbers are mostly a version.
    r"\b(?!127\.)\d{1,3}(\.\d{1,3}){3}(?=[:<]\d)": "<address>",
    r"(?<=://)[^/\s]*@": "",
}


class Report:
    """Prints lines, and keeps them for the file."""

    def __init__(self, path: Path | None) -> None:
        if path and path.is_dir():
            raise UserError(f"{path} is a folder. Name a file with --gpu_check_report.")
        if path and path.is_file() and not _may_be_replaced(path):
            raise UserError(f"{path} is no earlier report. Name another with --gpu_check_report.")
        self._path = path
        self._shown: list[str] = []
        self._logs: list[str] = []

    def say(self, text: str = "") -> None:
        print(text, flush=True)
        self._shown.append(text)

    def attach(self, part: str, log: str) -> None:
        lines = [line[:_LONGEST_LINE] for line in anonymous(log).splitlines()[-_LOG_LINES:]]
        self._logs += ["", f"The end of the output of: {part}", *map(printable, lines)]

    def write(self) -> None:
        if self._path is None:
            return
        details = anonymous("\n".join([*self._shown, "", "Packages and settings:", *_details()]))
        with outputs.replacing_file(self._path) as file:
            text = "\n".join([_HEADING, "", details, *self._logs, ""])
            file.write(text.encode(errors="replace"))
        print(f"\nWrote {printable(str(self._path))}, which you can attach to a bug report.")


def anonymous(text: str) -> str:
    """Without the folders, names and numbers that tell whose machine this is."""
    folders = {
        os.getcwd(): "<folder>",
        os.path.expanduser("~"): "<home>",
        str(Path(tf1train.__file__).parent): "<tf1train>",
        sys.prefix: "<python>",
    }
    for folder in sorted(folders.keys() - {"/"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w>]){re.escape(folder)}(?![\w-])", folders[folder], text)
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    # A container may run under a number that has no name.
    with contextlib.suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    for name in filter(None, names):
        text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", names[name], text)
    for pattern, replacement in _IDENTIFIERS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _may_be_replaced(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEADING)) in (b"", _HEADING.encode())


def _details() -> list[str]:
    installed = {each.name or "": each.version for each in importlib.metadata.distributions()}
    lines = [
        f"{name} {installed[name]}" for name in sorted(installed) if name.startswith(_PACKAGES)
    ]
    with contextlib.suppress(OSError):
        # The rest of the line names the machine that built the module.
        versions = re.findall(r"\d+\.\d[\d.]*", Path(driver.KERNEL_MODULE).read_text())
        lines += [f"NVIDIA kernel module {version}" for version in versions[:1]]
    lines += ["Under WSL"] if driver.is_wsl() else []
    lines += ["In a container"] if driver.is_container() else []
    return lines + [
        f"{name}={printable(os.environ[name])}" for name in _SETTINGS if name in os.environ
    ]
