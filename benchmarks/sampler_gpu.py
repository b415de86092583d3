"""Builds the CUDA sampler, checks it against PyTorch, and times both. It needs no TensorFlow.

    python benchmarks/sampler_gpu.py           # with nvcc, a GPU and PyTorch's CUDA build
    python benchmarks/sampler_gpu.py --host    # on csrc/cuda_shim, to test this script

The design targets are twice PyTorch's speed, and a forward pass within 1.67 times a copy.
"""

import argparse
import ctypes
import itertools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from sampler_cases import HEADING, SHAPES, Shape, make_inputs, row, torch_passes
from torch.nn import functional

SOURCES = pathlib.Path(__file__).resolve().parents[1] / "csrc"
# In the order of the enums in csrc/sampler/problem.h.
ELEMENTS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
PADDINGS = ["zeros", "border", "reflection"]


class Problem(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_int64 * 6),
        ("element", ctypes.c_int),
        ("padding", ctypes.c_int),
        ("align_corners", ctypes.c_bool),
        ("affine", ctypes.c_bool),
        ("coordinates", ctypes.c_void_p),
    )


def build(folder: str, *, host: bool) -> ctypes.CDLL:
    if host:
        command = [os.environ.get("CXX", "c++"), "-fPIC", "-pthread", f"-I{SOURCES}/cuda_shim"]
        command += ["-O1", "-x", "c++"]
    else:
        command = ["nvcc", "-O3", "-arch=native", "-Xcompiler", "-fPIC"]
    command += [f"{SOURCES}/sampler/cuda/{name}" for name in ("sampler.cu", "c_api.cc")]
    command += ["-std=c++17", f"-I{SOURCES}", "-shared", "-o", f"{folder}/sampler.so"]
    subprocess.run(command, check=True)
    library = ctypes.CDLL(f"{folder}/sampler.so")
    library.workspace_bytes.restype = ctypes.c_size_t
    for name in ("sample", "images_grad", "coordinates_grad"):
        getattr(library, name).restype = ctypes.c_char_p
    return library


def our_passes(
    library: ctypes.CDLL, images: Any, coordinates: Any, grad: Any, mode: tuple[str, bool]
) -> dict[str, Any]:
    problem = Problem(
        (*images.shape, *grad.shape[1:3]),
        ELEMENTS.index(images.dtype),
        PADDINGS.index(mode[0]),
        mode[1],
        coordinates.ndim == 3,
        coordinates.data_ptr(),
    )
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if images.is_cuda else None)
    workspace = images.new_empty(library.workspace_bytes(ctypes.byref(problem)), dtype=torch.uint8)

    def call(function: Any, *tensors: Any) -> Any:
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
        if error := function(stream, ctypes.byref(problem), *pointers):
            sys.exit(f"The launch failed: {error.decode()}")
        return tensors[-1]

    def forward() -> Any:
        return call(library.sample, images, torch.empty_like(grad))

    def both() -> list[Any]:
        return [
            forward(),
            call(library.images_grad, grad, coordinates.new_empty(images.shape)),
            call(library.coordinates_grad, grad, images, workspace, torch.empty_like(coordinates)),
        ]

    return {"forward": forward, "both": both}


def check(library: ctypes.CDLL, device: str) -> int:
    """Compares values and gradients with PyTorch's in float64, and returns the number of cases."""
    modes = itertools.cycle(itertools.product(PADDINGS, [False, True]))
    cases = list(itertools.product([True, False], ELEMENTS, [1, 3, 19, 64]))
    for affine, dtype, channels in cases:
        padding, corners = mode = next(modes)
        arrays = make_inputs(Shape(2, 13, channels, 11 if device == "cpu" else 37))
        images, coordinates, grad = (torch.from_numpy(array).to(device) for array in arrays)
        images, grad = images.to(dtype), grad.to(dtype)
        size = list(grad.permute(0, 3, 1, 2).shape)
        coordinates = coordinates.to(torch.promote_types(dtype, torch.float32)) * 1.5
        if not affine:
            coordinates = functional.affine_grid(coordinates, size, corners).contiguous()

        leaves = [tensor.double().detach().requires_grad_() for tensor in (images, coordinates)]
        grid = functional.affine_grid(leaves[1], size, corners) if affine else leaves[1]
        # The gradient jumps at whole pixels, where rounding decides the side.
        pixel = grid.detach() * (6 if corners else 6.5)
        grad[((pixel - pixel.round()).abs() < 1e-3).any(-1)] = 0
        output = functional.grid_sample(
            leaves[0].permute(0, 3, 1, 2), grid, padding_mode=padding, align_corners=corners
        ).permute(0, 2, 3, 1)
        wanted = [output.detach(), *torch.autograd.grad(output, leaves, grad.double())]
        found = our_passes(library, images, coordinates, grad, mode)["both"]()
        for name, ours, theirs in zip(["output", "images", "theta"], found, wanted, strict=True):
            error = float((ours - theirs).abs().max() / theirs.abs().max())
            if not error < 200 * torch.finfo(coordinates.dtype).eps + torch.finfo(ours.dtype).eps:
                sys.exit(f"{name} is off by {error:.1e}: {dtype}, {channels=}, {affine=}, {mode}")
    return len(cases)


def milliseconds(call: Callable[[], Any], device: str, repeats: int) -> float:
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    call()
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) * 1e3 / repeats


def time_shape(library: ctypes.CDLL, shape: Shape, device: str) -> str:
    images, theta, grad = (torch.from_numpy(array).to(device) for array in make_inputs(shape))
    passes = our_passes(library, images, theta, grad, ("zeros", False))
    passes |= torch_passes(images, theta, grad, shape)
    count, repeats = (5, 50) if device == "cuda" else (1, 1)
    rounds = [
        {name: milliseconds(call, device, repeats) for name, call in passes.items()}
        for _ in range(count)
    ]
    return row(shape, {name: statistics.median(ms[name] for ms in rounds) for name in passes})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--host", action="store_true", help="emulate the GPU, on tiny shapes")
    parser.add_argument("--shape", type=Shape.parse, action="append", help="as 32,224,3,224")
    options = parser.parse_args()
    if not options.host and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU. --host runs the kernels through the host shim.")
    device = "cpu" if options.host else "cuda"
    with tempfile.TemporaryDirectory() as folder:
        library = build(folder, host=options.host)
    where = "the host shim, so times mean nothing" if options.host else torch.cuda.get_device_name()
    print(f"{check(library, device)} cases match PyTorch {torch.__version__}, on {where}.")
    print(HEADING)
    for shape in options.shape or ([Shape(2, 12, 3, 8)] if options.host else SHAPES):
        print(time_shape(library, shape, device), flush=True)


if __name__ == "__main__":
    main()
