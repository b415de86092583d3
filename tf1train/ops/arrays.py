"""The CPU kernels on NumPy arrays, without TensorFlow."""

import importlib
from typing import Any

import numpy as np
import numpy.typing as npt

from tf1train.cores import usable_cores
from tf1train.ops import options

# In the order of `Element` in csrc/sampler/problem.h.
ELEMENTS = ("float32", "float64", "float16", "bfloat16")


def warp_affine(
    images: npt.ArrayLike,
    theta: npt.ArrayLike,
    out_size: tuple[int, int],
    *,
    padding: str = "zeros",
    align_corners: bool = False,
    legacy: bool = False,
    num_threads: int | None = None,
) -> npt.NDArray[Any]:
    """`spatial_transformer` for NumPy arrays. Other Python threads run meanwhile.

    The result has the type of `images`; uint8 is sampled in float32 and rounded. `num_threads`
    defaults to the cores that this process may use, and never changes the result.
    """
    padding = options.resolve_padding(padding, align_corners=align_corners, legacy=legacy)
    height, width = map(options.checked_side, options.size_pair(out_size))
    if num_threads is not None and num_threads < 1:
        raise ValueError(f"num_threads must be at least 1, not {num_threads}.")
    images = np.asarray(images)
    if images.ndim != 4:
        raise ValueError(f"images must be [batch, height, width, channels], not {images.shape}.")
    element = "float32" if images.dtype == np.uint8 else images.dtype.name
    if element not in ELEMENTS:
        raise TypeError(f"images must be floating point or uint8, not {images.dtype}.")
    theta = np.require(theta, np.float64 if element == "float64" else np.float32, ["C", "A"])
    if theta.shape[1:] not in ((6,), (2, 3)):
        raise ValueError(f"theta must be [batch, 2, 3] or [batch, 6], not {theta.shape}.")
    if len(theta) != len(images):
        raise ValueError(
            f"Batch sizes must be equal, but there are {len(images)} in images "
            f"and {len(theta)} in theta."
        )
    output = np.empty((len(images), height, width, images.shape[3]), element)
    kernels = cpu_module().Kernels(
        element=ELEMENTS.index(element),
        padding=options.PADDINGS.index(padding),
        align_corners=bool(align_corners),
        threads=num_threads or usable_cores(),
    )
    kernels.sample(np.require(images, element, ["C", "A"]), theta.reshape(-1, 2, 3), output)
    return np.rint(output, out=output).astype(np.uint8) if images.dtype == np.uint8 else output


def cpu_module() -> Any:
    try:
        return importlib.import_module("tf1train.ops._sampler_cpu")
    except ImportError as error:
        raise RuntimeError(
            f"warp_affine needs the compiled kernels ({error}). "
            "Install a C++17 compiler and reinstall tf1train (see BUILD.md)."
        ) from None
