"""The graph pass keeps what feeds, partial runs, broadcasts, branches and variables do."""

import concurrent.futures
import functools
import re

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close
from native_sessions import fed, needs_kernels, noise, run, with_fused

from tf1train import layers, use_native_kernels
from tf1train.native import kernels

pytestmark = needs_kernels
ONES = np.ones(16, np.float32)
KERNEL = noise(3, 3, 16, 16) / 12
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def norm(x, layout="NHWC"):
    return tf.nn.fused_batch_norm(x, ONES, ONES, data_format=layout)


def session():
    return tf.Session(config=use_native_kernels(tf.ConfigProto(operation_timeout_in_ms=60_000)))


def assert_same_as_stock(fetches, feeds):
    found, wanted = (run(fetches, feeds, native=native)[0] for native in (True, False))
    for each, other in zip(found, wanted, strict=True):
        assert each.shape == other.shape
        assert_close(each, other, 1e-4)


def convolved_by_op(x):
    return tf.nn.conv2d(x, KERNEL, 1, "SAME", data_format="NCHW")


def convolved_by_layer(x):
    return layers.conv2d(x, 16, 3, data_format="NCHW", activation_fn=None)


def pooled_by_op(x):
    return tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW")


def pooled_by_layer(x):
    return layers.max_pool2d(x, 2, data_format="NCHW")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (convolved_by_op, pooled_by_op),
        (convolved_by_op, lambda x: tf.transpose(x, [0, 2, 3, 1])),
        (lambda x: tf.transpose(x, [0, 3, 1, 2]), pooled_by_op),
        (convolved_by_layer, pooled_by_layer),
        (convolved_by_layer, lambda x: tf.transpose(x, [0, 2, 3, 1])),
        (lambda x: tf.transpose(x, [0, 3, 1, 2]), pooled_by_layer),
    ],
)
def test_a_fed_tensor_between_two_transposes_is_read(graph, first, second):
    feeds = {}
    between = first(fed(feeds, noise(2, 16, 16, 16)))
    feeds[between] = np.full(between.shape, 7)
    assert run(tf.reduce_max(second(between)), feeds)[0] == 7


def test_a_vector_broadcasts_along_the_width_of_channels_first_images(graph):
    feeds, steps = {}, np.arange(4, dtype=np.float32)
    y = tf.nn.relu(pooled_by_op(fed(feeds, np.ones((2, 4, 8, 8), np.float32))) * steps)
    np.testing.assert_array_equal(run(y + 0, feeds)[0], np.broadcast_to(steps, (2, 4, 4, 4)))


def test_a_partial_run_gets_the_moments_before_the_shortcut_is_fed(graph):
    values = noise(4, 8, 8, 16)
    x, side = (tf.placeholder(tf.float32, values.shape) for _ in range(2))
    y, mean, _ = norm(x)
    early, late = 2 * mean, tf.nn.relu(y + side)
    with concurrent.futures.ThreadPoolExecutor(1) as thread, session() as sess:
        handle = sess.partial_run_setup([early, late], [x, side])
        found = thread.submit(sess.partial_run, handle, early, {x: values}).result(timeout=60)
        assert not sess.partial_run(handle, late, {side: values - 99}).any()
    assert_close(found, 2 * values.mean((0, 1, 2)), 1e-4)


def test_the_shortcut_may_wait_for_the_moments_through_a_queue(graph):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    y, mean, _ = norm(x)
    queue = tf.FIFOQueue(1, tf.float32, x.shape)
    with session() as sess:
        found, _ = sess.run([tf.nn.relu(y + queue.dequeue()), queue.enqueue(x + mean - 99)], feeds)
    assert not found.any()


def test_a_shortcut_that_nothing_needs_does_not_run(graph):
    feeds = {}
    y, mean, _ = norm(fed(feeds, noise(2, 6, 6, 16)))
    result = tf.nn.relu(y + tf.placeholder(tf.float32, y.shape))
    assert_same_as_stock([2 * mean, tf.sin(result)], {**feeds, result: noise(2, 6, 6, 16)})


def test_the_moments_outlive_a_shortcut_from_a_branch_that_is_not_taken(graph):
    feeds = {}
    x = fed(feeds, noise(2, 6, 6, 16))
    y, mean, _ = norm(x)
    skipped, taken = tf.raw_ops.Switch(data=x, pred=x[0, 0, 0, 0] < 99)
    either, _ = tf.raw_ops.Merge(inputs=[tf.nn.relu(y + skipped), tf.sin(taken)])
    assert_same_as_stock([2 * mean, either], feeds)


@pytest.mark.parametrize("join", [lambda y: norm(y)[0], lambda y: y * y[:, :1, :1]])
@pytest.mark.parametrize("shrunk", [0, 1])
def test_a_tensor_that_is_fed_with_another_batch_broadcasts(graph, join, shrunk):
    feeds = {}
    x = fed(feeds, noise(3, 6, 6, 16), [None, 6, 6, 16])
    main, side = tf.nn.conv2d(x, KERNEL, 1, "SAME"), tf.sin(x)
    feeds[[main, side][shrunk]] = noise(1, 6, 6, 16)
    assert_same_as_stock([tf.nn.relu(join(main) + side) * 2], feeds)


def test_a_branch_that_is_not_taken_says_nothing_about_shapes(graph):
    feeds = {}
    x, side = (fed(feeds, noise(batch, 6, 6, 16), [None, 6, 6, 16]) for batch in (3, 1))
    alike = tf.equal(tf.shape(x)[0], tf.shape(side)[0])
    paired = tf.cond(alike, lambda: tf.concat([x, side], 3), lambda: tf.tile(x, [1, 1, 1, 2]))
    gated = x * tf.reduce_mean(side, [1, 2], keepdims=True)
    assert_same_as_stock([tf.nn.relu(norm(x)[0] + side) * 2, gated * 2, paired], feeds)


