"""Bilinear sampling along an affine map or a grid."""

import functools
import logging
from typing import Any

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from tf1train.ops import arguments, library, native, options, reference

_logger = logging.getLogger(__name__)


def spatial_transformer(
    images: Any,
    theta: Any,
    out_size: Any,
    *,
    padding: str = "zeros",
    align_corners: bool = False,
    legacy: bool = False,
    impl: str = "auto",
) -> tf.Tensor:
    """Warps each image by its affine map, with gradients for both.

    Args:
        images: [N, H, W, C] in float32, float64, float16 or bfloat16.
        theta: [N, 2, 3] or [N, 6]. It maps the output's (x, y, 1) to the input's (x, y), both
            in [-1, 1].
        out_size: (height, width), as integers or tensors.
        padding: what lies outside the image: "zeros", "border" or "reflection".
        align_corners: whether -1 and 1 are the centres of the edge pixels, or their outer edges.
        legacy: reproduces lmdis-rep's transformer, for weights that were trained with it.
        impl: "native" is the compiled op, and raises RuntimeError if that is unavailable.
            "reference" uses ordinary ops. "auto" is the compiled op wherever it can run.

    Returns:
        [N, height, width, C] in the type of `images`. A sample at a NaN or infinite coordinate
        is 0 and passes no gradient.
    """
    padding = options.resolve_padding(padding, align_corners=align_corners, legacy=legacy)
    with tf.name_scope("spatial_transformer"):
        images = arguments.as_images(images)
        theta = arguments.as_theta(theta, arguments.compute_dtype(images.dtype))
        arguments.check_same_batch(images=images, theta=theta)
        return _implementation(impl)(
            images,
            theta,
            arguments.as_out_size(out_size),
            affine=True,
            padding=padding,
            align_corners=bool(align_corners),
        )


def grid_sample(
    images: Any,
    grid: Any,
    *,
    padding: str = "zeros",
    align_corners: bool = False,
    impl: str = "auto",
) -> tf.Tensor:
    """Samples `images` at `grid`, [N, height, width, 2] of (x, y), as `spatial_transformer`."""
    padding = options.resolve_padding(padding, align_corners=align_corners)
    with tf.name_scope("grid_sample"):
        images = arguments.as_images(images)
        grid = arguments.as_real(grid, arguments.compute_dtype(images.dtype))
        grid = arguments.shaped(grid, "grid", [None, None, None, 2], "[batch, height, width, 2]")
        arguments.check_same_batch(images=images, grid=grid)
        _, height, width = arguments.sizes(grid, 3)
        return _implementation(impl)(
            images,
            grid,
            (height, width),
            affine=False,
            padding=padding,
            align_corners=bool(align_corners),
        )


def _implementation(impl: str) -> Any:
    options.check_impl(impl)
    if impl == "native":
        return native.sample
    # XLA cannot compile a custom op.
    if impl == "reference" or tf2.__internal__.get_enclosing_xla_context() is not None:
        return reference.sample
    reason = why_not_native()
    if reason:
        _warn_once(reason)
    return reference.sample if reason else native.sample


def why_not_native() -> str | None:
    """Why `impl="auto"` takes the reference here, and what to do, or None if it does not."""
    try:
        _, build = library.load(library.PATH)
    except library.UnavailableError as error:
        return str(error)
    if not build.cuda and tf.config.get_visible_devices("GPU"):
        return f"The native sampler has no CUDA kernels: put nvcc on PATH. {library.REBUILD}"
    return None


@functools.cache
def _warn_once(reason: str) -> None:
    _logger.warning("Using the slower reference sampler. %s", reason)
