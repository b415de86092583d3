"""Standalone Keras 2, which runs as it is on our `tensorflow`, and what tf.keras shares with it."""

from tf1train.compat.old_keras import lambdas, missing_gpus
from tf1train.compat.patches import Record, table

PATCHES: list[Record] = [
    lambdas.refusal("keras.utils.generic_utils"),
    table("keras.utils.io_utils", ".old_keras.files"),
    *missing_gpus.PATCHES,
]
