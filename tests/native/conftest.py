import pytest
import tensorflow.compat.v1 as tf


@pytest.fixture
def control_flow_v1():
    was_v2 = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    yield
    if was_v2:
        tf.enable_control_flow_v2()
