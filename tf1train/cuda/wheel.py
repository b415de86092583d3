"""What the installed TensorFlow was built for, and on which GPUs its kernels can start."""

import contextlib
import re
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from tf1train.cuda.versions import Version, dotted, driver_for
from tf1train.native import toolchain
from tf1train.native.library import REBUILD_COMMAND
from tf1train.runtime import pip_command

_CONFIG = "include/third_party/gpus/cuda/cuda_config.h"
# TensorFlow registers no GPU unless it can open all of these: see TryDlopenCUDALibraries in XLA's
# dlopen_checker.cc. Each is named with the macro that holds its version.
_LIBRARIES = {
    "cudart": "CUDART",
    "cublas": "CUBLAS",
    "cublasLt": "CUBLAS",
    "cufft": "CUFFT",
    "cusolver": "CUSOLVER",
    "cusparse": "CUSPARSE",
    "cudnn": "CUDNN",
}
# Up to 2.20, the PTX of the generated kernels says `.target sm_90a`, which no later GPU compiles.
# Only `cuobjdump -ptx libtensorflow_cc.so.2` shows that: the build's own records say 90.
_FIRST_PORTABLE_PTX = (2, 21)


class Wheel(NamedTuple):
    cuda: Version
    # The compute capabilities for which every kernel has machine code.
    compiled: list[Version]
    # For this one, about 1,150 generated kernels, such as Add, Mul and Cast, exist only as PTX.
    ptx: Version | None
    libraries: list[str]

    @property
    def oldest(self) -> Version:
        return min([*self.compiled, *filter(None, [self.ptx])])

    def has_code_for(self, gpu: Version) -> bool:
        """Machine code also runs on later GPUs of its major version."""
        return any(code[0] == gpu[0] and code <= gpu for code in self.compiled)

    def __str__(self) -> str:
        targets = [f"sm_{major}{minor}" for major, minor in self.compiled]
        ptx = f", and PTX for {dotted(self.ptx)}" if self.ptx else ""
        return f"CUDA {dotted(self.cuda)}: {' '.join(targets)}{ptx}"


def installed() -> Wheel | None:
    """None if it has no CUDA, or does not tell. From 2.22 on, only a header tells."""
    found = toolchain.find_tensorflow()
    if not (tf.test.is_built_with_cuda() and found and (found.folder / _CONFIG).exists()):
        return None
    # Other people's builds fill the header in otherwise, and their sessions must still open.
    try:
        return _described_by((found.folder / _CONFIG).read_text(encoding="utf-8"))
    except (KeyError, ValueError):
        return None


def _described_by(header: str) -> Wheel:
    macros = dict(re.findall(r'#define TF_(\w+) "?([^"\n]*)', header))
    # The official wheels have PTX for their newest architecture, in place of machine code.
    *older, newest = re.findall(r"\d+", macros["CUDA_COMPUTE_CAPABILITIES"])
    assumed = [*(f"sm_{number}" for number in older), f"compute_{newest}"]
    targets = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", assumed)

    def of_kind(kind: str) -> list[Version]:
        numbers = re.findall(rf"{kind}_(\d+)", " ".join(targets))
        return [divmod(int(number), 10) for number in numbers]

    return Wheel(
        _version(macros["CUDA_VERSION"]),
        of_kind("sm"),
        max(of_kind("compute"), default=None),
        [f"lib{name}.so.{macros[f'{macro}_VERSION']}" for name, macro in _LIBRARIES.items()],
    )


def obstacle(wheel: Wheel, driver: Version, gpu: Version) -> str | None:
    """Why the kernels cannot start on a GPU of this compute capability, with the way out."""
    if wheel.has_code_for(gpu):
        return None
    this = f"TensorFlow {tf.__version__}"
    if not wheel.ptx or gpu < wheel.ptx:
        return (
            f"{this} has no kernels for compute capability {dotted(gpu)}. Its oldest are for "
            f"{dotted(wheel.oldest)}, so use another GPU, or a TensorFlow built for this one."
        )
    if gpu > wheel.ptx == (9, 0) and _version(tf.__version__) < _FIRST_PORTABLE_PTX:
        upgrade = pip_command("tensorflow[and-cuda]==2.22.*", "tf-keras==2.22.*")
        return (
            f"The kernels of {this} do not start on compute capability {dotted(gpu)}, which needs "
            f"TensorFlow {dotted(_FIRST_PORTABLE_PTX)} or later. Run `{upgrade}`, and then "
            f"`{REBUILD_COMMAND}` in tf1train's source folder."
        )
    # NVIDIA's compatibility between minor versions does not extend to PTX.
    if driver < wheel.cuda:
        return (
            f"On compute capability {dotted(gpu)}, the NVIDIA driver has to compile some kernels "
            f"of {this}. They need CUDA {dotted(wheel.cuda)}, and it supports only "
            f"{dotted(driver)}. Update the driver to {driver_for(wheel.cuda)}."
        )
    return None


def capabilities_of(gpus: list[tf.config.PhysicalDevice]) -> list[Version]:
    """Each once, in order."""
    found = set()
    for gpu in gpus:
        # TensorFlow may not know it, or may fail to parse it.
        with contextlib.suppress(KeyError, RuntimeError, ValueError):
            found.add(tf.config.experimental.get_device_details(gpu)["compute_capability"])
    return sorted(found)


def _version(text: str) -> Version:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)
