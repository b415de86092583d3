"""The cases of op_sweep.py. Their inputs are variables, so that nothing is fed or folded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

nn, image = tf.nn, tf.image
MAPS = (16, 32, 32, 64)


def variable(value: Any) -> tf.Tensor:
    return tf.convert_to_tensor(tf.Variable(value))


def floats(*shape: int, dtype: tf.DType = tf.float32) -> tf.Tensor:
    return variable(tf.random_normal(shape, dtype=dtype, seed=len(tf.global_variables())))


def doubles(*shape: int) -> tf.Tensor:
    return floats(*shape, dtype=tf.float64)


def positive(*shape: int) -> tf.Tensor:
    return variable(tf.random_uniform(shape, 0.1, 1, seed=1))


def ints(*shape: int, below: int = 100) -> tf.Tensor:
    return variable(tf.random_uniform(shape, 0, below, tf.int32, seed=1))


def conv(images: "Sequence[int]", side: int, filters: int, stride: int = 1, **more: Any) -> Any:
    kernel = floats(side, side, images[3], filters, **more)
    return nn.conv2d(floats(*images, **more), kernel, stride, "SAME")


def deconv(images: "Sequence[int]", side: int, filters: int) -> Any:
    batch, height, width, depth = images
    kernel, shape = floats(side, side, filters, depth), [batch, 2 * height, 2 * width, filters]
    return nn.conv2d_transpose(floats(*images), kernel, shape, 2)


def depthwise(images: "Sequence[int]", side: int, stride: int = 1, times: int = 1) -> Any:
    kernel = floats(side, side, images[3], times)
    return nn.depthwise_conv2d(floats(*images), kernel, [1, stride, stride, 1], "SAME")


def conv3d(volumes: "Sequence[int]", filters: int, stride: int = 1) -> Any:
    kernel = floats(3, 3, 3, volumes[4], filters)
    return nn.conv3d(floats(*volumes), kernel, [1, stride, stride, stride, 1], "SAME")


def batch_norm(*shape: int) -> Any:
    return nn.fused_batch_norm(floats(*shape), floats(shape[3]), floats(shape[3]))[0]


def sparse_entropy(rows: int, classes: int) -> Any:
    labels, logits = ints(rows, below=classes), floats(rows, classes)
    return nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def segment_sum() -> Any:
    sums = tf.segment_sum(floats(8000, 64), np.arange(8000) // 16)
    sums.set_shape([500, 64])
    return sums


def sparse_product() -> Any:
    pairs = np.unique(np.random.RandomState(0).randint(0, 3000, (15000, 2)), axis=0)
    matrix = tf.SparseTensor(pairs, floats(len(pairs)), [3000, 3000])
    return tf.sparse_tensor_dense_matmul(matrix, floats(3000, 64))


def chain(step: "Callable[[Any], Any]", *shape: int) -> Any:
    """Forty small ops, since one would take less time than the call of the session."""
    x = floats(*shape)
    for _ in range(40):
        x = step(x)
    return x


DIFFERENTIABLE: "dict[str, Callable[[], Any]]" = {
    "conv_3x3": lambda: conv(MAPS, 3, 64),
    "conv_3x3_narrow": lambda: conv((32, 32, 32, 16), 3, 16),
    "conv_3x3_strided": lambda: conv(MAPS, 3, 128, 2),
    "conv_5x5": lambda: conv((32, 14, 14, 32), 5, 64),
    "conv_5x5_strided": lambda: conv((16, 8, 8, 128), 5, 256, 2),
    "conv_first_gray": lambda: conv((64, 28, 28, 1), 5, 32),
    "conv_first_7x7": lambda: conv((4, 128, 128, 3), 7, 64, 2),
    "conv_last_rgb": lambda: conv((4, 64, 64, 64), 3, 3),
    "conv_last_mask": lambda: conv((4, 64, 64, 32), 5, 1),
    "conv_float64": lambda: conv((8, 16, 16, 32), 3, 32, dtype=tf.float64),
    "conv_1d": lambda: nn.conv1d(floats(16, 400, 64), floats(5, 64, 64), 1, "SAME"),
    "conv_1d_audio": lambda: nn.conv1d(floats(4, 16000, 1), floats(64, 1, 32), 4, "SAME"),
    "conv_text": lambda: nn.conv2d(floats(32, 56, 128, 1), floats(4, 128, 1, 128), 1, "VALID"),
    "conv_atrous": lambda: nn.atrous_conv2d(floats(4, 33, 33, 64), floats(3, 3, 64, 64), 4, "SAME"),
    "deconv_4x4": lambda: deconv((16, 8, 8, 128), 4, 64),
    "deconv_2x2": lambda: deconv((2, 48, 48, 64), 2, 32),
    "deconv_last_rgb": lambda: deconv((16, 32, 32, 32), 5, 3),
    "depthwise_3x3": lambda: depthwise(MAPS, 3),
    "depthwise_5x5_strided": lambda: depthwise((8, 28, 28, 144), 5, 2),
    "depthwise_multiplier": lambda: depthwise((8, 32, 32, 16), 3, times=4),
    "depthwise_blur": lambda: depthwise((4, 128, 128, 3), 11),
    "conv3d": lambda: conv3d((2, 12, 12, 12, 32), 32),
    "conv3d_first": lambda: conv3d((2, 24, 24, 24, 1), 16),
    "conv3d_strided": lambda: conv3d((2, 16, 16, 16, 16), 32, 2),
    "max_pool_2x2": lambda: nn.max_pool(floats(*MAPS), 2, 2, "SAME"),
    "max_pool_3x3": lambda: nn.max_pool(floats(*MAPS), 3, 2, "SAME"),
    "max_pool_narrow": lambda: nn.max_pool(floats(128, 28, 28, 6), 2, 2, "SAME"),
    "max_pool_long": lambda: nn.max_pool(floats(4, 1024, 1, 256), [1024, 1], 1, "VALID"),
    "max_pool_3d": lambda: nn.max_pool3d(floats(2, 24, 24, 24, 16), 2, 2, "SAME"),
    "avg_pool_2x2": lambda: nn.avg_pool(floats(*MAPS), 2, 2, "SAME"),
    "avg_pool_3x3": lambda: nn.avg_pool(floats(*MAPS), 3, 1, "SAME"),
    "avg_pool_narrow": lambda: nn.avg_pool(floats(8, 128, 128, 3), 3, 1, "SAME"),
    "avg_pool_global": lambda: nn.avg_pool(floats(16, 7, 7, 1024), 7, 1, "VALID"),
    "avg_pool_3d": lambda: nn.avg_pool3d(floats(2, 16, 16, 16, 16), 2, 2, "SAME"),
    "resize_bilinear": lambda: image.resize_bilinear(floats(4, 32, 32, 64), [64, 64]),
    "resize_bilinear_rgb": lambda: image.resize_bilinear(floats(8, 96, 96, 3), [160, 160]),
    "resize_nearest": lambda: image.resize_nearest_neighbor(floats(4, 32, 32, 64), [64, 64]),
    "depth_to_space": lambda: tf.depth_to_space(floats(*MAPS), 2),
    "batch_norm": lambda: batch_norm(*MAPS),
    "batch_norm_narrow": lambda: batch_norm(16, 64, 64, 3),
    "lrn": lambda: nn.lrn(floats(32, 12, 12, 64), 4, 1, 0.001 / 9, 0.75),
    "bias_add": lambda: nn.bias_add(floats(*MAPS), floats(64)),
    "relu": lambda: nn.relu(floats(*MAPS)),
    "leaky_relu": lambda: nn.leaky_relu(floats(*MAPS)),
    "elu": lambda: nn.elu(floats(*MAPS)),
    "tanh": lambda: tf.tanh(floats(*MAPS)),
    "sigmoid": lambda: tf.sigmoid(floats(*MAPS)),
    "softplus": lambda: nn.softplus(floats(*MAPS)),
    "exp": lambda: tf.exp(floats(*MAPS)),
    "log": lambda: tf.log(positive(*MAPS)),
    "pow": lambda: tf.pow(positive(512, 512), 1.7),
    "sin": lambda: tf.sin(floats(512, 512)),
    "erf": lambda: tf.erf(floats(512, 512)),
    "tanh_float64": lambda: tf.tanh(doubles(512, 512)),
    "product_float64": lambda: doubles(512, 1024) * doubles(1024),
    "where": lambda: tf.where(ints(512, 1024) < 50, floats(512, 1024), floats(512, 1024)),
    "add_n": lambda: tf.add_n([floats(512, 1024) for _ in range(4)]),
    "dropout": lambda: nn.dropout(floats(*MAPS), rate=0.5),
    "softmax_attention": lambda: nn.softmax(floats(16, 8, 64, 64)),
    "softmax_words": lambda: nn.softmax(floats(100, 10000)),
    "softmax_pixels": lambda: nn.softmax(floats(4, 128, 128, 4)),
    "log_softmax": lambda: nn.log_softmax(floats(256, 2000)),
    "entropy_sparse_words": lambda: sparse_entropy(100, 10000),
    "entropy_sparse_pixels": lambda: sparse_entropy(65536, 4),
    "entropy_dense": lambda: nn.softmax_cross_entropy_with_logits_v2(
        tf.one_hot(ints(256), 1000), floats(256, 1000)
    ),
    "matmul": lambda: floats(256, 512) @ floats(512, 512),
    "matmul_vector": lambda: floats(1, 1024) @ floats(1024, 1024),
    "matmul_batched": lambda: floats(64, 32, 64) @ floats(64, 64, 32),
    "matmul_float64": lambda: doubles(256, 256) @ doubles(256, 256),
    "matmul_sparse": sparse_product,
    "sum_rows": lambda: tf.reduce_sum(floats(1024, 1024), 1),
    "mean_pixels": lambda: tf.reduce_mean(floats(*MAPS), [1, 2]),
    "max_middle": lambda: tf.reduce_max(floats(32, 128, 128), 1),
    "cumsum": lambda: tf.cumsum(floats(512, 512), 1),
    "l2_loss": lambda: nn.l2_loss(floats(1024, 1024)),
    "transpose_matrix": lambda: tf.transpose(floats(1000, 1000)),
    "transpose_heads": lambda: tf.transpose(floats(16, 128, 8, 64), [0, 2, 1, 3]),
    "transpose_time": lambda: tf.transpose(floats(64, 50, 200), [1, 0, 2]),
    "transpose_channels": lambda: tf.transpose(floats(*MAPS), [0, 3, 1, 2]),
    "transpose_rgb": lambda: tf.transpose(floats(16, 3, 128, 128), [0, 2, 3, 1]),
    "concat_channels": lambda: tf.concat([floats(*MAPS), floats(16, 32, 32, 12)], 3),
    "stack_last": lambda: tf.stack([floats(256, 512) for _ in range(3)], 2),
    "split": lambda: tf.split(floats(512, 2048), 4, 1),
    "unstack": lambda: tf.unstack(floats(128, 28, 128), axis=1),
    "slice": lambda: tf.slice(floats(*MAPS), [0, 2, 2, 0], [-1, 28, 28, -1]),
    "slice_strided": lambda: floats(*MAPS)[:, ::2, ::2],
    "pad": lambda: tf.pad(floats(*MAPS), [[0, 0], [1, 1], [1, 1], [0, 0]]),
    "pad_mirror": lambda: tf.pad(
        floats(4, 32, 32, 64), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"
    ),
    "tile": lambda: tf.tile(floats(32, 1, 256), [1, 100, 1]),
    "reverse": lambda: tf.reverse(floats(*MAPS), [2]),
    "reverse_sequence": lambda: tf.reverse_sequence(floats(32, 100, 128), ints(32), 1),
    "gather": lambda: tf.gather(floats(5000, 128), ints(4000, below=5000)),
    "gather_nd": lambda: tf.gather_nd(floats(100, 100, 32), ints(10000, 2)),
    "segment_sum": segment_sum,
    "segment_sum_unsorted": lambda: tf.unsorted_segment_sum(floats(8000, 64), ints(8000), 100),
    "top_k": lambda: nn.top_k(floats(128, 5000), 5)[0],
    "small_dense": lambda: chain(lambda x: nn.relu(x @ floats(32, 32) + floats(32)), 8, 32),
    "small_softmax": lambda: chain(nn.softmax, 8, 10),
    "small_transpose": lambda: chain(lambda x: tf.sin(tf.transpose(x)), 8, 16),
    "small_concat": lambda: chain(lambda x: tf.concat(tf.split(x, 2, 1)[::-1], 1), 8, 16),
    "small_conv": lambda: chain(lambda x: nn.conv2d(x, floats(3, 3, 8, 8), 1, "SAME"), 1, 8, 8, 8),
    "small_pool": lambda: chain(lambda x: nn.max_pool(x, 2, 1, "SAME"), 1, 8, 8, 4),
}

PLAIN: "dict[str, Callable[[], Any]]" = {
    "random_uniform": lambda: tf.random_uniform(MAPS),
    "random_normal": lambda: tf.random_normal([512, 512]),
    "random_truncated": lambda: tf.truncated_normal([512, 512]),
    "random_multinomial": lambda: tf.multinomial(floats(64, 2000), 1),
    "argmax": lambda: tf.argmax(floats(512, 1000), 1),
    "argmax_pixels": lambda: tf.argmax(floats(4, 128, 128, 8), 3),
    "in_top_k": lambda: nn.in_top_k(floats(512, 1000), ints(512), 5),
    "sort": lambda: tf.sort(floats(64, 1000)),
    "one_hot": lambda: tf.one_hot(ints(1000), 1000),
    "unique": lambda: tf.unique(ints(50000, below=5000)),
    "boolean_mask": lambda: tf.boolean_mask(floats(20000, 16), ints(20000) < 50),
    "int_cast": lambda: tf.cast(ints(*MAPS), tf.float32),
    "int_arithmetic": lambda: ints(512, 512) * 3 // (ints(512) + 1),
    "int_sum": lambda: tf.reduce_sum(ints(1024, 1024), 0),
    "int_transpose": lambda: tf.transpose(ints(64, 100, 100), [0, 2, 1]),
    "crop_and_resize": lambda: image.crop_and_resize(
        floats(2, 38, 50, 128), positive(64, 4), ints(64, below=2), [7, 7]
    ),
    "image_patches": lambda: tf.extract_image_patches(
        floats(4, 32, 32, 16), [1, 3, 3, 1], [1] * 4, [1] * 4, "SAME"
    ),
    "fft": lambda: tf.signal.rfft(floats(256, 512)),
    "cholesky": lambda: tf.cholesky(doubles(256, 256) / 100 + 4 * np.eye(256)),
}
