"""Builds any model by its name."""

import contextlib
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from tf1train import layers
from tf1train.errors import UserError
from tf1train.layers import geometry
from tf1train.models import catalog
from tf1train.models.resnet import resnet
from tf1train.models.resnet18_slim import resnet18_slim
from tf1train.models.srnet import srnet


def build(
    name: str,
    images: tf.Tensor,
    *,
    num_classes: int,
    is_training: bool | tf.Tensor,
    stem: str = "auto",
    data_format: str = "auto",
    stride_on_1x1: bool = False,
    weight_decay: float | None = None,
    freeze_batch_norm: bool = False,
    impl: str = "auto",
) -> tf.Tensor:
    """Returns the float32 logits of preprocessed NHWC `images`, computed in the images' type.

    Variables are float32 and come from `tf.get_variable`, so a reusing scope shares them.
    L2 losses go to REGULARIZATION_LOSSES; `weight_decay` replaces the model's own factor.
    With `freeze_batch_norm`, training uses the stored statistics and leaves them as they are.
    `data_format` is the layout inside the model, and `impl` the sampler of `stn_classifier`.
    """
    try:
        catalog.check_options(
            name,
            stem=stem,
            data_format=data_format,
            stride_on_1x1=stride_on_1x1,
            weight_decay=weight_decay,
        )
    except UserError as error:
        raise ValueError(str(error)) from None
    spec = catalog.MODELS[name]
    num_classes = geometry.count(num_classes, "num_classes")
    images = geometry.as_images(images, name)
    if images.dtype not in (tf.float32, tf.bfloat16, tf.float16):
        raise TypeError(f"images must be float32, bfloat16 or float16, not {images.dtype.name}")
    decay = float(spec.weight_decay if weight_decay is None else weight_decay)
    sides = images.shape.as_list()[1:3]
    stem = catalog.resolve_stem(name, stem, None if None in sides else max(sides))

    batch_statistics = False if freeze_batch_norm else is_training

    def classify(images: tf.Tensor) -> tf.Tensor:
        if spec.family == "stn_classifier":
            from tf1train.models.stn import stn_classifier  # Only this model needs the sampler.

            return stn_classifier(
                images,
                num_classes=num_classes,
                is_training=batch_statistics,
                weight_decay=decay,
                impl=impl,
            )
        layout = _fastest_layout(images) if data_format == "auto" else data_format
        if layout == "NCHW":
            images = tf.transpose(images, [0, 3, 1, 2])
        with _layer_defaults(layout, is_training, batch_statistics, decay):
            if spec.family == "srnet":
                return srnet(images, num_classes=num_classes, layout=layout)
            if spec.family == "resnet18_slim":
                return resnet18_slim(images, num_classes=num_classes, layout=layout)
            return resnet(
                images,
                spec,
                num_classes=num_classes,
                layout=layout,
                stem=stem,
                stride_on_1x1=stride_on_1x1,
            )

    with layers.arg_scope({}):  # A caller's arg_scope must not change the architecture.
        if images.shape.as_list()[0]:
            return classify(images)
        # A tower's share of a last batch may be empty, and oneDNN gets empty shapes wrong.
        count = tf.shape(images)[0]
        filled = tf.pad(images, [[0, tf.maximum(1 - count, 0)], [0, 0], [0, 0], [0, 0]])
        return classify(tf.ensure_shape(filled, [None, *images.shape.as_list()[1:]]))[:count]


@contextlib.contextmanager
def _layer_defaults(
    layout: str, is_training: bool | tf.Tensor, batch_statistics: bool | tf.Tensor, decay: float
) -> Iterator[None]:
    regularizer = layers.l2_regularizer(decay)
    with (
        layers.arg_scope([layers.conv2d, layers.batch_norm], data_format=layout),
        layers.arg_scope([layers.max_pool2d, layers.avg_pool2d], data_format=layout),
        layers.arg_scope([layers.dropout], is_training=is_training),
        layers.arg_scope([layers.batch_norm], is_training=batch_statistics),
        layers.arg_scope([layers.conv2d, layers.fully_connected], weights_regularizer=regularizer),
    ):
        yield


def _fastest_layout(images: tf.Tensor) -> str:
    """cuDNN prefers NCHW in float32; tensor cores and the CPU's kernels prefer NHWC."""
    return "NCHW" if images.dtype == tf.float32 and geometry.builds_for_gpu() else "NHWC"
