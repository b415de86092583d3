import pytest
import tensorflow.compat.v1 as tf

from tf1train import layers


def test_a_zero_scale_adds_no_loss(graph):
    layers.fully_connected(tf.ones([1, 2]), 2, weights_regularizer=layers.l2_regularizer(0.0))
    assert tf.losses.get_regularization_losses() == []


@pytest.mark.parametrize("scale", [1, -0.1])
def test_a_bad_scale_raises(scale):
    with pytest.raises(ValueError, match="scale"):
        layers.l2_regularizer(scale)


@pytest.mark.parametrize(("name", "value"), [("mode", "fan_in"), ("dtype", tf.int32)])
def test_a_bad_initializer_option_raises(name, value):
    with pytest.raises(TypeError, match=name):
        layers.variance_scaling_initializer(**{name: value})
