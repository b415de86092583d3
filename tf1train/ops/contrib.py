"""The ops that `tf.contrib` had kernels for. Programs call these, and stored graphs name them."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.ops import arguments
from tf1train.ops.options import Mode
from tf1train.ops.sampler import sample_at_grid

_ZEROS = Mode(pixels=True)
# The NTSC's matrix from RGB, as contrib rounded it.
_TO_YIQ = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]


def resampler(data: Any, warp: Any, name: str | None = "resampler") -> tf.Tensor:
    """`warp` is [batch, ..., 2], of (x, y). Outside the image there are zeros."""
    with tf.name_scope(name, "resampler"):
        data = arguments.as_images(data, _ZEROS)
        warp = arguments.as_real(warp, arguments.compute_dtype(data.dtype))
        if warp.shape.rank in (3, 4):
            return sample_at_grid(data, warp, _ZEROS)
        if warp.shape.rank in (0, 1) or not warp.shape[-1:].is_compatible_with([2]):
            raise ValueError(f"warp must be [batch, ..., 2], not of shape {warp.shape}.")
        shape = tf.shape(warp)
        points = tf.reshape(warp, [shape[0], tf.reduce_prod(shape[1:-1]), shape[-1]])
        samples = sample_at_grid(data, points, _ZEROS)
        result = tf.reshape(samples, tf.concat([shape[:-1], tf.shape(data)[3:]], 0))
        result.set_shape(warp.shape[:-1].concatenate(data.shape[3:]))
        return result


def adjust_hsv_in_yiq(
    image: Any,
    delta_hue: Any = 0,
    scale_saturation: Any = 1,
    scale_value: Any = 1,
    name: str | None = None,
) -> tf.Tensor:
    """`delta_hue` is in radians."""
    with tf.name_scope(name, "adjust_hsv_in_yiq"):
        image = tf.convert_to_tensor(image)
        hue, saturation, value = (
            tf.to_float(v) for v in (delta_hue, scale_saturation, scale_value)
        )
        cos, sin = saturation * tf.cos(hue), saturation * tf.sin(hue)
        change = value * tf.stack([[1.0, 0.0, 0.0], [0.0, cos, -sin], [0.0, sin, cos]])
        matrix = tf.matrix_solve(_TO_YIQ, change @ _TO_YIQ)
        pixels = tf.image.convert_image_dtype(image, tf.float32)
        return tf.image.convert_image_dtype(tf.tensordot(pixels, matrix, [[-1], [1]]), image.dtype)


class BipartiteMatch(NamedTuple):
    row_to_col_match_indices: tf.Tensor
    col_to_row_match_indices: tf.Tensor


def bipartite_match(
    distance_mat: Any, num_valid_rows: Any, top_k: int = -1, name: str = "bipartite_match"
) -> BipartiteMatch:
    """Pairs the nearest free row and column, again and again.

    Returns each row's column and each column's row, or -1. A negative limit is no limit.
    """

    def pair_nearest(column_of: tf.Tensor, row_of: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        free = ((column_of < 0) & (each_row < valid))[:, None] & (row_of < 0)
        candidates = tf.reshape(tf.where_v2(free, distances, math.inf), [-1])
        place = tf.argmin(candidates, output_type=tf.int32)
        row, column = place // columns, place % columns
        return (
            tf.reshape(tf.where_v2(tf.equal(each_row, row), column, column_of), [rows]),
            tf.reshape(tf.where_v2(tf.equal(tf.range(columns), column), row, row_of), [columns]),
        )

    with tf.name_scope(name):
        distances = tf.convert_to_tensor(distance_mat, tf.float32)
        rows, columns = tf.unstack(tf.shape(distances), 2)
        each_row, valid = tf.range(rows), tf.reshape(tf.cast(num_valid_rows, tf.int32), [])
        valid = tf.where(valid < 0, rows, tf.minimum(valid, rows))
        pairs = tf.reduce_min([valid, columns, top_k if top_k > 0 else columns])
        column_of, row_of = tf.while_loop(
            lambda *_: True,
            pair_nearest,
            (tf.fill([rows], -1), tf.fill([columns], -1)),
            shape_invariants=(tf.TensorShape([None]),) * 2,
            maximum_iterations=pairs,
        )
    return BipartiteMatch(column_of, row_of)


def gather_tree(
    step_ids: Any,
    parent_ids: Any,
    max_sequence_lengths: Any,
    end_token: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Follows each last beam back through its parents. Tensors are [time, batch, beam]."""
    with tf.name_scope(name, "GatherTree"):
        step_ids = tf.convert_to_tensor(step_ids)
        beams, running = ancestors(tf.convert_to_tensor(parent_ids), max_sequence_lengths)
        tokens = tf.gather(step_ids, beams, batch_dims=2)
        ended = tf.cumsum(tf.cast(tf.equal(tokens, end_token), tf.int32), 0) > 0
        tokens = tf.where_v2(running & ~ended, tokens, end_token)
        tokens.set_shape(step_ids.shape)
        return tokens


