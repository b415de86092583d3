"""The Keras 3 peer of train_speed.py: ResNet-18 through `fit`, on TensorFlow."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from train_speed import Case


def conv_norm(
    inputs: keras.KerasTensor, channels: int, size: int, stride: int = 1
) -> keras.KerasTensor:
    # Keras's own padding spares a copy, and costs the same products as torchvision's.
    outputs = layers.Conv2D(channels, size, stride, "same", use_bias=False)(inputs)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(outputs)


def resnet18(case: Case) -> keras.Model:
    images = keras.Input([case.image_size, case.image_size, case.channels])
    large = case.image_size > 64
    features = layers.ReLU()(conv_norm(images, 64, 7 if large else 3, 2))
    if large:
        features = layers.MaxPool2D(3, 2, "same")(features)
    for width, stride in zip(
        (64, 64, 128, 128, 256, 256, 512, 512), (1, 1, 2, 1, 2, 1, 2, 1), strict=True
    ):
        branch = conv_norm(layers.ReLU()(conv_norm(features, width, 3, stride)), width, 3)
        shortcut = conv_norm(features, width, 1, stride) if stride > 1 else features
        features = layers.ReLU()(shortcut + branch)
    pooled = layers.GlobalAveragePooling2D()(features)
    return keras.Model(images, layers.Dense(case.num_classes, dtype="float32")(pooled))


def train(case: Case, step_done: Callable[[], None]) -> None:
    """Trains until the process is ended."""
    if case.precision == "bfloat16":
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    model = resnet18(case)
    model.compile(
        keras.optimizers.SGD(0.01, 0.9, weight_decay=1e-4),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    random = np.random.default_rng(0)
    images = random.standard_normal([case.batch, *model.input_shape[1:]], np.float32)
    labels = random.integers(case.num_classes, size=case.batch)
    model.fit(
        tf.data.Dataset.from_tensors((images, labels)).repeat(),
        steps_per_epoch=10**9,
        shuffle=False,
        verbose=0,
        callbacks=[StepCounter(step_done)],
    )


class StepCounter(keras.callbacks.Callback):
    def __init__(self, step_done: Callable[[], None]) -> None:
        super().__init__()
        self.step_done = step_done
        self.async_safe = False  # Keras would otherwise call it later, from another thread.

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self.step_done()
