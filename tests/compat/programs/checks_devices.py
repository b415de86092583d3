"""Programs that were written for GPUs, on a machine with none."""

import contextlib
import functools
import io
import itertools
import os
from unittest import mock

import numpy as np
import tensorflow as tf
from observing import assign_by_name, noise
from tensorflow.python.eager import context

from tf1train.compat.repairs import devices, placement
from tf1train.native import kernels

LAST, FIRST = "channels_last", "channels_first"


def executed(sess, fetches, feeds=None):
    """The values, and the nodes that ran."""
    metadata, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
    values = sess.run(fetches, feeds, options, metadata)
    return values, {node.name: node for graph in metadata.partition_graphs for node in graph.node}


def check_gpus_become_logical_cpus_with_one_line():
    placement._announce.cache_clear()
    x, towers = tf.placeholder(tf.float32), []
    with contextlib.redirect_stderr(io.StringIO()) as said, tf.Session() as sess:
        for number in (0, 3, 9):
            with tf.device(f"/gpu:{number}"):
                towers.append(tf.add(x, float(number + 1), f"tower{number}"))
            assert towers[-1].device == f"/device:GPU:{number}"
            values, nodes = executed(sess, towers, {x: 1})
    assert values == [2, 5, 11]
    # A fused op's name starts with that of its last member.
    sums = [node for node in nodes.values() if node.op in ("Add", "AddV2", "Tf1trainFused")]
    places = {node.name.partition("/")[0]: node.device[-5:] for node in sums}
    assert places == {"tower0": "CPU:0", "tower3": "CPU:3", "tower9": "CPU:1"}
    assert len(said.getvalue().splitlines()) == 1 and "logical CPU" in said.getvalue()
    saved = {node.name: node.device for node in tf.train.export_meta_graph().graph_def.node}
    assert saved["tower3"] == "/device:GPU:3"


def check_full_staging_areas_leave_a_thread_to_empty_them():
    towers = range(os.cpu_count() + 2)
    areas = [tf.contrib.staging.StagingArea([tf.int32], capacity=1) for _ in towers]
    # Each put follows work that goes to a thread of its own. The gets are ready after them.
    work = [tf.matmul(*[tf.random_normal([100, 100])] * 2) for _ in towers]
    puts = [areas[n].put([n + 0 * tf.size(tf.where(work[n] > 0))]) for n in towers]
    with tf.control_dependencies(work):
        gets = [area.get() for area in areas]
    with tf.Session() as sess:
        sess.run(puts)
        assert np.ravel(sess.run([puts, gets])[1]).tolist() == list(towers)


def check_nccl_sums_on_the_cpu():
    parts = []
    for number in range(2):
        with tf.device(f"/gpu:{number}"):
            parts.append(tf.constant(number + 2.0))
    with tf.Session() as sess:
        assert sess.run(tf.contrib.nccl.all_sum(parts)) == [5, 5]


def check_for_a_gpu_channels_first_stays():
    with mock.patch.object(devices, "has_gpus", lambda: True), without_the_library():
        y = tf.nn.conv2d(tf.ones([1, 2, 4, 4]), tf.ones([3, 3, 2, 2]), 1, "SAME", True, "NCHW")
    assert (y.op.type, y.op.get_attr("data_format")) == ("Conv2D", b"NCHW")


def check_building_opens_no_gpu_that_is_yet_to_be_chosen():
    present = {"_has_driver": lambda: True, "_has_cudnn": lambda: True, "has_gpus": mock.Mock()}
    with mock.patch.multiple(devices, **present), mock.patch.dict("os.environ", clear=True):
        tf.layers.conv2d(tf.ones([1, 2, 4, 4]), 1, 1, data_format=FIRST)
    present["has_gpus"].assert_not_called()


def flat_network(x, layout):
    short = "NHWC" if layout == LAST else "NCHW"
    x = tf.layers.conv2d(x, 4, 3, (2, 1), "same", layout)
    x = tf.layers.batch_normalization(x, 3 if layout == LAST else 1, training=True)
    x = tf.layers.conv2d_transpose(x, 4, 2, (1, 2), "same", layout)
    x = tf.layers.separable_conv2d(x, 4, 2, 1, "same", layout)
    x = tf.depth_to_space(tf.layers.max_pooling2d(x, (1, 2), 1, "same", layout), 2, None, short)
    return tf.layers.average_pooling2d(tf.space_to_depth(x, 2, None, short), 2, 2, "same", layout)


