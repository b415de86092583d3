"""An image classifier as a tower function."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train import layers, models
from tf1train.data.preprocessing import Preprocessing
from tf1train.models.catalog import model_spec
from tf1train.models.own import is_own
from tf1train.recipe.settings import Model, Settings

if TYPE_CHECKING:
    from tf1train.recipe.model.backbone import Backbone
    from tf1train.recipe.model.user_model import OwnModel


@dataclasses.dataclass(frozen=True)
class Classifier:
    model: Model
    weight_decay: float | None = None
    freeze_batch_norm: bool = False
    label_smoothing: float = 0.0
    class_weights: tuple[float, ...] = ()
    own: "OwnModel | None" = None
    backbone: "Backbone | None" = None

    @classmethod
    def for_training(
        cls,
        settings: Settings,
        labels: np.ndarray | None,
        own: "OwnModel | None",
        backbone: "Backbone | None",
    ) -> "Classifier":
        """`labels` are those of the training split, if there is one."""
        decoupled = settings.optimizer.optimizer == "adamw"
        decay = 0.0 if decoupled else settings.optimizer.weight_decay
        weights: tuple[float, ...] = ()
        if settings.loss.balance_classes and labels is not None:
            weights = _balancing_weights(labels, settings.model.num_classes)
        frozen = settings.weights.freeze_batch_norm
        smoothing = settings.loss.label_smoothing
        return cls(settings.model, decay, frozen, smoothing, weights, own, backbone)

    @property
    def head(self) -> list[str]:
        """The scopes or the variables of the layer whose size follows the classes."""
        return self.own.head if self.own else [model_spec(self.model.model).head_scope]

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        """Evaluation is in float32, so that every command gives a run the same score."""
        return self._forward(images, is_training=False)[0]

    def _forward(self, images: tf.Tensor, is_training: bool) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The logits, and the losses that the model adds."""
        if self.backbone:
            # A table of features gives rows in place of pictures.
            return self._new_head(images if images.shape.rank == 2 else self.backbone(images)), []
        images = tf.cast(images, self.model.precision) if is_training else images
        if self.own:
            call = self.own.call(images, is_training, self.weight_decay)
            return call.logits, call.losses
        logits = models.build(
            self.model.model,
            images,
            num_classes=self.model.num_classes,
            is_training=is_training,
            stem=self.model.stem,
            data_format=self.model.data_format,
            stride_on_1x1=self.model.stride_on_1x1,
            weight_decay=self.weight_decay,
            freeze_batch_norm=self.freeze_batch_norm,
        )
        return logits, []

    def _new_head(self, features: tf.Tensor) -> tf.Tensor:
        return layers.fully_connected(
            features,
            self.model.num_classes,
            activation_fn=None,
            weights_initializer=tf.zeros_initializer(),
            weights_regularizer=layers.l2_regularizer(self.weight_decay or 0.0),
            reuse=tf.AUTO_REUSE,
            scope=self.head[0],
        )

    def __call__(self, batch: Mapping[str, tf.Tensor], is_training: bool) -> dict[str, tf.Tensor]:
        """The mean `loss`, and a row for each example under the other keys."""
        logits, added = self._forward(batch["images"], is_training)
        predictions = tf.argmax(logits, 1, output_type=tf.int32)

        def against(labels: tf.Tensor) -> list[tf.Tensor]:
            return [
                self._losses(logits, labels),
                tf.cast(tf.equal(predictions, labels), tf.float32),
            ]

        losses, correct = against(batch["labels"])
        if "partners" in batch:
            pairs = zip((losses, correct), against(batch["partners"]), strict=True)
            losses, correct = (batch["shares"] * a + (1 - batch["shares"]) * b for a, b in pairs)
        loss = sum(added, tf.reduce_mean(losses * batch["weights"]))
        return {"loss": loss, "losses": losses, "correct": correct, "weights": batch["weights"]}

    def _losses(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        if share := self.label_smoothing:
            losses = (1 - share) * losses - share * tf.reduce_mean(tf.nn.log_softmax(logits), 1)
        return losses * tf.gather(self.class_weights, labels) if self.class_weights else losses


def own_model(
    model: Model,
    preprocessing: Preprocessing,
    batch_size: int,
    seed: int = 0,
    config: tf.ConfigProto | None = None,
) -> "OwnModel | None":
    """Runs the user's code, so `model` must be what the user has just given."""
    if not is_own(model.model):
        return None
    from tf1train.recipe.model.user_model import OwnModel

    return OwnModel(model.model, model.num_classes, preprocessing.shape, batch_size, seed, config)


def _balancing_weights(labels: np.ndarray, classes: int) -> tuple[float, ...]:
    """Each class that has examples weighs as much as any other, and an example 1 on average."""
    counts = np.bincount(labels[labels >= 0], minlength=classes)
    return tuple((counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).tolist())
