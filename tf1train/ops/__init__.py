"""Differentiable image warps, and the same kernel for NumPy arrays."""

from typing import TYPE_CHECKING

from tf1train._lazy import lazy_exports

if TYPE_CHECKING:
    from tf1train.ops.arrays import warp_affine
    from tf1train.ops.geometry import invert_affine, transform_points
    from tf1train.ops.sampler import grid_sample, spatial_transformer
    from tf1train.ops.spline import thin_plate_spline

__all__ = [
    "grid_sample",
    "invert_affine",
    "spatial_transformer",
    "thin_plate_spline",
    "transform_points",
    "warp_affine",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "grid_sample": "sampler",
        "invert_affine": "geometry",
        "spatial_transformer": "sampler",
        "thin_plate_spline": "spline",
        "transform_points": "geometry",
        "warp_affine": "arrays",
    },
)
