import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf1train import average_gradients

pytestmark = pytest.mark.usefixtures("graph")


def sparse(values, indices):
    return tf.IndexedSlices(tf.constant(values), tf.constant(indices), tf.constant([3]))


def evaluate(gradient):
    with tf.Session() as sess:
        return sess.run(tf.convert_to_tensor(gradient))


def test_matches_variables_in_any_order():
    a, b = tf.Variable(0.0), tf.Variable(0.0)
    one = tf.constant(1.0)
    mean = average_gradients(
        [[(one, a), (10 * one, b)], zip([30 * one, 2 * one], [b, a], strict=True)]
    )
    assert [v.name for _, v in mean] == [a.name, b.name]
    assert [evaluate(g) for g, _ in mean] == [1.5, 20]


def test_sparse_stays_sparse_and_none_counts_as_zero():
    v = tf.Variable([0.0] * 3)
    towers = [[(sparse([3.0, 6.0], [0, 2]), v)], [(None, v)], [(sparse([3.0], [2]), v)]]
    [(mean, _)] = average_gradients(towers)
    assert isinstance(mean, tf.IndexedSlices)
    np.testing.assert_allclose(evaluate(mean), [1, 0, 3])


def test_sparse_with_dense_is_dense():
    v = tf.Variable([0.0] * 3)
    [(mean, _)] = average_gradients([[(sparse([2.0], [1]), v)], [(tf.ones(3), v)]])
    np.testing.assert_allclose(evaluate(mean), [0.5, 1.5, 0.5])


def test_none_everywhere_stays_none():
    v = tf.Variable(0.0)
    assert average_gradients([[(None, v)], [(None, v)]])[0][0] is None


def test_differing_variables_are_named():
    a, b = tf.Variable(0.0, name="shared"), tf.Variable(0.0, name="stray")
    with pytest.raises(ValueError, match="stray"):
        average_gradients([[(None, a)], [(None, a), (None, b)]])
    with pytest.raises(ValueError, match="empty"):
        average_gradients([])
