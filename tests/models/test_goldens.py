"""The models against outputs of other implementations; each file says which."""

import golden
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf1train import models
from tf1train.optimizers import AdamaxOptimizer


def shapes():
    return [(v.op.name, v.shape.as_list()) for v in tf.global_variables()]


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_resnet18_slim(graph, data_format):
    expected = golden.read("resnet18_slim")
    images = np.float32(golden.pixels("images", [2, 224, 224, 3]) / 128 - 1)
    logits = models.build(
        "resnet18_slim", images, num_classes=10, is_training=False, data_format=data_format
    )
    assert shapes() == list(expected["variables"].items())
    with tf.Session() as session:
        golden.assign(session, tf.global_variables())
        golden.assert_close(session.run(logits), expected["logits"])
        decay = session.run(tf.losses.get_regularization_loss())
    golden.assert_close(decay, expected["regularization_loss"])


def test_srnet_and_three_adamax_steps(graph):
    expected = golden.read("srnet")
    is_training = tf.placeholder(tf.bool, [])
    images = np.float32(golden.pixels("images", [4, 64, 64, 1]))
    logits = models.build("srnet", images, num_classes=2, is_training=is_training)
    assert shapes() == list(expected["variables"].items())
    tf.losses.sparse_softmax_cross_entropy([0, 1, 0, 1], logits)
    loss = tf.losses.get_total_loss()
    with tf.control_dependencies([loss]):
        train_op = AdamaxOptimizer(1e-4).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        golden.assign(session, tf.model_variables())
        golden.assert_close(session.run(logits, {is_training: False}), expected["logits"])
        losses = [session.run([loss, train_op], {is_training: True})[0] for _ in range(3)]
        after = session.run({v.op.name: v for v in tf.global_variables()})
    golden.assert_close(losses, expected["losses"], 1e-3)
    for name, value in expected["after_training"].items():
        golden.assert_close(after[name], value, 1e-3)


def test_se_resnext50(graph):
    images = np.float32(golden.pixels("images", [2, 96, 96, 3]) / 128 - 1)
    logits = models.build("se_resnext50", images, num_classes=10, is_training=False)
    with golden.unoptimised_session() as session:
        golden.assign(session, tf.global_variables())
        golden.assert_close(session.run(logits), golden.read("se_resnext50_timm")["logits"])
