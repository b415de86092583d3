"""A spatial transformer (Jaderberg, Simonyan, Zisserman and Kavukcuoglu, 2015) and a classifier."""

import tensorflow.compat.v1 as tf

from tf1train import layers
from tf1train.ops import spatial_transformer

# What the localisation net and the classifier see, whatever the size of the images.
_VIEW_SIDE = 32
_IDENTITY = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]
# At the classifier's learning rate, undamped steps throw the view off the image for good.
_THETA_DAMPING = 0.1


def stn_classifier(
    images: tf.Tensor,
    *,
    num_classes: int,
    is_training: bool | tf.Tensor,
    weight_decay: float,
    impl: str = "auto",
) -> tf.Tensor:
    """The float32 logits of NHWC `images`, of any size and number of channels."""
    views = attend(images, is_training=is_training, weight_decay=weight_decay, impl=impl)
    return classify(
        views, num_classes=num_classes, is_training=is_training, weight_decay=weight_decay
    )


def attend(
    images: tf.Tensor, *, is_training: bool | tf.Tensor, weight_decay: float, impl: str = "auto"
) -> tf.Tensor:
    """Warps each image by the map that the localisation net picks, at first the identity."""

    def view(theta: tf.Tensor) -> tf.Tensor:
        return spatial_transformer(images, theta, (_VIEW_SIDE, _VIEW_SIDE), impl=impl)

    images = _shrunk(images)
    identity = tf.tile([_IDENTITY], [images.shape.as_list()[0] or tf.shape(images)[0], 1])
    with tf.variable_scope("localisation"):
        change = layers.fully_connected(
            _features(view(identity), is_training, weight_decay),
            len(_IDENTITY),
            activation_fn=None,
            weights_initializer=tf.zeros_initializer(),
            scope="theta",
        )
    return view(identity + _THETA_DAMPING * change)


def classify(
    images: tf.Tensor, *, num_classes: int, is_training: bool | tf.Tensor, weight_decay: float
) -> tf.Tensor:
    """The classifier alone. The size of `images` must be known."""
    with tf.variable_scope("classifier"):
        features = _features(images, is_training, weight_decay)
    return layers.fully_connected(
        features,
        num_classes,
        activation_fn=None,
        weights_regularizer=layers.l2_regularizer(weight_decay),
        scope="logits",
    )


def _shrunk(images: tf.Tensor) -> tf.Tensor:
    """Averages large images down, since a view of them would skip most of their pixels."""
    factors = [max((side or 0) // (2 * _VIEW_SIDE), 1) for side in images.shape.as_list()[1:3]]
    return images if factors == [1, 1] else layers.avg_pool2d(images, factors, stride=factors)


def _features(images: tf.Tensor, is_training: bool | tf.Tensor, weight_decay: float) -> tf.Tensor:
    """One float32 vector for each image."""
    regularizer = layers.l2_regularizer(weight_decay)
    features = images
    for number, (channels, size) in enumerate([(32, 5), (64, 3), (64, 3)], start=1):
        features = layers.conv2d(
            features,
            channels,
            size,
            stride=2,
            normalizer_fn=layers.batch_norm,
            normalizer_params={"is_training": is_training, "decay": 0.9, "scale": True},
            weights_regularizer=regularizer,
            scope=f"conv{number}",
        )
    vectors = layers.flatten(tf.cast(features, tf.float32))
    return layers.fully_connected(vectors, 128, weights_regularizer=regularizer, scope="hidden")
