"""`tf.sysconfig` gives `build-op`'s headers, in which old ops find their names."""

from pathlib import Path

from tf1train.compat.patches import replaced
from tf1train.native import old_headers, toolchain
from tf1train.native.toolchain import Cuda


def get_lib() -> str:
    return str(_folder(_toolkit()))


def get_include() -> str:
    return str(_folder(_toolkit()) / "include")


def get_compile_flags() -> list[str]:
    cuda = _toolkit()
    return [*old_headers.compile_flags(_folder(cuda), cuda), toolchain.STANDARD]


def get_link_flags() -> list[str]:
    return old_headers.link_flags(_folder(_toolkit()))


def _toolkit() -> Cuda | None:
    return toolchain.usable_cuda(toolchain.wanted_nvcc())


def _folder(cuda: Cuda | None) -> Path:
    return old_headers.cached(toolchain.require_tensorflow(), cuda)


PATCHES = [
    replaced(f"{module}:{function.__name__}", "Old ops need the old headers.", function)
    for module in ("tensorflow._api.v2.compat.v1.sysconfig", "tensorflow.python.platform.sysconfig")
    for function in (get_lib, get_include, get_compile_flags, get_link_flags)
]
