"""How a graph's input holds a picture."""

import dataclasses
import math

import tensorflow.compat.v1 as tf

from tf1train.graph_import.ends import before_the_layers
from tf1train.graph_import.extraction import Pass
from tf1train.graph_import.wiring import GraphError, node_name, stored_shape
from tf1train.layers.geometry import TO_FIRST

_CHANNELS = (1, 3)
_PLACE_OF_IDS = {"OneHot": 0, "Gather": 1, "GatherV2": 1, "ResourceGather": 1}


@dataclasses.dataclass(frozen=True)
class Pixels:
    # Height, width and channels.
    shape: tuple[int, int, int]
    # "NHWC", "NCHW", "NHW", "HWC" for a single picture, or "flat" for a row an example.
    layout: str
    dtype: tf.DType
    # Steps of the graph's own input pipeline, which is cut off.
    reverses_channels: bool = False
    standardises: bool = False

    def arrange(self, images: tf.Tensor) -> tf.Tensor:
        """From float32 NHWC."""
        if self.reverses_channels:
            images = images[..., ::-1]
        if self.standardises:
            images = tf.image.per_image_standardization(images)
        if self.layout == "NCHW":
            images = tf.transpose(images, TO_FIRST)
        elif self.layout == "HWC":
            images = images[0]
        elif self.layout != "NHWC":
            sizes = self.shape[:2] if self.layout == "NHW" else [math.prod(self.shape)]
            images = tf.reshape(images, [-1, *sizes])
        if self.dtype.is_integer:
            return tf.saturate_cast(tf.round(images), self.dtype)
        return tf.cast(images, self.dtype)


def pixels_of(found: Pass, size: int | None, channels: int | None) -> Pixels:
    """`size` and `channels` are the user's, for what the graph leaves open."""
    if not found.dtype.is_floating and found.dtype not in (tf.uint8, tf.int32, tf.int64):
        raise GraphError(
            f"takes {found.dtype.name} at {found.input}, not 8-bit pixels or floats. Name the "
            "tensor that holds the decoded images with --input_tensor."
        )
    if len(found.shape or ()) == 2 and _is_looked_up(found):
        raise GraphError(f"takes ids at {found.input}, not pictures. Run it with --raw.")
    layout, own = _as_declared(found, size, channels)
    height, width = own[:2] if all(own[:2]) else (size, size) if size else _resized_to(found)
    depth = own[2] or channels or _depth_of_first_kernel(found) or 3
    if not height or not width:
        raise GraphError(f"does not say how large {found.input} is. Give --image_size.")
    if depth not in _CHANNELS:
        raise GraphError(f"takes {found.shape} at {found.input}: not grey or colour pictures.")
    for flag, given, sizes in (
        ("image_size", size, {height, width}),
        ("channels", channels, {depth}),
    ):
        if given and sizes != {given}:
            raise GraphError(f"takes {height}×{width}×{depth} pictures. Leave --{flag} out.")
    return Pixels((height, width, depth), layout, found.dtype)


def _is_looked_up(found: Pass) -> bool:
    nodes = before_the_layers(found.graph, [found.graph[found.images]])
    indices = (node.input[_PLACE_OF_IDS[node.op]] for node in nodes if node.op in _PLACE_OF_IDS)
    return not {node.name for node in nodes}.isdisjoint(map(node_name, indices))


def _as_declared(
    found: Pass, size: int | None, channels: int | None
) -> tuple[str, list[int | None]]:
    match found.shape or [None] * 4:
        case [_, depth, height, width] if depth in _CHANNELS and width not in _CHANNELS:
            return "NCHW", [height, width, depth]
        case [_, height, width, depth]:
            return "NHWC", [height, width, depth]
        case [_, height, width] if width not in _CHANNELS:
            return "NHW", [height, width, 1]
        case [height, width, depth]:
            return "HWC", [height, width, depth]
        case [_, int(length)]:
            shown = _first_reshape(found)
            for shape in (shown, *_squares(length, size, channels)):
                if not shape or math.prod(shape) != length:
                    continue
                if shape[2] == 3 and not shown and not channels:
                    raise GraphError(
                        f"takes rows at {found.input}, and does not show the order of their "
                        "colours. If a pixel's three follow each other, give --channels=3."
                    )
                return "flat", [*shape]
    raise GraphError(
        f"takes {found.shape} at {found.input}, which is not a batch of pictures. "
        "Name another --input_tensor."
    )


def _before_the_first_layer(found: Pass) -> list[tf.NodeDef]:
    return before_the_layers(found.graph, [found.graph[found.images]])


def _first_reshape(found: Pass) -> list[int] | None:
    for node in _before_the_first_layer(found):
        sizes = found.graph.constant(node.input[1]) if node.op == "Reshape" else None
        if sizes is not None and sizes.size == 4 and sizes[3] in _CHANNELS:
            return list(sizes[1:].tolist())
        if sizes is not None and sizes.size == 4 and sizes[1] == 3:
            raise GraphError(
                f"takes rows of colour planes at {found.input}. Use --input_tensor={node.name}."
            )
    return None


def _squares(length: int, size: int | None, channels: int | None) -> list[list[int]]:
    depths = [channels] if channels else _CHANNELS
    return [[side := size or math.isqrt(length // depth), side, depth] for depth in depths]


def _resized_to(found: Pass) -> list[int | None]:
    for node in _before_the_first_layer(found):
        size = found.graph.constant(node.input[1]) if node.op.startswith("Resize") else None
        if size is not None:
            return list(size.tolist())
    return [None, None]


def _depth_of_first_kernel(found: Pass) -> int | None:
    graph, consumers = found.graph, found.graph.consumers()
    for node in _before_the_first_layer(found):
        for layer in (n for n in consumers[node.name] if n.op == "Conv2D"):
            if len(sizes := stored_shape(graph[graph.source(layer.input[1])])) == 4:
                return sizes[2]
    return None
