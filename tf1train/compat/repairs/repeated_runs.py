"""Spares `Session.run` from looking up the same fetches and feeds again at every call.

Whatever is unusual or wrong goes to TensorFlow's own code, which has the results and the errors.
"""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as sessions
from tensorflow.python.ops import session_ops
from tensorflow.python.util import nest, numpy_compat

from tf1train.compat.patches import Patch

# Some programs build a new fetch at every step.
_MOST_REQUESTS = 1000
_DICTS = (dict, collections.OrderedDict)
_ELEMENTS = (str, tf.Tensor, tf.Operation, tf.Variable)


class _Feed:
    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor = tensor
        self.output = tensor._as_tf_output()
        self.dtype = tensor.dtype.as_numpy_dtype
        self.is_number = np.issubdtype(self.dtype, np.number)
        # The tensor's shape, which `set_shape` replaces, and the last value's that suited it.
        self.suited: tuple[Any, Any] = (None, None)

    def array_of(self, value: Any) -> np.ndarray | None:
        """Or None, if TensorFlow must look at the value."""
        if type(value) is not np.ndarray and not self._is_plain(value):
            return None
        if self.is_number:
            array = np.asarray(value).astype(self.dtype, copy=False)
        else:
            array = numpy_compat.np_asarray(value, self.dtype)
        shape = self.tensor.shape
        declared, given = self.suited
        if shape is not declared or array.shape != given:
            if not shape.is_compatible_with(array.shape):
                return None
            self.suited = (shape, array.shape)
        return array

    def _is_plain(self, value: Any) -> bool:
        if isinstance(value, int):
            return bool(sessions._convert_to_numpy_obj(self.dtype, value) == value)
        return not isinstance(value, tf.Tensor | session_ops.TensorHandle)


class _Request:
    """What a call comes to, given the leaves of its fetches and the keys of its feeds."""

    def __init__(self, graph: tf.Graph, leaves: list[Any], keys: list[Any]) -> None:
        # A request is found by their ids, which no other object may take.
        self.held = (leaves, keys)
        self.bans = _count_bans(graph)
        self.version_sent = None
        self.is_usual = all(map(_is_element, leaves + keys))
        if not self.is_usual:
            return
        try:
            elements = [graph.as_graph_element(leaf) for leaf in leaves]
            fed = [graph.as_graph_element(key, allow_operation=False) for key in keys]
        except (TypeError, ValueError, KeyError):
            self.is_usual = False
            return
        distinct = {id(each): each for each in elements}.values()
        tensors = [each for each in distinct if isinstance(each, tf.Tensor)]
        self.is_usual = (
            bool(elements)
            and len({id(each) for each in tensors + fed}) == len(tensors + fed)
            and all(map(graph.is_fetchable, elements))
            and all(map(graph.is_feedable, fed))
            and not any(each.op.type.startswith("GetSessionHandle") for each in tensors)
            and not any(each.op.name in graph._handle_feeders for each in fed)
        )
        self.feeds = [_Feed(tensor) for tensor in fed]
        self.fetches = [tensor._as_tf_output() for tensor in tensors]
        self.targets = [each._c_op for each in distinct if isinstance(each, tf.Operation)]
        # Of each leaf among the results. An op's is the None that is put after them.
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        self.places = [places.get(id(each), len(tensors)) for each in elements]

    def arrays_of(self, feed_dict: dict[Any, Any]) -> dict[Any, np.ndarray] | None:
        arrays = {}
        for feed, value in zip(self.feeds, feed_dict.values(), strict=True):
            array = feed.array_of(value)
            if array is None:
                return None
            arrays[feed.output] = array
        return arrays

    def send(self, session: Any, arrays: dict[Any, Any], options: Any, metadata: Any) -> Any:
        version = session._graph.version
        if version != self.version_sent:
            session._extend_graph()
            self.version_sent = version
        return session._call_tf_sessionrun(options, arrays, self.fetches, self.targets, metadata)


def _is_element(value: Any) -> bool:
    """A program may register its own way to fetch or feed a class."""
    *expansions, _for_all_objects = sessions._REGISTERED_EXPANSIONS
    is_expanded = any(isinstance(value, kind) for kind, *_ in expansions)
    return isinstance(value, _ELEMENTS) and not is_expanded


def _count_bans(graph: tf.Graph) -> int:
    """It only grows, and does so whenever a request may have become unusual."""
    return (
        len(graph._unfeedable_tensors)
        + len(graph._unfetchable_ops)
        + len(sessions._REGISTERED_EXPANSIONS)
    )


def _is_sequence(fetches: Any) -> bool:
    return type(fetches) is list or issubclass(type(fetches), tuple)


def _leaves_of(fetches: Any, leaves: list[Any]) -> list[Any]:
    if _is_sequence(fetches):
        for each in fetches:
            _leaves_of(each, leaves)
    elif type(fetches) in _DICTS:
        for each in fetches.values():
            _leaves_of(each, leaves)
    else:
        leaves.append(fetches)
    return leaves


def _shaped_like(fetches: Any, values: Iterator[Any]) -> Any:
    kind = type(fetches)
    if kind in _DICTS:
        return kind([(key, _shaped_like(each, values)) for key, each in fetches.items()])
    if not _is_sequence(fetches):
        return next(values)
    parts = [_shaped_like(each, values) for each in fetches]
    return kind(parts) if kind in (list, tuple) else kind(*parts)


def _request_for(session: Any, leaves: list[Any], keys: list[Any]) -> _Request:
    requests: dict[Any, _Request] = vars(session).setdefault("_tf1train_requests", {})
    found_by = (len(keys), *[each if type(each) is str else id(each) for each in leaves + keys])
    request = requests.get(found_by)
    if request is None or request.bans != _count_bans(session._graph):
        request = _Request(session._graph, leaves, keys)
        if len(requests) >= _MOST_REQUESTS:
            requests.clear()
        if request.is_usual:
            requests[found_by] = request
    return request


def _with_requests_kept(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def run_request(
        self: Any, handle: Any, fetches: Any, feed_dict: Any, options: Any, run_metadata: Any
    ) -> Any:
        if handle is None and not self._closed and self._graph.version:
            feeds = nest.flatten_dict_items(feed_dict) if feed_dict else {}
            request = _request_for(self, _leaves_of(fetches, []), list(feeds))
            arrays = request.arrays_of(feeds) if request.is_usual else None
            if arrays is not None:
                results = [*self._do_call(request.send, self, arrays, options, run_metadata), None]
                return _shaped_like(fetches, map(results.__getitem__, request.places))
        return run(self, handle, fetches, feed_dict, options, run_metadata)

    return run_request


PATCHES = [
    Patch(
        "tensorflow.python.client.session:BaseSession._run",
        "A small step spends most of its time here.",
        _with_requests_kept,
    )
]
