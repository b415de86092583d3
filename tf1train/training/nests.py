"""Names for the leaves of nested dictionaries, lists and tuples."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf


def named_leaves(nest: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Each leaf with its path, such as `loss/0`, in the order in which they were written."""
    if isinstance(nest, Mapping):
        children = list(nest.items())
    elif isinstance(nest, list | tuple):
        children = list(zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True))
    else:
        return [(prefix, nest)]
    return [
        leaf
        for key, child in children
        for leaf in named_leaves(child, f"{prefix}/{key}" if prefix else str(key))
    ]


def flat_names(nest: Any) -> list[str]:
    """The paths in the order of `tf.nest.flatten`."""
    count = len(tf.nest.flatten(nest))
    numbered = named_leaves(tf.nest.pack_sequence_as(nest, list(range(count))))
    return [name for name, _ in sorted(numbered, key=lambda leaf: leaf[1])]
