"""What the machine and NVIDIA's driver say of the GPUs, apart from TensorFlow."""

import contextlib
import ctypes
import os
from pathlib import Path

from tf1train.cuda.versions import Version

LIBRARY = "libcuda.so.1"
DEVICE = "/dev/nvidiactl"
# A container has the host's kernel, so it sees this even if it was given no GPU.
KERNEL_MODULE = "/proc/driver/nvidia/version"
# Windows provides it. /dev/dxg alone says nothing, since every make of GPU has that.
WSL_LIBRARY = "/usr/lib/wsl/lib/libcuda.so.1"
WSL_DEVICE = "/dev/dxg"
PCI_DEVICES = "/sys/bus/pci/devices"
_CONTAINER_MARKS = (
    "/.dockerenv",
    "/run/.containerenv",
    "/.singularity.d",
    "/run/secrets/kubernetes.io",
)
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_MAJOR, _MINOR = 75, 76


def is_installed() -> bool:
    """The library alone does not count: a cluster's nodes have it whether or not they have GPUs."""
    return is_running() or (_has_card() and loads(LIBRARY))


def is_running() -> bool:
    return any(map(os.path.exists, (DEVICE, KERNEL_MODULE, WSL_LIBRARY)))


def has_device_files() -> bool:
    return os.path.exists(DEVICE) or os.path.exists(WSL_DEVICE)


def is_wsl() -> bool:
    return os.path.exists(WSL_LIBRARY)


def is_container() -> bool:
    return any(map(os.path.exists, _CONTAINER_MARKS))


def loads(library: str) -> bool:
    """Also true of one that the process has already loaded from any folder."""
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def driver_version() -> Version:
    """The newest CUDA that the driver supports, or 0.0 if there is no driver."""
    number = ctypes.c_int(0)
    with contextlib.suppress(OSError):
        ctypes.CDLL(LIBRARY).cuDriverGetVersion(ctypes.byref(number))
    return number.value // 1000, number.value % 1000 // 10


def start() -> int:
    """The result of cuInit. TensorFlow has made the same call by then, and only logged it."""
    return int(ctypes.CDLL(LIBRARY).cuInit(0))


def capabilities() -> list[Version]:
    """Of each GPU that the driver offers to this process. Call it after `start`."""
    library = ctypes.CDLL(LIBRARY)

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int(0)
        getattr(library, function)(ctypes.byref(answer), *arguments)
        return answer.value

    devices = [ask("cuDeviceGet", number) for number in range(ask("cuDeviceGetCount"))]
    return [
        (ask("cuDeviceGetAttribute", _MAJOR, device), ask("cuDeviceGetAttribute", _MINOR, device))
        for device in devices
    ]


def _has_card() -> bool:
    try:
        return any(
            (device / "vendor").read_text().startswith(_NVIDIA)
            and (device / "class").read_text().startswith(_DISPLAY_CLASS)
            for device in Path(PCI_DEVICES).iterdir()
        )
    except OSError:
        return False
