"""`contrib.image`: warps, colour changes and the matching of boxes.

A projective map is eight numbers that take the output's pixels to the input's. The colour changes
are made in the YIQ space, where hue and saturation are linear.
"""

from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.ops import arguments
from tf1train.ops.contrib import adjust_hsv_in_yiq, bipartite_match
from tf1train.ops.geometry import invert_affine, pixel_centres
from tf1train.ops.options import Mode
from tf1train.ops.sampler import sample_at_grid, sample_by_theta

__all__ = [
    "angles_to_projective_transforms",
    "bipartite_match",
    "compose_transforms",
    "dense_image_warp",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "transform",
    "translate",
    "translations_to_projective_transforms",
]

_MODES = {
    "NEAREST": Mode(interpolation="nearest_away", pixels=True),
    "BILINEAR": Mode(pixels=True),
}
# The axes that an image of each rank lacks.
_MISSING_AXES = {2: [0, 3], 3: [0], 4: []}
_EDGE = Mode("flow", pixels=True)


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Takes one map for all images, or one each. The maps get no gradient."""
    if (mode := _MODES.get(interpolation.upper())) is None:
        raise ValueError(f"interpolation must be 'NEAREST' or 'BILINEAR', not {interpolation!r}.")
    with tf.name_scope(name, "transform"):
        given = tf.convert_to_tensor(images, name="images")
        batch = _as_batch(given)
        count, *size = arguments.sizes(batch, 3)
        theta = tf.broadcast_to(flat_transforms_to_matrices(transforms), [count, 3, 3])
        out_size = size if output_shape is None else output_shape
        if batch.dtype.is_floating:
            warped = _warp_with_inverse_as_gradient(batch, theta, out_size, mode)
        else:
            pixels = batch if mode.nearest else tf.cast(batch, tf.float32)
            warped = tf.cast(sample_by_theta(pixels, theta, out_size, mode), batch.dtype)
        missing = _MISSING_AXES[given.shape.rank]
        return tf.squeeze(warped, missing) if missing else warped


def rotate(
    images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Turns anticlockwise about the centre, by radians."""
    with tf.name_scope(name, "rotate"):
        images = tf.convert_to_tensor(images, name="images")
        _, height, width = arguments.sizes(_as_batch(images), 3)
        maps = angles_to_projective_transforms(angles, height, width)
        return transform(images, maps, interpolation)


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Moves right and down by (dx, dy)."""
    with tf.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> tf.Tensor:
    with tf.name_scope(name, "angles_to_projective_transforms"):
        angles = _as_rows(angles, "angles", [])
        x, y = ((tf.cast(side, tf.float32) - 1) / 2 for side in (image_width, image_height))
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        shift_x, shift_y = x - (cos * x - sin * y), y - (sin * x + cos * y)
        return tf.stack([cos, -sin, shift_x, sin, cos, shift_y, zero, zero], axis=1)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> tf.Tensor:
    with tf.name_scope(name, "translations_to_projective_transforms"):
        x, y = tf.unstack(_as_rows(translations, "translations", [2]), 2, axis=1)
        one, zero = tf.ones_like(x), tf.zeros_like(x)
        return tf.stack([one, zero, -x, zero, one, -y, zero, zero], axis=1)


def compose_transforms(*transforms: Any) -> tf.Tensor:
    """One map that warps an image as these do, one after the other."""
    if not transforms:
        raise ValueError("compose_transforms needs at least one transform.")
    with tf.name_scope("compose_transforms"):
        product, *later = map(flat_transforms_to_matrices, transforms)
        for matrices in later:
            # Not a matmul, which a GPU would round to TensorFloat-32.
            product = tf.reduce_sum(product[..., None] * matrices[:, None], axis=2)
        return matrices_to_flat_transforms(product)


def flat_transforms_to_matrices(transforms: Any) -> tf.Tensor:
    with tf.name_scope("flat_transforms_to_matrices"):
        rows = _as_rows(transforms, "transforms", [8])
        return tf.reshape(tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> tf.Tensor:
    with tf.name_scope("matrices_to_flat_transforms"):
        rows = tf.reshape(_as_rows(transform_matrices, "transform_matrices", [3, 3]), [-1, 9])
        return rows[:, :8] / rows[:, 8:]


def _warp_with_inverse_as_gradient(
    images: tf.Tensor, theta: tf.Tensor, out_size: Any, mode: Mode
) -> tf.Tensor:
    """Not the true gradient unless the map keeps areas, but what old programs were tuned with."""
    theta = tf.stop_gradient(theta)

    @tf.custom_gradient
    def warp(pixels: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def warp_back(grad: tf.Tensor) -> tf.Tensor:
            size = arguments.sizes(pixels, 3)[1:]
            return _warp_with_inverse_as_gradient(grad, invert_affine(theta), size, mode)

        return sample_by_theta(pixels, theta, out_size, mode), warp_back

    return warp(images)


def _as_batch(images: tf.Tensor) -> tf.Tensor:
    if images.shape.rank not in _MISSING_AXES:
        raise TypeError(f"images must be known to have 2, 3 or 4 axes, not shape {images.shape}.")
    for axis in _MISSING_AXES[images.shape.rank]:
        images = tf.expand_dims(images, axis)
    return images


def _as_rows(value: Any, name: str, row: list[int]) -> tf.Tensor:
    """One or several of shape `row`, as several."""
    tensor = arguments.as_real(value, tf.float32)
    if not any(tensor.shape.is_compatible_with(shape) for shape in (row, [None, *row])):
        raise ValueError(f"{name} must have shape {row}, or one such an image, not {tensor.shape}.")
    return tf.reshape(tensor, [-1, *row])


def dense_image_warp(image: Any, flow: Any, name: str | None = "dense_image_warp") -> tf.Tensor:
    """Each pixel comes from its own (y, x) less its `flow`, or from the nearest edge."""
    with tf.name_scope(name, "dense_image_warp"):
        image = arguments.as_images(image, _EDGE)
        flow = arguments.as_real(flow, arguments.compute_dtype(image.dtype))
        _, height, width = arguments.sizes(image, 3)
        centres = pixel_centres(height, width, flow.dtype, align_corners=False, pixels=True)
        grid = tf.reshape(centres, [1, height, width, 2]) - tf.reverse(flow, [-1])
        return sample_at_grid(image, grid, _EDGE)


def interpolate_bilinear(
    grid: Any, query_points: Any, name: str | None = "interpolate_bilinear", indexing: str = "ij"
) -> tf.Tensor:
    """Samples the images `grid` at [batch, points, 2], as `dense_image_warp` does."""
    if indexing not in ("ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', not {indexing!r}.")
    with tf.name_scope(name, "interpolate_bilinear"):
        points = arguments.as_points(query_points, "query_points")
        return sample_at_grid(grid, tf.reverse(points, [2]) if indexing == "ij" else points, _EDGE)


def random_hsv_in_yiq(
    image: Any,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | None = None,
) -> tf.Tensor:
    ranges = [
        (-max_delta_hue, max_delta_hue),
        (lower_saturation, upper_saturation),
        (lower_value, upper_value),
    ]
    if min(lower_saturation, lower_value) < 0 or any(low > high for low, high in ranges):
        raise ValueError("No limit may be negative, and no lower limit above its upper one.")
    return adjust_hsv_in_yiq(image, *(tf.random_uniform([], *pair, seed=seed) for pair in ranges))