def variable_of_ones():
    return tf.Variable(np.ones((2, 16, 16, 16), np.float32), use_resource=False)


@pytest.mark.parametrize(
    ("copy", "layout"),
    [(lambda x: tf.pad(x, BORDER), "NHWC"), (lambda x: tf.transpose(x, [0, 3, 1, 2]), "NCHW")],
)
def test_a_copy_of_a_variable_keeps_its_old_values(graph, copy, layout):
    variable = variable_of_ones()
    before = copy(variable)
    with tf.control_dependencies([before]):
        change = tf.assign_add(variable, tf.ones(variable.shape))
    with tf.control_dependencies([change]):
        y = tf.nn.max_pool2d(before, 3, 1, "VALID", layout)
    assert run(tf.reduce_max(y), {})[0] == 1


def test_a_variable_is_read_after_what_its_reader_waits_for(graph):
    variable = variable_of_ones()
    slow_ones = tf.ones(variable.shape) + 0 * tf.linalg.det(tf.random_uniform([300, 300]) / 99)
    with tf.control_dependencies([tf.assign_add(variable, slow_ones)]):
        y = pooled_by_op(variable)
    assert run(tf.reduce_min(y), {})[0] == 2


def ops_that_run(sess, fetches, feeds):
    trace, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
    sess.run(tf.global_variables_initializer())
    sess.run(fetches, feeds, options, trace)
    return with_fused([node for part in trace.partition_graphs for node in part.node])


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_residual_network_on_placeholders_is_fused_in_either_layout(graph, layout):
    feeds = {}
    x = fed(feeds, noise(2, 16, 16, 16))
    kernel = tf.Variable(KERNEL)
    y = tf.nn.conv2d(x, kernel, 1, "SAME", data_format=layout)
    for _ in range(2):
        inner = tf.nn.relu(norm(y, layout)[0])
        inner = tf.nn.conv2d(inner, kernel, 1, "SAME", data_format=layout)
        y = tf.nn.relu(norm(inner, layout)[0] + y)
    with session() as sess:
        ops = [node.op for node in ops_that_run(sess, tf.gradients(tf.sin(y), kernel), feeds)]
    assert not [op for op in ops if "Relu" in op or "FusedBatchNorm" in op or "AddV2" in op]
    # One for the input, one for the output, and one for its gradient.
    assert sum("Transpose" in op for op in ops) == (3 if layout == "NCHW" else 0)


def test_an_interactive_session_has_the_pass(graph):
    feeds = {}
    y = pooled_by_op(convolved_by_op(fed(feeds, noise(1, 16, 6, 6))))
    tf.matmul(*[tf.ones([1, 1], tf.uint8)] * 2).op._set_device("/gpu:0")  # Never run, nor placed.
    sess = tf.InteractiveSession(config=use_native_kernels())
    try:
        assert {"Tf1trainConv", "Tf1trainMaxPool"} <= {n.op for n in ops_that_run(sess, y, feeds)}
    finally:
        sess.close()


@pytest.mark.parametrize(
    ("batch", "depth", "op"), [(1, 16, "one"), (2, 16, "many"), (1, 8, "many")]
)
def test_stock_kernels_keep_a_single_image_from_onednn(graph, batch, depth, op):
    x, values, kernel = tf.placeholder(tf.float32), noise(batch, 6, 6, 16), KERNEL[:, :, :depth]
    y, config = tf.nn.conv2d(x, kernel, 1, "SAME"), tf.ConfigProto()
    kernels.use_stock_rewrites(config)
    trace, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE)
    with tf.Session(config=config) as sess:
        found = sess.run(y, {x: values}, options, trace)
    nodes = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
    ran = {node.node_name for node in nodes if re.search(r"= \w*Conv\w*\(", node.timeline_label)}
    assert ran == {f"Conv2D/tf1train_{op}"}
    assert_close(found, run(y, {x: values})[0], 1e-5)


@pytest.mark.parametrize("add_pass", [use_native_kernels, kernels.use_stock_rewrites])
def test_grappler_never_takes_a_later_output_for_the_first(add_pass, graph, control_flow_v1):
    cases = [
        (lambda b: tf.reduce_max(tf.sqrt(b)), 3),
        (lambda b: tf.reduce_min(tf.identity(tf.negative(tf.identity(b)))), -9),
        (lambda b: tf.cast(tf.argmax(tf.exp(b)), tf.float32), 1),
        (lambda b: tf.reduce_sum(b + b), 26),
        (lambda b: tf.reduce_sum(tf.add_n([b, tf.identity(b), b])), 39),
        (lambda b: tf.reduce_sum(tf.sin(tf.stack([b, b]) * 0) + tf.stack([b, b])), 26),
    ]
    x, flag = tf.placeholder(tf.float32, [4]), tf.placeholder(tf.bool, [])
    config = tf.ConfigProto(device_count={"GPU": 0})
    add_pass(config)
    with tf.Session(config=config) as sess:
        for function, wanted in cases:
            second = x[2:]
            in_branch = tf.cond(flag, functools.partial(function, second), lambda: 0.0)
            results = [tf.abs(each) for each in (function(tf.split(x, 2)[1]), in_branch)]
            assert sess.run(results, {x: [100, 1, 4, 9], flag: True}) == [abs(wanted)] * 2
