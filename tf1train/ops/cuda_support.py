"""Whether the library's CUDA kernels can start on this machine, by NVIDIA's compatibility rules.

It asks only for versions, so it opens no GPU.
"""

import tensorflow.compat.v1 as tf

from tf1train.cuda.driver import driver_version as driver_version
from tf1train.cuda.versions import Version, dotted, driver_for
from tf1train.cuda.wheel import capabilities_of
from tf1train.native.library import REBUILD_COMMAND, Build

# For each major version of CUDA, the oldest GPU that it compiles for.
_TOOLKITS = {12: (5, 0), 13: (7, 5)}
# The first toolkit that compiles for each recent compute capability.
_FIRST_TOOLKIT = {
    (10, 0): "12.8",
    (10, 3): "12.9",
    (11, 0): "13.0",
    (12, 0): "12.8",
    (12, 1): "12.9",
}


def why_kernels_cannot_start(build: Build) -> str | None:
    """The obstacle on one of the visible GPUs and its fix, or None if there is none."""
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return None
    return obstacle(build, driver_version(), capabilities_of(gpus))


def obstacle(build: Build, driver: Version, capabilities: list[Version]) -> str | None:
    if not build.cuda:
        return f"The native sampler has no CUDA kernels. {_rebuild(driver, capabilities)}"
    major, minor = map(int, build.cuda.split(".")[:2])
    compiled = [divmod(int(architecture), 10) for architecture in build.architectures]
    for gpu in capabilities:
        # Machine code runs on later GPUs of its major version. PTX, which is there for the newest
        # architecture, runs on any later GPU, but the driver must be as new as the toolkit.
        has_code = any(code[0] == gpu[0] and code <= gpu for code in compiled)
        if not has_code and not (max(compiled) <= gpu and driver >= (major, minor)):
            return (
                f"The native sampler's CUDA {build.cuda} kernels were not compiled for compute "
                f"capability {dotted(gpu)}. {_rebuild(driver, capabilities)}"
            )
    if driver[0] >= major:
        return None
    found = f"supports only CUDA {dotted(driver)}" if driver[0] else "was not found"
    newer = driver_for((major, 0))
    otherwise = f" To keep this driver instead: {_rebuild(driver, capabilities)}"
    return (
        f"The native sampler was built with CUDA {build.cuda}, but the NVIDIA driver {found}. "
        f"Update the driver to {newer}.{otherwise if driver[0] in _TOOLKITS else ''}"
    )


def _rebuild(driver: Version, capabilities: list[Version]) -> str:
    """Names a toolkit that suits both the driver and the GPUs."""
    fitting = [
        major
        for major, oldest in _TOOLKITS.items()
        if major <= driver[0] and all(oldest <= gpu for gpu in capabilities)
    ]
    major = str(max(fitting, default=min(_TOOLKITS)))
    first = max((_FIRST_TOOLKIT.get(gpu, "") for gpu in capabilities), default="")
    which = f" ({first} or later)" if first.startswith(major) else ""
    listed = ",".join(f"{gpu[0]}{gpu[1]}" for gpu in capabilities)
    settings = "CUDA_HOME=FOLDER" + (f" TF1TRAIN_CUDA_ARCHS={listed}" if listed else "")
    return (
        f"Install a CUDA {major} toolkit{which} with nvcc in some FOLDER, and rebuild in the "
        f"source folder with `{settings} {REBUILD_COMMAND}` (see BUILD.md)."
    )