def solid_network(x, layout):
    x = tf.layers.conv3d_transpose(
        tf.layers.conv3d(x, 2, 2, 1, "same", layout), 2, 2, 2, "same", layout
    )
    return tf.layers.max_pooling3d(x, (1, 2, 2), 2, "same", layout)


def outputs_and_gradients(network, shape, layout, dtype=np.float32):
    pixels = noise("x", *shape).astype(dtype)
    with tf.Graph().as_default(), tf.device("/gpu:0"), tf.Session() as sess:
        x = tf.placeholder_with_default(
            np.moveaxis(pixels, -1, 1) if layout == FIRST else pixels, [None] * len(shape)
        )
        x.set_shape([None, *x.op.inputs[0].shape[1:]])
        y = network(x, layout)
        gradients = tf.gradients(tf.reduce_sum(tf.sin(y)), [x, *tf.trainable_variables()])
        sess.run(tf.global_variables_initializer())
        assign_by_name(sess, tf.trainable_variables())
        values, nodes = executed(sess, [y, *gradients])
    if layout == FIRST:
        values[:2] = [np.moveaxis(value, 1, -1) for value in values[:2]]
    return values, nodes


def assert_same(values, expected):
    for actual, wanted in zip(values, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4 * max(1, np.abs(wanted).max()))


def check_channels_first_equals_channels_last():
    for network, shape, dtype in (
        (flat_network, (2, 6, 4, 3), np.float32),
        (flat_network, (2, 6, 4, 3), np.float64),
        (solid_network, (2, 3, 4, 2, 3), np.float32),
    ):
        values, nodes = outputs_and_gradients(network, shape, FIRST, dtype)
        assert_same(values, outputs_and_gradients(network, shape, LAST, dtype)[0])
        # oneDNN would run these, a hundred times more slowly.
        layouts = {node.attr["data_format"].s for node in nodes.values() if "Conv" in node.op}
        assert not layouts & {b"NCHW", b"NCDHW"}


def without_the_library():
    return mock.patch.object(kernels, "has_pass", lambda: False)


def check_channels_first_needs_neither_our_kernels_nor_the_library():
    for network, shape in ((flat_network, (2, 6, 4, 3)), (solid_network, (2, 3, 4, 2, 3))):
        wanted = outputs_and_gradients(network, shape, LAST)[0]
        for setting in (
            mock.patch.dict(os.environ, TF1TRAIN_KERNELS="stock"),
            without_the_library(),
        ):
            with setting:
                values, nodes = outputs_and_gradients(network, shape, FIRST)
            assert_same(values, wanted)
            assert not [node for node in nodes.values() if "Tf1train" in node.op]


def convolved_and_pooled():
    x = tf.placeholder(tf.float32, [None, 16, 8, 8], "x")
    h = tf.nn.conv2d(x, tf.ones([3, 3, 16, 16]), 1, "SAME", data_format="NCHW")
    y = tf.nn.max_pool(h, [1, 1, 2, 2], [1, 1, 2, 2], "VALID", data_format="NCHW")
    return x, h, tf.multiply(y, np.arange(4, dtype=np.float32), "scaled")


def assert_feeds_and_broadcasts(sess):
    def first_row(name, feeds):
        return sess.run(name, {"x:0": ones, **feeds})[0, 0, 0, :4].tolist()

    ones = np.ones((2, 16, 8, 8))
    assert first_row("Conv2D:0", {}) == [64, 96, 96, 96]
    assert first_row("scaled:0", {}) == [0, 144, 288, 432]
    assert first_row("scaled:0", {"Conv2D:0": 7 * ones}) == [0, 7, 14, 21]


def check_channels_first_can_be_fed_and_fetched_in_every_session():
    server = tf.train.Server.create_local_server()
    sessions = (tf.Session, tf.InteractiveSession, functools.partial(tf.Session, server.target))
    for library in (contextlib.nullcontext, without_the_library):
        for open_session in sessions:
            with library(), tf.Graph().as_default():
                convolved_and_pooled()
                with contextlib.closing(open_session()) as sess:
                    assert_feeds_and_broadcasts(sess)


def check_channels_first_runs_from_a_file():
    with mock.patch.object(devices, "has_gpus", lambda: True), tf.device("/gpu:0"):
        graph_def = convolved_and_pooled()[0].graph.as_graph_def()
    for library in (contextlib.nullcontext, without_the_library):
        with library(), tf.Graph().as_default(), tf.Session() as sess:
            tf.import_graph_def(graph_def, name="")
            assert_feeds_and_broadcasts(sess)


