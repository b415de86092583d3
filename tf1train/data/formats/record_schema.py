"""Finds the image and the label in a `tf.train.Example`, without loading TensorFlow."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from tf1train.data.bad_examples import BadExampleError, check_pixels
from tf1train.data.formats.arrays import as_pixels
from tf1train.data.images import image_format
from tf1train.data.types import Pixels, Stored
from tf1train.errors import UserError

Features = Mapping[str, Any]

_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img_raw", "image/raw", "image_bytes", "img")
_LABEL_KEYS = ("image/class/label", "label", "image/label", "class")
_NAME_KEYS = ("image/class/text", "image/class/synset")
_SHAPE_KEYS = ("image/shape", "shape", "image_shape")
_SIDE_KEYS = (("image/height", "image/width"), ("height", "width"), ("rows", "cols"))


@dataclasses.dataclass(frozen=True)
class RecordKeys:
    """What the user has said about the records. None means the usual."""

    image: str | None = None
    label: str | None = None
    raw_shape: tuple[int, ...] | None = None


def parse(record: bytes) -> Features:
    try:
        return _example_class().FromString(record).features.feature
    except message.DecodeError:
        raise BadExampleError("it is not a tf.train.Example") from None


def serialize(values: Mapping[str, bytes | int]) -> bytes:
    example = _example_class()()
    for key, value in values.items():
        feature = example.features.feature[key]
        (feature.bytes_list if isinstance(value, bytes) else feature.int64_list).value.append(value)
    return example.SerializeToString(deterministic=True)


def image_key(features: Features, keys: RecordKeys) -> str:
    return _key(features, keys.image, _IMAGE_KEYS, "image")


def label_of(features: Features, keys: RecordKeys) -> int | str:
    key = _key(features, keys.label, _LABEL_KEYS, "label")
    values = _values(features[key])
    if len(values) != 1:
        if sorted(values) == [0] * (len(values) - 1) + [1]:
            return list(values).index(1)
        raise BadExampleError(f"its {key!r} has {len(values)} values, where a label has one")
    value = values[0]
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return int(text) if text.isdecimal() and len(text) < 18 else text
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**62):
        raise BadExampleError(f"its label {value} is not a whole number")
    return int(value)


def class_name_of(features: Features) -> str | None:
    for key in _NAME_KEYS:
        if key in features and (values := features[key].bytes_list.value) and values[0]:
            name = values[0].decode(errors="replace")
            return None if name.isdecimal() else name
    return None


def image_of(features: Features, keys: RecordKeys) -> Stored:
    key = image_key(features, keys)
    values = _values(features[key])
    if not len(values):
        raise BadExampleError(f"its {key!r} is empty")
    if not isinstance(values[0], bytes):
        return _raw_image(np.array(values), _raw_size(features, keys), key)
    data = values[0]
    encoded = image_format(data)
    if encoded in ("JPEG", "PNG") and not keys.raw_shape and data.endswith((b"\xff\xd9", b"`\x82")):
        return data
    # Raw pixels may begin like an image file by chance, so a size that fits them decides.
    size = _raw_size(features, keys)
    if encoded and not (size and len(data) in (math.prod(size[:2]), 3 * math.prod(size[:2]))):
        return data
    if size is None:
        raise BadExampleError(
            f"its {key!r} is not an image file of a known format, and it has no shape "
            "(for raw pixels, pass --raw_shape=HEIGHT,WIDTH,CHANNELS)"
        )
    return _raw_image(np.frombuffer(data, np.uint8), size, key)


def _raw_size(features: Features, keys: RecordKeys) -> Sequence[int] | None:
    if keys.raw_shape:
        return keys.raw_shape
    for key in _SHAPE_KEYS:
        if key in features and len(features[key].int64_list.value) in (2, 3):
            return list(features[key].int64_list.value)
    for pair in _SIDE_KEYS:
        sides = [side for key in pair if key in features for side in features[key].int64_list.value]
        if len(sides) == 2:
            return sides
    return None


def _raw_image(values: Any, size: Sequence[int] | None, key: str) -> Pixels:
    if size is None:
        raise BadExampleError(f"its {key!r} has no shape (pass --raw_shape=HEIGHT,WIDTH,CHANNELS)")
    height, width = size[:2]
    check_pixels(height, width)
    # Four bytes a pixel are taken for RGBA unless the shape says that there is one channel.
    channels = size[2] if len(size) == 3 else 3 if len(values) == 12 * height * width else None
    if values.dtype == np.uint8 and channels and len(values) == 4 * height * width * channels:
        values = values.view("<f4")
    channels = channels or len(values) // (height * width)
    if not 1 <= channels <= 4 or len(values) != height * width * channels:
        raise BadExampleError(
            f"its {key!r} is not an image file, and its {len(values):,} values do not fit "
            f"the shape {tuple(size)}"
        )
    try:
        return as_pixels(values.reshape(1, height, width, channels), f"its {key!r}")[0]
    except UserError as error:
        raise BadExampleError(str(error).rstrip(".")) from None


def _key(features: Features, chosen: str | None, usual: Sequence[str], what: str) -> str:
    for key in [chosen] if chosen else usual:
        if key in features:
            return key
    wanted = repr(chosen) if chosen else f"{usual[0]!r} or {usual[1]!r}"
    raise BadExampleError(
        f"it has no {what} under {wanted}. Its keys: {', '.join(sorted(features)) or 'none'}. "
        f"Name the right one with --{what}_key"
    )


def _values(feature: Any) -> Any:
    return feature.int64_list.value or feature.bytes_list.value or feature.float_list.value


@functools.cache
def _example_class() -> Any:
    """The published layout of `tf.train.Example`, in a pool apart from TensorFlow's."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    for number, kind in enumerate(("bytes", "float", "int64"), 1):
        values = file.message_type.add(name=f"{kind.title()}List")
        values.field.add(name="value", number=1, label=many, type=f"TYPE_{kind.upper()}")
        feature.field.add(name=f"{kind}_list", number=number, label=one, type_name=values.name)
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type_name="Feature")
    features.field.add(name="feature", number=1, label=many, type_name="FeatureEntry")
    example = file.message_type.add(name="Example")
    example.field.add(name="features", number=1, label=one, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
