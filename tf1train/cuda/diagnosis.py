"""Finds the first thing that keeps TensorFlow from the GPUs, in the order in which it meets them.

TensorFlow itself only logs that it found none, mostly without the cause, and then takes the CPU.
"""

import importlib.util
import os
import re
import shlex
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.cuda import driver, wheel
from tf1train.cuda.versions import Version, dotted, driver_for
from tf1train.io.text import printable
from tf1train.runtime import pip_command

# CUDA reads its list up to the first entry that is no GPU, so "", "-1" and "none" all hide them.
_NAMES_A_GPU = re.compile(r"\s*(\d|GPU-|MIG-)")
_WITH_CUDA = "tensorflow[and-cuda]"
_NO_DEVICE, _INVALID_DEVICE = 100, 101
# Results of cuInit, from cuda.h.
_START_FAILURES = {
    34: "The libcuda.so.1 that loads is the toolkit's stub. Take its `stubs` folder off "
    "LD_LIBRARY_PATH.",
    802: "The NVIDIA driver is not ready. A machine with NVSwitch needs "
    "`sudo systemctl start nvidia-fabricmanager`.",
    803: "NVIDIA's libraries and its kernel module are of different versions. After an update of "
    "the driver, reboot. Otherwise take CUDA's `compat` folder off LD_LIBRARY_PATH.",
    804: "These GPUs do not work with CUDA's forward-compatibility library. Remove the package "
    "cuda-compat, or after an update of the driver, reboot.",
    999: "The NVIDIA driver does not start, as can happen after a suspend. Try "
    "`sudo rmmod nvidia_uvm; sudo modprobe nvidia_uvm`, or reboot.",
}
_NOT_GIVEN = (
    "This container was given no GPU. Start it with `docker run --gpus all` or "
    "`apptainer run --nv`, or ask its scheduler for one."
)


def obstacle() -> str | None:
    """None if all is well. This settles which GPUs TensorFlow sees, so ask only once it has."""
    if gpus := tf.config.get_visible_devices("GPU"):
        return _why_kernels_cannot_start(wheel.capabilities_of(gpus))
    return why_no_gpu()


def why_no_gpu() -> str | None:
    """None also if the machine has no NVIDIA driver, or if the user has hidden the GPUs."""
    if are_hidden() or not driver.is_installed() or tf.config.list_physical_devices("GPU"):
        return None
    return (
        _fault_of_the_machine()
        or _fault_of_the_build()
        or _fault_at_the_start()
        or _missing_libraries()
        or _why_kernels_cannot_start(driver.capabilities())
        or "The NVIDIA driver works, but TensorFlow takes none of its GPUs. Set "
        "TF_CPP_MIN_LOG_LEVEL=0 to see what it says."
    )


def are_hidden() -> bool:
    in_a_container = os.environ.get("NVIDIA_VISIBLE_DEVICES") == "none"
    return in_a_container or not _NAMES_A_GPU.match(os.environ.get("CUDA_VISIBLE_DEVICES", "0"))


def reinstall_command(name: str) -> str:
    """Removing either distribution takes the files of both."""
    removal = pip_command("-y", "tensorflow", "tensorflow-cpu", action="uninstall")
    return f"{removal} && {pip_command(f'{name}=={tf.__version__}')}"


def _fault_of_the_machine() -> str | None:
    if driver.is_container() and not driver.has_device_files():
        return _NOT_GIVEN
    if not driver.is_running():
        return (
            "NVIDIA's kernel module is not loaded, as after an update of Linux or under Secure "
            "Boot. Run `sudo modprobe nvidia`, and reinstall the driver if that fails."
        )
    if driver.loads(driver.LIBRARY):
        return None
    absent = f"The NVIDIA driver's {driver.LIBRARY} does not load."
    if driver.is_wsl():
        return f"{absent} Run `{_on_the_path([Path(driver.WSL_LIBRARY).parent])}`."
    if driver.is_container():
        return (
            f"{absent} Start the container with `docker run --gpus all -e "
            "NVIDIA_DRIVER_CAPABILITIES=compute,utility` or `apptainer run --nv`."
        )
    return f"{absent} Install it: it is libnvidia-compute on Ubuntu, and libcuda1 on Debian."


def _fault_of_the_build() -> str | None:
    if not tf.test.is_built_with_cuda():
        return f"This TensorFlow was built for CPUs only. Run `{reinstall_command(_WITH_CUDA)}`."
    built, supported = wheel.installed(), driver.driver_version()
    # A stub tells no version, and `_fault_at_the_start` names it.
    if built and 0 < supported[0] < built.cuda[0]:
        where = " Under WSL, that is the driver of Windows." if driver.is_wsl() else ""
        return (
            f"TensorFlow needs CUDA {built.cuda[0]}, and the NVIDIA driver supports only "
            f"{dotted(supported)}. Update it to {driver_for(built.cuda)}.{where}"
        )
    return None


def _fault_at_the_start() -> str | None:
    result = driver.start()
    if result == 0:
        return None
    if result in _START_FAILURES:
        return _START_FAILURES[result]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen and result in (_NO_DEVICE, _INVALID_DEVICE):
        return (
            f"CUDA_VISIBLE_DEVICES is {printable(chosen)}, which does not fit the GPUs that "
            "`nvidia-smi -L` lists. Change it, also where the program or its script sets it."
        )
    if result != _NO_DEVICE:
        return f"The NVIDIA driver does not start: cuInit gives error {result}. Try `nvidia-smi`."
    if driver.is_wsl():
        return (
            "The NVIDIA driver finds no GPU. Under WSL, Windows provides the driver: remove any "
            "that was installed in Linux, and run `wsl --shutdown` in Windows."
        )
    return (
        "The NVIDIA driver offers this process no GPU. On a cluster, ask for one, as with "
        "`srun --gpus=1`. Otherwise see what `nvidia-smi` says."
    )


def _missing_libraries() -> str | None:
    """TensorFlow has tried each by now, so any that it found is loaded."""
    built = wheel.installed()
    missing = [name for name in built.libraries if not driver.loads(name)] if built else []
    if not missing:
        return None
    places = [_folder_from_pip(name) for name in missing]
    # TensorFlow 2.21 leaves cuSOLVER's folder out of its search path.
    if all(places):
        folders = sorted(set(filter(None, places)))
        return f"TensorFlow does not find {', '.join(missing)}. Run `{_on_the_path(folders)}`."
    command = pip_command(f"{_WITH_CUDA}=={tf.__version__}")
    return f"CUDA's libraries are missing: {', '.join(missing)}. Run `{command}`."


def _folder_from_pip(library: str) -> Path | None:
    spec = importlib.util.find_spec("nvidia")
    for root in (spec.submodule_search_locations or ()) if spec else ():
        for found in Path(root).glob(f"*/lib/{library}"):
            return found.parent
    return None


def _on_the_path(folders: list[Path]) -> str:
    joined = shlex.quote(os.pathsep.join(map(str, folders)))
    # An empty entry would stand for the working folder.
    rest = ":$LD_LIBRARY_PATH" if os.environ.get("LD_LIBRARY_PATH") else ""
    return f"export LD_LIBRARY_PATH={joined}{rest}"


def _why_kernels_cannot_start(gpus: list[Version]) -> str | None:
    if not (built := wheel.installed()):
        return None
    obstacles = (wheel.obstacle(built, driver.driver_version(), gpu) for gpu in gpus)
    return next(filter(None, obstacles), None)
