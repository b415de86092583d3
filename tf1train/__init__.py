"""TensorFlow 1 style training on current TensorFlow."""

from typing import TYPE_CHECKING

from tf1train._lazy import lazy_exports

if TYPE_CHECKING:
    from tf1train import data, layers, models, ops, optimizers
    from tf1train.ops import (
        grid_sample,
        invert_affine,
        spatial_transformer,
        thin_plate_spline,
        transform_points,
    )

__version__ = "0.1.0"

__all__ = [
    "data",
    "grid_sample",
    "invert_affine",
    "layers",
    "models",
    "ops",
    "optimizers",
    "spatial_transformer",
    "thin_plate_spline",
    "transform_points",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "data": "data",
        "layers": "layers",
        "models": "models",
        "ops": "ops",
        "optimizers": "optimizers",
        "grid_sample": "ops",
        "invert_affine": "ops",
        "spatial_transformer": "ops",
        "thin_plate_spline": "ops",
        "transform_points": "ops",
    },
)
