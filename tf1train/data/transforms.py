"""The TensorFlow ops between decoded pixels and a model's input."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train import ops
from tf1train.data.images import ORIENTATIONS
from tf1train.data.preprocessing import Preprocessing


def upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Applies an EXIF orientation to one [H, W, C] image."""

    def turned() -> tf.Tensor:
        steps = tf.gather(ORIENTATIONS, orientation)
        swapped = tf.transpose(image, tf.where(steps[0], [1, 0, 2], [0, 1, 2]))
        return tf.reverse(swapped, tf.where(steps[1:])[:, 0])

    result = tf.cond(orientation > 1, turned, lambda: image)
    result.set_shape([None, None, image.shape[2]])
    return result


def with_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """Grey to colour or back, by Pillow's weights and rounding, for uint8 of any rank."""

    def converted() -> tf.Tensor:
        if channels == 3:
            return tf.concat([pixels] * 3, axis=-1)
        weighted = tf.cast(pixels, tf.int32) * [19595, 38470, 7471]
        return tf.cast((tf.reduce_sum(weighted, -1, keepdims=True) + 0x8000) // 65536, tf.uint8)

    known = tf.dimension_value(pixels.shape[-1])
    if known is not None:
        return pixels if known == channels else converted()
    result = tf.cond(tf.equal(tf.shape(pixels)[-1], channels), lambda: pixels, converted)
    result.set_shape(pixels.shape[:-1].concatenate([channels]))
    return result


def centre_view(images: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    """What evaluation sees of [N, H, W, C] pictures: float32 of the final size, 0 to 255."""
    target = preprocessing.shape[:2]
    size = tf.shape(images, out_type=tf.int64)[1:3]
    if preprocessing.resize == "none" or _needs_no_resize(images, preprocessing):
        corner = size // 2 - np.array(target) // 2
        view = tf.slice(images, [0, corner[0], corner[1], 0], [-1, *target, -1])
    else:
        short_side = preprocessing.short_side or min(target)
        scaled = size * short_side // tf.reduce_min(size)
        # A target that is not square may need more than the short side gives.
        if target[0] != target[1]:
            covering = size * target[::-1] // tf.reverse(size, [0])
            scaled = tf.maximum(scaled, tf.maximum(covering, target))
        corner = scaled // 2 - np.array(target) // 2
        resize = _antialiased if preprocessing.resize == "antialias" else _tf1_bilinear
        view = resize(images, tf.cast(scaled, tf.float32), tf.cast(corner, tf.float32), target)
    return tf.ensure_shape(tf.cast(view, tf.float32), [None, *preprocessing.shape])


def _needs_no_resize(images: tf.Tensor, preprocessing: Preprocessing) -> bool:
    target = preprocessing.shape[:2]
    same_size = tuple(images.shape.as_list()[1:3]) == target
    return same_size and preprocessing.short_side in (None, min(target))


def _antialiased(
    images: tf.Tensor, scaled: tf.Tensor, corner: tf.Tensor, target: tuple[int, int]
) -> tf.Tensor:
    """Resizes to `scaled`, computing only the `target` pixels from `corner` on."""
    return tf.raw_ops.ScaleAndTranslate(
        images=images,
        size=target,
        scale=scaled / tf.cast(tf.shape(images)[1:3], tf.float32),
        translation=-corner,
        kernel_type="triangle",
        antialias=True,
    )


def _tf1_bilinear(
    images: tf.Tensor, scaled: tf.Tensor, corner: tf.Tensor, target: tuple[int, int]
) -> tf.Tensor:
    """The same for TF1's default resize, which has no half-pixel centres and no antialiasing."""
    for axis, spread in ((0, [-1, 1, 1]), (1, [-1, 1])):
        length = tf.shape(images)[axis + 1]
        step = tf.cast(length, tf.float32) / scaled[axis]
        source = (corner[axis] + np.arange(target[axis], dtype=np.float32)) * step
        before = tf.cast(source, tf.int32)
        low, high = (
            tf.cast(tf.gather(images, tf.minimum(index, length - 1), axis=axis + 1), tf.float32)
            for index in (before, before + 1)
        )
        images = low + (high - low) * tf.reshape(source - tf.floor(source), spread)
    return images


def resize_crop(image: tf.Tensor, target: tuple[int, int], antialias: tf.Tensor) -> tf.Tensor:
    """One training crop at the final size, in uint8, which is a quarter as much to move about."""
    images = tf.expand_dims(image, 0)
    resized = tf.cond(
        antialias,
        lambda: _antialiased(images, tf.constant(target, tf.float32), tf.zeros(2), target),
        lambda: resize_whole(images, target),
    )
    return tf.cast(tf.squeeze(resized, 0) + 0.5, tf.uint8)


def resize_whole(images: tf.Tensor, target: tuple[int, int]) -> tf.Tensor:
    """By pixel centres, as evaluation scales, but with no antialiasing."""
    floats = tf.cast(images, tf.float32)
    return tf.raw_ops.ResizeBilinear(images=floats, size=target, half_pixel_centers=True)


def resize_crops(images: tf.Tensor, windows: tf.Tensor, target: tuple[int, int]) -> tf.Tensor:
    """A training crop from each of a batch of equally large pictures."""
    corner, extent = tf.split(tf.cast(windows, tf.float32), 2, axis=1)
    inset = tf.maximum(extent / target - 1, 0) / 2
    last = np.maximum(np.array(images.shape.as_list()[1:3] * 2, np.float32) - 1, 1)
    boxes = tf.concat([corner + inset, corner + extent - 1 - inset], axis=1) / last
    # A sample that rounding put beyond the last pixel would come out black.
    boxes = tf.minimum(boxes, 1 - 1e-6)
    return tf.image.crop_and_resize(images, boxes, tf.range(tf.shape(images)[0]), target)


def augment(images: tf.Tensor, draws: Mapping[str, tf.Tensor], *, pad: int) -> tf.Tensor:
    """Applies `Draws.for_batch` to a batch on the 0 to 255 scale, and returns float32."""
    count, height, width, _ = images.shape.as_list()
    if "pad_corner" in draws:
        images = tf.pad(images, [[0, 0], [pad, pad], [pad, pad], [0, 0]])
        for axis, length in enumerate((height, width)):
            kept = draws["pad_corner"][:, axis, None] + tf.range(length)
            images = tf.gather(images, kept, axis=axis + 1, batch_dims=1)
    if "swap" in draws:
        images = _apply_where(draws["swap"], lambda some: tf.transpose(some, [0, 2, 1, 3]), images)
    for name, axis in (("flip_y", 1), ("flip_x", 2)):
        if name in draws:
            images = _apply_where(draws[name], functools.partial(tf.reverse, axis=[axis]), images)
    images = tf.cast(images, tf.float32)
    if "theta" in draws:
        images = ops.spatial_transformer(images, draws["theta"], (height, width), padding="border")
    if "brightness" in draws or "contrast" in draws:
        flat = tf.reshape(images, [count, -1])
        if "contrast" in draws:
            contrast = draws["contrast"][:, None]
            flat = flat * contrast + tf.reduce_mean(flat, 1, keepdims=True) * (1 - contrast)
        if "brightness" in draws:
            flat *= draws["brightness"][:, None]
        images = tf.reshape(tf.clip_by_value(flat, 0, 255), images.shape)
    if "erased" in draws:
        images = _painted(images, draws["erased"], draws["erase_level"])
    return images


def _painted(images: tf.Tensor, boxes: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
    count, height, width, channels = images.shape.as_list()
    top, left, bottom, right = tf.unstack(boxes[:, :, None, None], 4, axis=1)
    # Channels are folded into the rows, for the reason that `normalize` gives.
    rows, columns = tf.range(height)[:, None], tf.range(width * channels) // channels
    inside = ((rows >= top) & (rows < bottom)) & ((columns >= left) & (columns < right))
    flat = tf.reshape(images, [count, height, -1])
    return tf.reshape(tf.where_v2(inside, levels[:, None, None], flat), images.shape)


def _apply_where(
    chosen: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor
) -> tf.Tensor:
    """Moves whole images, which is several times faster than `tf.where`'s choice of each value."""
    places = tf.where(chosen)
    return tf.tensor_scatter_nd_update(images, places, change(tf.gather(images, places[:, 0])))


def normalize(images: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    height, width, channels = preprocessing.shape
    if preprocessing.is_blue_first:
        images = tf.reverse(images, [3])
    # A row at a time, since broadcasting over three channels defeats vectorisation.
    mean, std = (
        np.resize(np.array(values, np.float32), width * channels)
        for values in (preprocessing.mean, preprocessing.std)
    )
    rows = tf.reshape(images, [-1, width * channels])
    return tf.reshape((rows - mean) * (1 / std), [-1, height, width, channels])
