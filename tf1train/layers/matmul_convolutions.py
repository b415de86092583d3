"""Convolutions written as matrix products, for NHWC maps of a known height and width.

All are made of ordinary ops, so gradients of any order, export and stock TensorFlow just work.
"""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from tf1train.layers.geometry import Pair

Matrix = NDArray[np.floating[Any]]

_TILE, _PATCH = 4, 6
# Maps up to this many pixels are transformed whole, by one dense matrix, instead of cut into tiles.
_SMALL_MAP = 64


def pointwise(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A 1x1 convolution."""
    _, height, width, channels = images.shape.as_list()
    outputs = tf.reshape(images, [-1, channels]) @ tf.reshape(kernel, [channels, -1])
    return tf.reshape(outputs, [-1, height, width, kernel.shape.as_list()[3]])


def by_taps(
    images: tf.Tensor, kernel: tf.Tensor, strides: Pair, corner: Pair, size: Pair
) -> tf.Tensor:
    """One product for each kernel position, over just the pixels where it misses the padding.

    On a 2x2 map that is 16 of 36 products. `corner` is the padding on top and on the left.
    """
    _, height, width, _ = images.shape.as_list()
    *window, channels, filters = kernel.shape.as_list()
    matrices = tf.unstack(tf.reshape(kernel, [-1, channels, filters]))
    taps = []
    for matrix, (down, right) in zip(matrices, np.ndindex(*window), strict=True):
        links = [
            (y * width + x, row * size[1] + column)
            for row, column in np.ndindex(*size)
            if 0 <= (y := row * strides[0] + down - corner[0]) < height
            and 0 <= (x := column * strides[1] + right - corner[1]) < width
        ]
        if links:
            taps.append((matrix, links))
    sources, targets = np.array([link for _, links in taps for link in links]).T
    picked = _mix(np.eye(height * width)[sources], _pixels_first(images))
    parts = tf.split(picked, [len(links) for _, links in taps])
    products = [
        tf.reshape(part, [-1, channels]) @ matrix
        for part, (matrix, _) in zip(parts, taps, strict=True)
    ]
    outputs = _mix(np.eye(size[0] * size[1])[targets].T, tf.concat(products, 0))
    return _batch_first(outputs, images, size, filters)


def tile_count(height: int, width: int) -> int:
    return _tiles(height) * _tiles(width)


def winograd(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A 3x3 SAME convolution with 36 products for each 4x4 tile, instead of 144.

    This is F(4x4, 3x3) of Lavin and Gray (2016). The batch size must be known.
    """
    batch, height, width, channels = images.shape.as_list()
    filters = kernel.shape.as_list()[3]
    from_inputs, from_kernel, to_outputs = _transforms()
    spectrum = _mix(np.kron(from_kernel, from_kernel), kernel)

    def multiply(patches: tf.Tensor) -> tf.Tensor:
        patches = tf.reshape(patches, [_PATCH**2, -1, channels])
        return patches @ tf.reshape(spectrum, [_PATCH**2, channels, filters])

    if height * width <= _SMALL_MAP:
        cut = _on_each_tile(from_inputs, height, width, offset=-1)
        join = _on_each_tile(to_outputs.T, height, width, offset=0).T
        outputs = _mix(join, multiply(_mix(cut, _pixels_first(images))))
        return _batch_first(outputs, images, (height, width), filters)

    rows, columns = _tiles(height), _tiles(width)
    below, beside = rows * _TILE - height, columns * _TILE - width
    padded = tf.pad(images, [(0, 0), (1, below + 1), (1, beside + 1), (0, 0)])
    pixels = np.arange(np.prod(padded.shape.as_list()[:3]), dtype=np.int32).reshape(
        padded.shape.as_list()[:3]
    )
    patches = [
        pixels[:, y : y + rows * _TILE : _TILE, x : x + columns * _TILE : _TILE]
        for y, x in np.ndindex(_PATCH, _PATCH)
    ]
    patches = tf.gather(tf.reshape(padded, [-1, channels]), np.ravel(patches))
    products = multiply(_mix(np.kron(from_inputs, from_inputs), patches))
    tiles = _mix(np.kron(to_outputs, to_outputs), products)
    tiles = tf.reshape(tiles, [_TILE, _TILE, batch * rows, columns, filters])
    outputs = tf.transpose(tiles, [2, 0, 3, 1, 4])
    outputs = tf.reshape(outputs, [batch, rows * _TILE, columns * _TILE, filters])
    if below or beside:
        return tf.slice(outputs, [0, 0, 0, 0], [batch, height, width, filters])
    return outputs


def _transforms() -> tuple[Matrix, Matrix, Matrix]:
    """Toom-Cook's matrices in one dimension: for a patch, for the kernel, and back to a tile."""
    # These points lose less to rounding than the usual 0, ±1, ±2. Infinity is the sixth.
    points = np.array([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2])

    def evaluation(terms: int) -> Matrix:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(_PATCH)).T, evaluation(3), evaluation(_TILE).T


def _tiles(side: int) -> int:
    return -(-side // _TILE)


def _on_each_tile(transform: Matrix, height: int, width: int, *, offset: int) -> Matrix:
    """The matrix that applies `transform` along both axes of every tile of a flattened map."""

    def along(side: int) -> Matrix:
        windows = [
            np.eye(transform.shape[1], side, k=start + offset) for start in range(0, side, _TILE)
        ]
        return np.einsum("fp,tps->fts", transform, np.array(windows))

    return np.einsum("aih,bjw->abijhw", along(height), along(width)).reshape(-1, height * width)


def _mix(matrix: Matrix, values: tf.Tensor) -> tf.Tensor:
    """Multiplies the leading axes of `values`, taken as one, by a constant matrix."""
    weights = tf.constant(matrix.astype(values.dtype.as_numpy_dtype))
    return weights @ tf.reshape(values, [matrix.shape[1], -1])


def _pixels_first(images: tf.Tensor) -> tf.Tensor:
    return tf.transpose(images, [1, 2, 0, 3])


def _batch_first(outputs: tf.Tensor, images: tf.Tensor, size: Pair, filters: int) -> tf.Tensor:
    batch = images.shape.as_list()[0] or -1
    return tf.transpose(tf.reshape(outputs, [*size, batch, filters]), [2, 0, 1, 3])
