"""Which ops the graph pass swaps and fuses, and which it leaves alone."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close
from native_sessions import fed, needs_kernels, noise, run, same_as_stock

from tf1train import Towers, layers, models, native, use_native_kernels
from tf1train.errors import UserError
from tf1train.native import kernels

pytestmark = needs_kernels
ONES = np.ones(16, np.float32)
BORDER = [[0, 0], [1, 2], [2, 1], [0, 0]]


def norm(x):
    return tf.nn.fused_batch_norm(x, ONES, ONES)


def conv(x, padding="SAME"):
    return tf.nn.conv2d(x, noise(3, 3, 16, 16) / 12, 1, padding)


def stock_ops(ops):
    words = ("Conv2D", "FusedBatchNorm", "MaxPool", "Relu", "Pad")
    return {op for op in ops if "Tf1train" not in op and any(word in op for word in words)}


@pytest.mark.parametrize(
    ("model", "batch", "left"),
    [("resnet18", 4, {"Relu", "ReluGrad"}), ("resnet18", None, None), ("resnet18_slim", 4, None)],
)
def test_a_whole_network_gives_what_stock_kernels_give(graph, model, batch, left):
    feeds = {}
    tf.set_random_seed(1)
    # TensorFlow keeps a Pad for its shape's sake, where it cannot be sure of that.
    pixels = noise(4, 72, 72, 3)
    images = tf.Variable(pixels, False) if batch else fed(feeds, pixels, [None, 72, 72, 3])
    logits = models.build(model, images, num_classes=3, is_training=True)
    gradients = tf.gradients(tf.sin(logits), tf.trainable_variables())
    # Rounding opens or shuts a few of the ReLUs, which moves the gradients more than the logits.
    ops = same_as_stock([logits, tf.global_norm(gradients)], feeds, tolerance=5e-3)
    same_as_stock([logits], feeds)
    assert not [op for op in stock_ops(ops) if "Relu" not in op and op != "Pad"]
    if left:
        # Only the ReLU after the stem's pool has no batch norm to join.
        assert stock_ops(ops) == left and ops["Relu"] == ops["ReluGrad"] == 1


@pytest.mark.parametrize("batch", [2, None])
@pytest.mark.parametrize("padding", ["SAME", "VALID", BORDER])
def test_channels_first(graph, batch, padding):
    feeds, kernel = {}, tf.Variable(noise(3, 2, 5, 7))
    x = fed(feeds, noise(2, 9, 8, 5), [batch, 9, 8, 5])
    first = padding if isinstance(padding, str) else [BORDER[axis] for axis in (0, 3, 1, 2)]
    ours = tf.nn.conv2d(tf.transpose(x, [0, 3, 1, 2]), kernel, [2, 1], first, data_format="NCHW")
    outputs = [tf.transpose(ours, [0, 2, 3, 1]), tf.nn.conv2d(x, kernel, [2, 1], padding)]
    fetches = [[y, *tf.gradients(tf.sin(y), [x, kernel])] for y in outputs]
    found, ops = run(fetches[0], feeds)
    assert not stock_ops(ops)
    for each, wanted in zip(found, run(fetches[1], feeds, native=False)[0], strict=True):
        assert_close(each, wanted, 1e-5)


def sum_that_broadcasts(x):
    return tf.nn.relu(norm(x)[0] + tf.reduce_mean(x, [1, 2], keepdims=True))


def sum_with_itself(x):
    y = norm(x)[0]
    return tf.nn.relu(y + y)


def sum_with_its_own_mean(x):
    y, mean, _ = norm(x)
    return tf.nn.relu(y + x * tf.stop_gradient(mean))


def sum_of_two(x):
    return tf.nn.relu(norm(conv(x))[0] + norm(x * x)[0])


def read_before_the_relu(x):
    y = norm(x)[0]
    return tf.nn.relu(y) * y


def read_between_sum_and_relu(x):
    y = norm(x)[0] + conv(x)
    return tf.nn.relu(y) * y


def relu_that_waits_for_the_mean(x):
    y, mean, _ = norm(x)
    with tf.control_dependencies([tf.check_numerics(mean, "mean")]):
        return tf.nn.relu(y + x)


def padding_that_is_read_twice(x):
    padded = tf.pad(x, BORDER)
    return conv(padded) + padded


def padding_of_channels(x):
    return conv(tf.pad(x[..., :9], [[0, 0], [1, 1], [1, 1], [3, 4]]), "VALID")


def padding_with_ones(x):
    return conv(tf.pad(x, BORDER, constant_values=1), "VALID")


def transposed_and_cropped(x):
    y = tf.nn.conv2d_transpose(x, noise(3, 3, 16, 16) / 12, [2, 12, 12, 16], 2)
    z = tf.nn.conv2d_transpose(x, noise(2, 2, 16, 16) / 12, [2, 12, 12, 16], 2)
    return tf.slice(y, [0, 1, 2, 0], [2, 9, 8, 16]) + tf.slice(z, [1, 1, 2, 0], [1, 9, 8, 16])


def excited(x):
    return x * tf.sigmoid(tf.reduce_mean(x, [1, 2], keepdims=True))


def gate_that_is_read_twice(x):
    y = excited(conv(x))
    return tf.nn.relu(y + x) * y


def gates_that_broadcast_otherwise(x):
    y = conv(x)
    return y * y[:1, :1, :1] + y * y[:, :1] + y[:1] * y[:, :1, :1] + y[..., :1] * y[:, :1, :1]


def gate_beside_a_tile(x):
    tiles = [tf.tile(x[:, :1, :1], [1, 6, 6, 1]), tf.tile(x[:1, :1, :1], [2, 6, 6, 1])]
    return (excited(conv(x)) + tiles[0] * 3) * (excited(x) + tiles[1] * 3) * tiles[0]


def energy_of_a_gradient(x):
    y = tf.nn.relu(conv(x))
    gradient = tf.raw_ops.ReluGrad(gradients=x + y, features=y)
    return tf.reduce_sum(gradient * gradient, [1, 2]) / 99


def in_a_branch(x):
    def block():
        return tf.nn.relu(excited(tf.nn.relu(norm(conv(x))[0] + x)) + x)

    return tf.cond(x[0, 0, 0, 0] < 9, block, lambda: excited(conv(x)))


def in_a_loop(x):
    def step(i, y):
        return i + 1, tf.nn.relu(excited(tf.nn.relu(norm(conv(y))[0] + y)) + y)

    return tf.while_loop(lambda i, _: i < 2, step, [0, x])[1]


@pytest.fixture(params=["v1", "v2"])
def control_flow(request):
    was_v2 = tf.control_flow_v2_enabled()
    (tf.enable_control_flow_v2 if request.param == "v2" else tf.disable_control_flow_v2)()
    yield
    (tf.enable_control_flow_v2 if was_v2 else tf.disable_control_flow_v2)()


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize(
    "network",
    [
        *(sum_that_broadcasts, sum_with_itself, sum_with_its_own_mean, sum_of_two),
        *(read_before_the_relu, read_between_sum_and_relu, relu_that_waits_for_the_mean),
        *(padding_that_is_read_twice, padding_of_channels, padding_with_ones),
        *(transposed_and_cropped, gate_that_is_read_twice, gates_that_broadcast_otherwise),
        *(gate_beside_a_tile, energy_of_a_gradient),
    ],
)
def test_fusing_changes_no_value(graph, network, gated):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    y = network(x) * 2
    ops = same_as_stock([y, tf.gradients(tf.sin(y), x, gate_gradients=gated)[0] * 2], feeds)
    assert any("Tf1train" in op for op in ops)


@pytest.mark.parametrize("network", [in_a_branch, in_a_loop])
def test_control_flow(graph, control_flow, network):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    y = network(x)
    ops = same_as_stock([y, tf.gradients(tf.sin(y), x)[0]], feeds)
    assert ops["Tf1trainConv"] and ops["Tf1trainBatchNormGrad"]


def test_channels_first_in_a_branch_that_is_not_taken(graph, control_flow):
    feeds = {}
    x = fed(feeds, np.ones((1, 2, 3, 3), np.float32))

    def branch(weight):
        return lambda: tf.nn.conv2d(x, tf.fill([3, 3, 2, 1], weight), 1, "VALID", True, "NCHW")

    results = [tf.cond(x[0, 0, 0, 0] > limit, branch(1.0), branch(2.0)) for limit in (0, 5)]
    found, ops = run(results, feeds)
    assert [each.item() for each in found] == [18, 36] and not stock_ops(ops)


def test_every_tensor_of_a_block_can_be_fetched_or_fed(graph):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = tf.nn.relu(norm(conv(padded, "VALID"))[0] + x)
    results = [y * 2, tf.gradients(tf.sin(y), x)[0] * 2]
    kinds = ("Pad", "FusedBatchNormV3", "AddV2", "Relu", "ReluGrad", "Conv2DBackpropInput", "Slice")
    tensors = [op.outputs[0] for op in graph.get_operations() if op.type in kinds]
    tensors = [tensor for tensor in tensors if tensor.dtype == tf.float32]
    assert len(tensors) == len(kinds)
    for tensor in tensors:
        same_as_stock([*results, tensor], feeds)
        same_as_stock(results, {**feeds, tensor: np.cos(noise(*tensor.shape))})


def test_every_tensor_of_a_gate_can_be_fetched_or_fed(graph):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    y = tf.nn.relu(excited(conv(x)) + x)
    results = [y * 2, tf.gradients(tf.sin(y), x)[0] * 2]
    kinds = ("Mul", "AddV2", "Relu", "ReluGrad", "Sum", "Tile", "RealDiv", "AddN")
    tensors = [op.outputs[0] for op in graph.get_operations() if op.type in kinds]
    assert same_as_stock(results, feeds)["Tf1trainGateGrad"] == 1
    for tensor in (tensor for tensor in tensors if tensor.dtype == tf.float32):
        same_as_stock([*results, tensor], feeds)
        same_as_stock(results, {**feeds, tensor: np.cos(noise(*tensor.shape))})


def test_what_it_does_not_handle_is_left_alone(graph):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    with tf.xla.experimental.jit_scope():
        compiled = conv(x)
    volume = tf.nn.fused_batch_norm(x[:, None], ONES, ONES, data_format="NDHWC")[0]
    fetches = [
        compiled,
        volume,
        tf.nn.conv2d(tf.cast(x, tf.float64), np.float64(noise(3, 3, 16, 4)), 1, "SAME"),
        tf.nn.conv2d(x, noise(3, 3, 2, 16), 1, "SAME"),
        tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]]),
    ]
    assert not [op for op in same_as_stock(fetches, feeds) if "Tf1train" in op]


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 5, 5, 7), "does not suit the depth"), ((1, 1, 5, 16), "negative"), ((5, 16), "4-dim")],
)
def test_a_wrong_shape_is_an_error_as_it_runs(graph, shape, message):
    x = tf.placeholder(tf.float32)
    y = tf.raw_ops.Conv2D(input=x, filter=noise(3, 3, 16, 4), strides=[1] * 4, padding="VALID")
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run(tf.sin(y) * 2, {x: noise(*shape)})


def test_saved_files_hold_no_trace(graph, tmp_path):
    y = layers.conv2d(tf.random_normal([2, 8, 8, 3]), 8, 3, normalizer_fn=layers.batch_norm)
    step = tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))
    with tf.Session(config=use_native_kernels()) as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        tf.train.Saver().save(session, str(tmp_path / "model"))
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"Conv2D" in stored and b"Tf1train" not in stored


def has_pass(config):
    return len(config.graph_options.rewrite_options.custom_optimizers)


def test_the_switches(monkeypatch, tmp_path):
    assert has_pass(use_native_kernels(Towers(2).session_config())) == 1
    assert not has_pass(Towers(2, stock_kernels=True).session_config())
    monkeypatch.setenv("TF1TRAIN_KERNELS", " Stock")
    assert use_native_kernels() == tf.ConfigProto()
    monkeypatch.setenv("TF1TRAIN_KERNELS", "sse")
    with pytest.raises(UserError, match="avx512, avx2 or stock"):
        use_native_kernels()
    monkeypatch.delenv("TF1TRAIN_KERNELS")
    monkeypatch.setattr(native, "LIBRARY", tmp_path / "absent.so")
    assert not has_pass(Towers(1).session_config()) and "not available" in kernels.describe()
