"""A call of `Session.run` that is found again gives just what TensorFlow's own code gives."""

import collections
import warnings

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf1train.compat.repairs import repeated_runs

Pair = collections.namedtuple("Pair", "first second")


class QuickSession(tf.Session):
    _run = repeated_runs.PATCHES[0].replacement(tf.Session._run)


def outcome(sess, fetches, feeds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return repr(sess.run(fetches, feeds))
        except (TypeError, ValueError, OverflowError, RuntimeError, tf.OpError) as error:
            return type(error), str(error)


@pytest.fixture
def agree():
    with tf.Graph().as_default(), QuickSession() as quick, tf.Session() as stock:

        def compare(fetches, feeds=None):
            wanted = outcome(stock, fetches, feeds)
            assert [outcome(quick, fetches, feeds) for _ in range(2)] == [wanted, wanted]
            return wanted

        compare.sessions = quick, stock
        yield compare


def test_fetches_of_every_structure(agree):
    x, variable = tf.placeholder(tf.float32, name="x"), tf.Variable(2)
    y, nothing = tf.add(x, 1, name="y"), tf.no_op()
    sparse = tf.SparseTensor([[0]], [y], [2])
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    agree(variable)
    agree(variable.initializer)
    for fetches in [
        y, "y:0", "y", nothing, variable, x, sparse, foreign, "absent:0", None, 3, [], [[], {}],
        [y, y, "y:0"], (y, nothing), Pair(nothing, [y, variable]), [y, None], {"b": y, "a": (y,)},
        collections.OrderedDict(b=variable, a=y), collections.defaultdict(list, a=y), [x, y],
    ]:  # fmt: skip
        agree(fetches, {x: 1})
    assert agree.sessions[0]._tf1train_requests


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.uint8, tf.bool, tf.string])
def test_values_of_every_kind(agree, dtype):
    x = tf.placeholder(dtype)
    y = tf.identity(x)
    for value in [
        1, -1, 2**40, 2**70, True, 1.5, "a", b"a", None, [1, 2], [[1], [2, 3]], np.float64(3), y,
        np.arange(6.0).reshape(2, 3).T, np.ones(0, np.int32), np.ma.array([1, 2]), ["a", "b"],
    ]:  # fmt: skip
        agree(y, {x: value})


def test_keys_of_every_kind(agree):
    a, b = tf.placeholder(tf.int32, [None], name="a"), tf.placeholder(tf.int32, name="b")
    total, sparse = a + b, tf.sparse_placeholder(tf.int32)
    for feeds in [
        {a: [1], b: 2}, {b: 2, a: [1]}, {"a:0": [1], "b:0": 2}, {Pair(a, b): Pair([1], 2)},
        {a: [1], "a:0": [5], b: 2}, {a: 1, b: 2}, {a: [1]}, {"a": [1]}, {"c:0": 1}, {3: 1},
        {a: [1], b: 2, sparse: ([[0]], [1], [2])}, {(a, b): [1]},
    ]:  # fmt: skip
        agree(total, feeds)


def test_what_changes_between_calls_is_noticed(agree):
    x = tf.placeholder(tf.float32)
    y = x * 2
    fetches, feeds = {"y": y}, {x: np.ones(2, np.float32)}
    outcomes = [agree(fetches, feeds)]
    for change in [
        lambda: fetches.update(z=y + 1),
        lambda: x.set_shape([3]),
        lambda: feeds.update({x: np.ones(3)}),
        lambda: y.graph.prevent_fetching(y.op),
        lambda: y.graph.prevent_feeding(x),
        lambda: [sess.close() for sess in agree.sessions],
    ]:
        change()
        outcomes.append(agree(fetches, feeds))
    assert len(set(outcomes)) == len(outcomes)


def test_a_handle_is_fetched_and_fed(agree):
    quick, _ = agree.sessions
    x, kept = tf.placeholder(tf.int32), tf.get_session_handle(tf.constant(4))
    holder, value = tf.get_session_tensor(quick.run(kept).handle, tf.int32)
    doubled = x * 2
    assert quick.run(doubled, {x: 1}) == 2
    assert quick.run(doubled, {x: (handle := quick.run(kept))}) == 8
    assert quick.run(value, {holder: handle.handle}) == 4
