"""An image classifier as a tower function."""

import dataclasses
from collections.abc import Mapping

import tensorflow.compat.v1 as tf

from tf1train import models


@dataclasses.dataclass(frozen=True)
class Classifier:
    model: str
    num_classes: int
    stem: str = "auto"
    data_format: str = "auto"
    stride_on_1x1: bool = False
    weight_decay: float | None = None
    freeze_batch_norm: bool = False
    # For training. Evaluation is in float32, so that every command gives a run the same score.
    precision: str = "float32"

    def logits(self, images: tf.Tensor, is_training: bool = False, impl: str = "auto") -> tf.Tensor:
        return models.build(
            self.model,
            tf.cast(images, self.precision) if is_training else images,
            num_classes=self.num_classes,
            is_training=is_training,
            stem=self.stem,
            data_format=self.data_format,
            stride_on_1x1=self.stride_on_1x1,
            weight_decay=self.weight_decay,
            freeze_batch_norm=self.freeze_batch_norm,
            impl=impl,
        )

    def __call__(self, batch: Mapping[str, tf.Tensor], is_training: bool) -> dict[str, tf.Tensor]:
        """The mean `loss`, and a row for each example under the other keys."""
        logits = self.logits(batch["images"], is_training)
        labels = batch["labels"]
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return {
            "loss": tf.reduce_mean(losses * batch["weights"]),
            "logits": logits,
            "losses": losses,
            "correct": tf.cast(
                tf.equal(tf.argmax(logits, 1, output_type=tf.int32), labels), tf.float32
            ),
            "weights": batch["weights"],
        }
