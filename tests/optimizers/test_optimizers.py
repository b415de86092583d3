import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf1train import optimizers
from tf1train.optimizers.by_name import LEARNING_RATES, make_optimizer

pytestmark = pytest.mark.usefixtures("graph")


def after(steps, update):
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(steps):
            sess.run(update)
        return sess.run({v.op.name: v for v in tf.global_variables()})


@pytest.mark.parametrize("resource", [True, False])
def test_adamax_step_and_slots(resource):
    w = tf.get_variable("w", initializer=1.0, use_resource=resource)
    state = after(1, optimizers.AdamaxOptimizer(0.1).minimize(2 * w))
    assert state == pytest.approx({"w": 0.99, "w/Adamax": 2, "w/Adamax_1": 0.2})


@pytest.mark.parametrize("resource", [True, False])
def test_adamax_with_repeated_sparse_rows_equals_numpy(resource):
    w = tf.get_variable("w", initializer=[1.0, 2.0, 3.0], use_resource=resource)
    loss = tf.reduce_sum(tf.gather(w, [0, 2, 2]) ** 2)
    expected, norm, moment = np.array([1.0, 2, 3]), 0, 0
    for _ in range(5):
        gradient = expected * [2, 0, 4]
        norm = np.maximum(0.999 * norm + 1e-8, abs(gradient))
        moment = 0.9 * moment + 0.1 * gradient
        expected = expected - 0.1 * moment / norm
    actual = after(5, optimizers.AdamaxOptimizer(0.1).minimize(loss))["w"]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_adamw_decays_kernels_only():
    kernel, bias = tf.Variable([[2.0]], name="kernel"), tf.Variable([2.0], name="bias")
    update = optimizers.AdamWOptimizer(0.1, weight_decay=0.5).minimize(3 * (kernel + bias)[0, 0])
    state = after(1, update)
    assert (state["kernel"].item(), state["bias"].item()) == pytest.approx((1.8, 1.9), rel=1e-5)


@pytest.mark.parametrize("name", LEARNING_RATES)
def test_each_named_optimizer_descends(name):
    tf.train.create_global_step()
    w = tf.Variable([1.0], name="w")
    assert abs(after(100, make_optimizer(name, 0.05).minimize(w[0] ** 2))["w"]) < 0.1


def test_schedules():
    step = tf.placeholder(tf.int64, [])
    rates = [
        optimizers.warm_up(2.0, step, 4),
        optimizers.cosine_decay(2.0, step, 14, warmup_steps=4),
        optimizers.piecewise_decay(2.0, step, [4, 9]),
    ]
    with tf.Session() as sess:
        actual = [sess.run(rates, {step: value}) for value in (0, 3, 4, 9, 14, 20)]
    expected = [[0.5, 0.5, 2], [2, 2, 2], [2, 2, 0.2], [2, 1, 0.02], [2, 0, 0.02], [2, 0, 0.02]]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