def check_channels_first_runs_where_no_session_optimises_it():
    def widen(images):
        return tf.depth_to_space(tf.nn.avg_pool2d(images, 2, 2, "VALID", "NCHW"), 2, None, "NCHW")

    pixels = np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1) * np.ones((2, 2), np.float32)
    batches = tf.data.Dataset.from_tensors(pixels).map(widen)
    with tf.Session() as sess:
        assert sess.run(batches.make_one_shot_iterator().get_next()).tolist() == [
            [[[0, 1], [2, 3]]]
        ]
    with context.eager_mode():
        assert widen(pixels).numpy().tolist() == [[[[0, 1], [2, 3]]]]


def check_a_graph_holds_the_ops_that_the_program_asked_for():
    def nodes(network):
        with tf.Graph().as_default() as graph:
            x = tf.placeholder(tf.float32, [None, 3, 2, 2])
            tf.gradients(network(x), tf.trainable_variables())
        return [(op.name, op.type, op.node_def) for op in graph.get_operations()]

    networks = [lambda x: tf.layers.conv2d(x, 4, 5, padding="same")]
    if kernels.has_pass():
        networks.append(functools.partial(flat_network, layout=FIRST))
    for network in networks:
        with mock.patch.object(devices, "has_gpus", lambda: True):
            as_for_a_gpu = nodes(network)
        assert ("conv2d/Conv2D", "Conv2D") in [node[:2] for node in as_for_a_gpu]
        assert nodes(network) == as_for_a_gpu


def check_slow_kernels_are_avoided_with_the_same_numbers():
    def network(x, layout, size, stride):
        return tf.layers.conv2d(x, 2, size, stride, "same")

    for size, stride in ((3, 1), (4, 2), (5, 3), ((1, 14), 1)):
        observe = functools.partial(
            outputs_and_gradients,
            functools.partial(network, size=size, stride=stride),
            (1, 2, 5, 3),
        )
        with mock.patch.dict(os.environ, TF1TRAIN_KERNELS="stock"):
            values, nodes = observe(LAST)
        if kernels.has_pass():
            assert {"Conv", "Conv2DBackpropFilter"} <= {node.op for node in nodes.values()}
        assert_same(values, observe(LAST, np.float64)[0])


def check_every_session_has_the_native_kernels():
    def slim_network(x, layout):
        options = {"data_format": "NHWC" if layout == LAST else "NCHW"}
        return tf.contrib.slim.conv2d(x, 8, 3, 2, **options)

    def layers_network(x, layout):
        return tf.layers.conv2d(x, 8, 3, padding="same", data_format=layout)

    native = {"Tf1trainConv", "Tf1trainConvInputGrad", "Tf1trainConvFilterGrad"}
    for network, layout, batch in itertools.product(
        (slim_network, layers_network), (LAST, FIRST), (1, 2)
    ):
        values, nodes = outputs_and_gradients(network, (batch, 6, 5, 3), layout)
        assert_same(values, outputs_and_gradients(network, (batch, 6, 5, 3), LAST, np.float64)[0])
        if kernels.describe().startswith("on"):
            assert {node.op for node in nodes.values() if "Conv" in node.op} == native


def check_a_convolution_keeps_its_cost_and_an_overridden_gradient():
    x, kernel = tf.ones([1, 2, 2, 3]), tf.ones([1, 1, 3, 5])
    tf.nn.conv2d(x, kernel, 1, "SAME")
    options = dict(tf.profiler.ProfileOptionBuilder.float_operation(), output="none")
    assert tf.profiler.profile(options=options).total_float_ops == 2 * 4 * 3 * 5
    tf.RegisterGradient("Cut")(lambda op, grad: [None, None])
    with x.graph.gradient_override_map({"Conv2D": "Cut"}):
        assert tf.gradients(tf.nn.conv2d(x, kernel, 1, "SAME"), x) == [None]


def check_saved_graphs_hold_what_1_15_knows():
    x = tf.placeholder(tf.float32, [None, 3, 3, 1])
    y = tf.layers.batch_normalization(tf.layers.conv2d(x, 2, 2), training=True)
    tf.gradients(tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(y, 2, 2)), 1), x)
    saved = tf.train.export_meta_graph()
    nodes = {node.name: node for node in saved.graph_def.node}
    assert nodes["conv2d/Conv2D"].op == "Conv2D"
    newer = {"grad_a", "grad_b", "groups", "explicit_paddings", "exponential_avg_factor"}
    assert not newer & {name for node in nodes.values() for name in node.attr}
    statistics = nodes["batch_normalization/FusedBatchNormV3"].input[3:]
    assert [x.graph.get_tensor_by_name(f"{name}:0").shape for name in statistics] == [[0], [0]]