def ancestors(parent_ids: tf.Tensor, max_lengths: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The beam that each last beam was at each time, and whether its batch entry still ran."""
    steps, batch, width = tf.unstack(tf.shape(parent_ids), 3)
    running = tf.range(steps)[:, None, None] < tf.reshape(max_lengths, [1, -1, 1])
    own = tf.tile(tf.range(width)[None], [batch, 1])
    parents = tf.concat([tf.where_v2(running, parent_ids, own), own[None]], 0)
    beams = tf.scan(
        lambda later, step: tf.reshape(tf.gather(step, later, batch_dims=1), [batch, width]),
        parents,
        tf.reshape(own, [batch, width]),
        reverse=True,
    )
    return beams[1:], running


def connected_components(images: Any) -> tf.Tensor:
    """Numbers the areas of one value from 1, in reading order. Zeros stay 0."""
    with tf.name_scope("connected_components"):
        images = tf.convert_to_tensor(images)
        if images.shape.rank not in (2, 3):
            raise TypeError(f"images must have 2 or 3 axes, not shape {images.shape}.")
        filled = tf.not_equal(images, tf.zeros_like(images))
        pixels = tf.range(tf.size(images))
        places = tf.reshape(pixels, tf.shape(images))
        pairs = []
        for one, next_ in (
            (np.s_[..., :-1], np.s_[..., 1:]),
            (np.s_[..., :-1, :], np.s_[..., 1:, :]),
        ):
            joined = filled[one] & tf.equal(images[one], images[next_])
            pairs.append(tf.gather_nd(tf.stack([places[one], places[next_]], -1), tf.where(joined)))
        leaders = _lowest_connected(pixels, tf.concat(pairs, 0))
        is_first = tf.equal(leaders, pixels) & tf.reshape(filled, [-1])
        numbers = tf.gather(tf.cumsum(tf.to_int32(is_first)), leaders)
        return tf.reshape(numbers, tf.shape(images)) * tf.to_int32(filled)


def _lowest_connected(nodes: tf.Tensor, pairs: tf.Tensor) -> tf.Tensor:
    """Each round joins the leaders of every pair, and halves the paths to them."""

    def is_split(leaders: tf.Tensor) -> tf.Tensor:
        ends = tf.gather(leaders, pairs)
        return tf.reduce_any(tf.not_equal(ends[:, 0], ends[:, 1]))

    def join(leaders: tf.Tensor) -> tf.Tensor:
        ends = tf.gather(leaders, pairs)
        low, high = tf.reduce_min(ends, 1), tf.reduce_max(ends, 1)
        leaders = tf.minimum(leaders, tf.unsorted_segment_min(low, high, tf.size(nodes)))
        return tf.ensure_shape(tf.gather(leaders, leaders), nodes.shape)

    return tf.while_loop(is_split, join, [nodes], return_same_structure=True)[0]
