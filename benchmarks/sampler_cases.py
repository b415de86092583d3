"""The shapes, inputs and PyTorch calls that the sampler's CPU and GPU benchmarks share."""

from typing import Any, NamedTuple

import numpy as np


class Shape(NamedTuple):
    batch: int
    side: int
    channels: int
    out_side: int

    @classmethod
    def parse(cls, text: str) -> "Shape":
        return cls(*map(int, text.split(",")))

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    @property
    def copied_elements(self) -> int:
        """The size of a copy that reads and writes as much in all as the forward pass."""
        return self.batch * self.channels * (self.side**2 + self.out_side**2) // 2


SHAPES = [
    Shape(256, 40, 1, 28),
    Shape(32, 224, 3, 224),
    Shape(32, 56, 64, 56),
    Shape(1, 2048, 3, 2048),
    Shape(1, 1500, 1, 1500),
    Shape(64, 96, 2, 96),
    Shape(32, 112, 5, 112),
    Shape(32, 64, 19, 64),
    Shape(32, 256, 3, 64),
]


def make_inputs(shape: Shape) -> tuple[Any, Any, Any]:
    """NHWC images, theta and an output gradient. Maps turn by up to 30°, zoom and shift."""
    random = np.random.default_rng(0)
    batch, side, channels, out_side = shape
    angle, zoom, x, y = random.uniform(
        [-np.pi / 6, 0.8, -0.1, -0.1], [np.pi / 6, 1.1, 0.1, 0.1], (batch, 4)
    ).T
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    return (
        random.random((batch, side, side, channels), np.float32),
        np.stack([cos, -sin, x, sin, cos, y], 1).reshape(-1, 2, 3).astype(np.float32),
        random.random((batch, out_side, out_side, channels), np.float32),
    )


def torch_passes(images: Any, theta: Any, grad: Any, shape: Shape) -> dict[str, Any]:
    """A copy, and PyTorch's two passes in each layout, from NHWC tensors converted beforehand."""
    import torch
    from torch.nn import functional

    def sample(images: Any, theta: Any) -> Any:
        size = [shape.batch, shape.channels, shape.out_side, shape.out_side]
        grid = functional.affine_grid(theta, size, align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False)

    def in_layout(name: str, layout: Any) -> dict[str, Any]:
        x, dy = (t.permute(0, 3, 1, 2).contiguous(memory_format=layout) for t in (images, grad))
        leaves = [t.detach().requires_grad_() for t in (x, theta)]
        return {
            f"{name} forward": lambda: sample(x, theta),
            f"{name} both": lambda: torch.autograd.grad(sample(*leaves), leaves, dy),
        }

    source, target = torch.rand(2, shape.copied_elements, device=images.device)
    return {
        "copy": lambda: target.copy_(source),
        **in_layout("nchw", torch.contiguous_format),
        **in_layout("nhwc", torch.channels_last),
    }


HEADING = (
    "Times in ms: forward / forward with both gradients.\n\n"
    "| N, side, channels, output side | tf1train | PyTorch | Speed-up | Copy | Forward ÷ copy |\n"
    "|---|---|---|---|---|---|"
)


def row(shape: Shape, ms: dict[str, float]) -> str:
    """A line of the table, from the times of our "forward" and "both" and of `torch_passes`."""
    forward, both = (min(ms[f"nchw {name}"], ms[f"nhwc {name}"]) for name in ("forward", "both"))
    return (
        f"| {shape} | {ms['forward']:.3g} / {ms['both']:.3g} | {forward:.3g} / {both:.3g} "
        f"| {forward / ms['forward']:.1f} / {both / ms['both']:.1f} "
        f"| {ms['copy']:.2g} | {ms['forward'] / ms['copy']:.1f} |"
    )
