"""The placeholders and variables that choose a graph's mode, and the values that they may have."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.graph_import import ends, values
from tf1train.graph_import.branches import conditions
from tf1train.graph_import.values import Given
from tf1train.graph_import.wiring import SELECTS, VARIABLES, GraphError, Wiring, attribute

_MOST_SETTINGS = 64
_TRAINING = re.compile(r"(train(ing)?|phase)(_?(mode|phase|flag|ph))?(_\d+)?$", re.I)
_INFERENCE = re.compile(r"test|tst|eval|infer|valid|predict|deploy|no[nt]?_?train", re.I)
_TESTING = re.compile(r"(is_?)?(test(ing)?|eval|inference)(_?(mode|phase|flag|ph))?(_\d+)?", re.I)

# Each flag's values, and for each whether the flag's name or its default speaks against it.
Choices = Mapping[str, Mapping[Any, bool]]


def choices(graph: Wiring, nodes: Sequence[tf.NodeDef], stored: Given) -> Choices:
    return dict(_choices(graph, nodes, stored))


def is_named_for_a_mode(node: tf.NodeDef) -> bool:
    name = node.name.rpartition("/")[2]
    return _type_of(node) == tf.bool and bool(_TRAINING.search(name) or _TESTING.fullmatch(name))


def given(graph: Wiring, feed: Mapping[str, str]) -> Given:
    """The values that the user means for these nodes."""
    nodes = ((graph[ends.named(graph, name, "feed")], text) for name, text in feed.items())
    return {node.name: _parsed(node, text) for node, text in nodes}


def settings(choices: Choices) -> list[tuple[int, Given]]:
    """Each way to set the flags, after the number of them that it sets against their own word."""
    every = list(itertools.islice(itertools.product(*choices.values()), _MOST_SETTINGS + 1))
    if len(every) > _MOST_SETTINGS:
        raise GraphError(f"has many flags. Give their values with --feed: {', '.join(choices)}.")
    named = (dict(zip(choices, setting, strict=True)) for setting in every)
    ranked = [(sum(choices[name][value] for name, value in one.items()), one) for one in named]
    return sorted(ranked, key=lambda pair: pair[0])


def in_words(setting: Given) -> list[str]:
    return [f"{name} is {_text(value)}" for name, value in setting.items()]


def as_option(setting: Given) -> str:
    return "--feed=" + ",".join(f"{name}={_text(value)}" for name, value in setting.items())


def _parsed(node: tf.NodeDef, text: str) -> Any:
    kind = _type_of(node)
    if not values.is_fed(node):
        raise GraphError(f"takes no single value at {node.name} ({node.op}), for --feed.")
    try:
        if kind == tf.bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if kind.is_integer:
            if not kind.min <= int(text) <= kind.max:
                raise ValueError(text)
            return int(text)
        return text.encode() if kind == tf.string else float(text)
    except (KeyError, ValueError):
        raise GraphError(f"takes {kind.name} at {node.name}, and --feed has {text!r}.") from None


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _choices(
    graph: Wiring, nodes: Sequence[tf.NodeDef], stored: Given
) -> Iterator[tuple[str, Mapping[Any, bool]]]:
    compared: dict[str, list[tf.NodeDef]] = {}
    for chooser, condition in conditions(nodes).items():
        leaves = values.leaves(graph, [condition])
        # Floats of no known shape may be the pictures, where each of them chooses for itself.
        may_be_many = graph[chooser].op in SELECTS and any(
            _type_of(leaf).is_floating and attribute(leaf, "shape").shape.unknown_rank
            for leaf in filter(values.is_fed, leaves)
        )
        if not may_be_many and all(leaf.op == "Const" or values.is_fed(leaf) for leaf in leaves):
            for leaf in leaves:
                compared.setdefault(leaf.name, []).extend(leaves)
    for node in sorted(filter(values.is_fed, nodes), key=lambda node: node.name):
        name, kind = node.name.rpartition("/")[2], _type_of(node)
        # A variable that is compared may be a counter.
        is_compared = node.name in compared and node.op not in VARIABLES
        if kind == tf.bool or _TRAINING.search(name) or is_compared:
            options = _options(graph, kind, compared.get(node.name, []))
            default = values.default_of(graph, node, stored)
            if kind == tf.string:
                meant = [text for text in options if _INFERENCE.search(_text(text))]
            else:
                meant = [1] if _INFERENCE.search(name) else [0] if _TRAINING.search(name) else []
            meant = [default] if default in meant else meant or [default]
            options = [value for value in (*options, default) if value is not None]
            yield node.name, {value: value not in meant for value in options}


def _options(graph: Wiring, kind: tf.DType, compared: Sequence[tf.NodeDef]) -> list[Any]:
    """Each value that the flag is compared with, and one that is none of them."""
    if kind == tf.bool:
        return [False, True]
    constants = (values.default_of(graph, node, {}) for node in compared if _type_of(node) == kind)
    known = sorted(set(constants) - {None})
    if kind != tf.string:
        return [0, 1, *known]
    only_trains = all(_TRAINING.search(_text(text)) for text in known)
    return [*known, b"eval" if only_trains else b"other"]


def _type_of(node: tf.NodeDef) -> tf.DType:
    return tf.as_dtype(node.attr["dtype"].type)
