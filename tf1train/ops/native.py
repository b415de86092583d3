"""The compiled ops and their gradients."""

from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.ops import library, reference
from tf1train.ops.arguments import sizes


def sample(
    images: tf.Tensor, coordinates: tf.Tensor, out_size: tuple[Any, Any], **mode: Any
) -> tf.Tensor:
    """Takes the arguments of `reference.sample`."""
    return _ops().tf1train_sample(images, coordinates, out_size, **mode)


def _ops() -> Any:
    return library.load(library.PATH)[0]


def _mode(op: tf.Operation) -> dict[str, Any]:
    return {
        "affine": op.get_attr("affine"),
        "padding": tf.compat.as_str(op.get_attr("padding")),
        "align_corners": op.get_attr("align_corners"),
    }


@tf.RegisterGradient("Tf1trainSample")
def _sample_gradient(op: tf.Operation, grad: tf.Tensor) -> list[tf.Tensor | None]:
    images, coordinates, _ = op.inputs
    mode = _mode(op)
    # Two ops, so that a graph prunes the first when the images are data.
    of_images = _ops().tf1train_sample_images_grad(grad, coordinates, sizes(images, 3)[1:], **mode)
    of_coordinates = _ops().tf1train_sample_coordinates_grad(grad, images, coordinates, **mode)
    return [tf.cast(of_images, images.dtype), of_coordinates, None]


@tf.RegisterGradient("Tf1trainSampleImagesGrad")
def _images_grad_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    grad, coordinates, _ = op.inputs
    mode = _mode(op)
    # The op is the transpose of sampling, so its gradient samples `upstream`.
    _, height, width = sizes(grad, 3)
    of_grad = sample(upstream, coordinates, (height, width), **mode)
    of_coordinates = _ops().tf1train_sample_coordinates_grad(
        tf.cast(grad, upstream.dtype), upstream, coordinates, **mode
    )
    return [tf.cast(of_grad, grad.dtype), of_coordinates, None]


@tf.RegisterGradient("Tf1trainSampleCoordinatesGrad")
def _coordinates_grad_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    # Copies, so that the tapes see three independent inputs even if one came from another.
    grad, images, coordinates = inputs = [tf.identity(tensor) for tensor in op.inputs]
    _, height, width = sizes(grad, 3)
    with tf.GradientTape() as outer:
        outer.watch(inputs)
        with tf.GradientTape() as inner:
            inner.watch(coordinates)
            output = reference.sample(images, coordinates, (height, width), **_mode(op))
        first = inner.gradient(output, coordinates, grad)
    return outer.gradient(first, inputs, upstream)
