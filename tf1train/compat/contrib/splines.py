"""`contrib.image`'s polyharmonic splines."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.compat.contrib.image import dense_image_warp
from tf1train.ops import arguments
from tf1train.ops.spline import homogeneous

# A smaller squared distance counts as this, since roots and logarithms have no slope at 0.
_NEAREST = 1e-10


def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: Any = 0.0,
    name: str | None = "interpolate_spline",
) -> tf.Tensor:
    """Fits radial functions and a plane to [batch, points, axes], and reads them at the queries."""
    with tf.name_scope(name, "interpolate_spline"):
        points, values, queries = map(
            tf.convert_to_tensor, (train_points, train_values, query_points)
        )
        _, count, axes = arguments.sizes(points, 3)
        ridge = regularization_weight * tf.eye(count, count + axes + 1, dtype=points.dtype)
        # The last rows ask that the radial weights add no plane of their own.
        no_plane = tf.pad(tf.matrix_transpose(homogeneous(points)), [[0, 0], [0, 0], [0, axes + 1]])
        system = tf.concat([_basis(points, points, order) + ridge, no_plane], 1)
        weights = tf.matrix_solve(system, tf.pad(values, [[0, 0], [0, axes + 1], [0, 0]]))
        return _basis(queries, points, order) @ weights


def _basis(queries: tf.Tensor, centres: tf.Tensor, order: int) -> tf.Tensor:
    squares = tf.reduce_sum(tf.squared_difference(queries[:, :, None], centres[:, None]), 3)
    squares = tf.maximum(squares, _NEAREST)
    radial = squares ** (order / 2)
    if order % 2 == 0:
        radial *= tf.log(squares) / 2
    return tf.concat([radial, homogeneous(queries)], 2)


def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: Any = 0.0,
    num_boundary_points: int = 0,
    name: str | None = "sparse_image_warp",
) -> tuple[tf.Tensor, tf.Tensor]:
    """Moves each source point, a (y, x), to its destination. Returns the images and the flow."""
    with tf.name_scope(name, "sparse_image_warp"):
        image = tf.convert_to_tensor(image)
        points = tf.convert_to_tensor(dest_control_point_locations)
        moves = points - source_control_point_locations
        batch, height, width = arguments.sizes(image, 3)

        def for_each_image(places: Any) -> tf.Tensor:
            return tf.tile(tf.reshape(places, [1, -1, 2]), [batch, 1, 1])

        if num_boundary_points > 0:
            corner = tf.cast([height - 1, width - 1], points.dtype)
            pinned = for_each_image(corner * _unit_border(num_boundary_points))
            points = tf.concat([points, pinned], 1)
            moves = tf.concat([moves, tf.zeros_like(pinned)], 1)
        pixels = tf.stack(tf.meshgrid(tf.range(height), tf.range(width), indexing="ij"), 2)
        queries = for_each_image(tf.cast(pixels, points.dtype))
        flow = interpolate_spline(
            points, moves, queries, interpolation_order, regularization_weight
        )
        flow = tf.reshape(flow, [batch, height, width, 2])
        return dense_image_warp(image, flow), flow


def _unit_border(parts: int) -> list[tuple[float, float]]:
    """The points that cut each side of the unit square into equal parts."""
    steps = np.linspace(0, 1, parts + 1).tolist()
    return [(y, x) for y in steps for x in steps if y in (0, 1) or x in (0, 1)]
