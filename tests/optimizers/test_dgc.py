import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from dgc_oracle import dgc_weights

from tf1train import Towers
from tf1train.optimizers import DGCMomentumOptimizer

GRADIENTS = np.random.RandomState(0).randn(9, 1, 44).astype(np.float32)


def train(optimizer, *, loss_scaling=False, **mode):
    """Trains 40 compressed and 4 dense weights on gradients that are given."""
    with tf.Graph().as_default():
        towers = Towers(2, device="cpu", **mode)
        given = tf.placeholder(tf.float32, [44])

        def tower_fn(batch, is_training):
            large = tf.get_variable("large", [8, 5], initializer=tf.zeros_initializer())
            small = tf.get_variable("small", [4], initializer=tf.zeros_initializer())
            weights = tf.concat([tf.reshape(large, [-1]), small], 0)
            return tf.reduce_sum(weights * batch), weights

        step = towers.minimize(tower_fn, [given] * 2, optimizer, loss_scaling=loss_scaling)
        with tf.Session(config=towers.session_config()) as sess:
            sess.run(tf.global_variables_initializer())
            sess.run(tf.local_variables_initializer())
            for gradient in GRADIENTS:
                sess.run(step.train_op, {given: gradient[0]})
            return sess.run(step.outputs[1][1])


@pytest.mark.parametrize(
    ("clip_norm", "mode"),
    [(None, {}), (3.0, {}), (None, {"variable_update": "replicated", "loss_scaling": True})],
)
def test_equals_numpy(clip_norm, mode):
    ramp = {"rampup_begin_step": 2, "rampup_steps": 4, "sparsity": [0.5, 0.75, 0.9]}
    actual = train(
        lambda: DGCMomentumOptimizer(0.1, min_size=10, clip_norm=clip_norm, **ramp), **mode
    )
    expected = dgc_weights(GRADIENTS, 40, [None, None, 20, 20, 10, 10, 4, 4, 4], clip_norm)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_equals_momentum_before_the_ramp():
    np.testing.assert_array_equal(
        train(lambda: DGCMomentumOptimizer(0.1, rampup_begin_step=9, min_size=10)),
        train(lambda: tf.train.MomentumOptimizer(0.1, 0.9)),
    )
