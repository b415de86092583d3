"""Library programs for one host of several."""

import json

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train import Cluster, SessionManager, Towers
from tf1train.optimizers import DGCMomentumOptimizer

GRADIENTS = np.random.RandomState(0).randn(9, 2, 44).astype(np.float32)


def compress(hosts, index, folder):
    """Trains on given gradients in two sessions, so that the residuals must be saved."""
    cluster = Cluster(hosts, index)
    towers = Towers(1, device="cpu", cluster=cluster)
    with tf.Graph().as_default():
        gradient = tf.gather(GRADIENTS[:, index], tf.train.create_global_step())

        def tower_fn(batch, is_training):
            large = tf.get_variable("large", [8, 5], initializer=tf.zeros_initializer())
            small = tf.get_variable("small", [4], initializer=tf.zeros_initializer())
            weights = tf.concat([tf.reshape(large, [-1]), small], 0)
            return tf.reduce_sum(weights * batch), weights

        ramp = {"rampup_begin_step": 2, "rampup_steps": 4, "sparsity": [0.5, 0.75, 0.9]}
        optimizer = DGCMomentumOptimizer(0.1, min_size=10, clip_norm=3, cluster=cluster, **ramp)
        step = towers.minimize(tower_fn, [gradient], optimizer, loss_scaling=True)
        manager = SessionManager(folder, towers=towers)
    for steps in (5, 4):
        with manager.managed_session() as sess:
            for _ in range(steps):
                sess.run(step.train_op)
            weights = sess.run(step.outputs[0][1])
    cluster.leave()
    print("\nweights:", json.dumps(weights.tolist()), flush=True)
