"""The sampler in ordinary TensorFlow ops: for XLA, export and higher derivatives."""

from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.ops.arguments import sizes
from tf1train.ops.geometry import apply_affine, pixel_centres


def sample(
    images: tf.Tensor,
    coordinates: tf.Tensor,
    out_size: tuple[Any, Any],
    *,
    affine: bool,
    padding: str,
    align_corners: bool,
) -> tf.Tensor:
    """Samples at `coordinates`, which are theta if `affine` and a grid otherwise."""
    batch, height, width = sizes(images, 3)
    same_batch = tf.debugging.assert_equal(
        batch,
        sizes(coordinates, 1)[0],
        message=f"images and {'theta' if affine else 'grid'} must have equal batch sizes",
    )
    with tf.control_dependencies([same_batch]):
        grid = tf.identity(coordinates)
    if affine:
        centres = pixel_centres(
            *out_size, grid.dtype, align_corners=align_corners, legacy=padding == "legacy"
        )
        grid = tf.reshape(apply_affine(centres, grid), [batch, *out_size, 2])
    x, y = tf.unstack(grid, axis=-1)
    columns = _neighbours(x, width, padding, align_corners)
    rows = _neighbours(y, height, padding, align_corners)
    example = tf.broadcast_to(tf.range(batch)[:, None, None], tf.shape(x))
    pixels = tf.cast(images, grid.dtype)
    terms = []
    for row, row_weight, row_exists in rows:
        for column, column_weight, column_exists in columns:
            corner = tf.gather_nd(pixels, tf.stack([example, row, column], axis=-1))
            corner = _where((row_exists & column_exists)[..., None], corner, 0)
            terms.append(corner * (row_weight * column_weight)[..., None])
    return tf.cast(tf.add_n(terms), images.dtype)


def _neighbours(
    coordinate: tf.Tensor, side: Any, padding: str, align_corners: bool
) -> list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]]:
    """The index, weight and existence of the two pixels around each coordinate on one axis."""
    last = tf.cast(side, coordinate.dtype) - 1
    span = last if align_corners else last + 1
    position = coordinate * (span / 2) + last / 2
    valid = tf.is_finite(position)
    position = _where(valid, position, 0)
    if padding == "zeros":
        valid &= (position > -1) & (position < last + 1)
        position = _where(valid, position, 0)
    else:
        if padding == "legacy":
            valid &= position < last
        if padding == "reflection":
            mirror = (last - span) / 2
            period = tf.maximum(2 * span, 1)
            turns = tf.stop_gradient(tf.round((position - mirror) / period))
            position = tf.abs(position - mirror - turns * period) + mirror
        position = _where(position > 0, _where(position < last, position, last), 0)
    before = tf.stop_gradient(tf.floor(position))
    fraction = position - before
    return [
        (
            tf.clip_by_value(tf.cast(index, tf.int32), 0, side - 1),
            weight,
            valid & (index >= 0) & (index <= last),
        )
        for index, weight in ((before, 1 - fraction), (before + 1, fraction))
    ]


def _where(condition: tf.Tensor, value: tf.Tensor, otherwise: Any) -> tf.Tensor:
    return tf.where_v2(condition, value, tf.cast(otherwise, value.dtype))
