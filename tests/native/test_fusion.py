"""Fused element-wise ops and reductions give what TensorFlow's own kernels give."""

import concurrent.futures
import itertools
import os

import numpy as np
import pytest
import scipy.special
import tensorflow.compat.v1 as tf
from native_sessions import SETS, fed, needs_kernels, noise, run
from random_chains import Chain

from tf1train.native import kernels

pytestmark = [needs_kernels, pytest.mark.usefixtures("graph")]
SEEDS = range(int(os.environ.get("TF1TRAIN_TEST_GRAPHS", "16")))
FUSED = "Tf1trainFused"
SPECIAL = np.float32([np.nan, -np.inf, -3e38, -200, -6, -1, -0.3, -0.0, 0, 1e-30, 0.5, 1, 6, 200])
SPECIAL = np.append(SPECIAL, np.float32([3e38, np.inf]))
UNARY = [
    *("Neg", "Square", "Reciprocal", "Sqrt", "Rsqrt", "Abs", "Sign", "Floor", "Ceil"),
    *("Exp", "Expm1", "Log", "Log1p", "Erf", "Tanh", "Sigmoid"),
    *("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"),
]
BINARY = [
    *("Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "MulNoNan", "DivNoNan", "SquaredDifference"),
    *("Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"),
    *("ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad", "SoftplusGrad"),
    *("SoftsignGrad", "TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad"),
]


@pytest.fixture
def graph():
    was_v2 = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    with tf.Graph().as_default():
        yield
    if was_v2:
        tf.enable_control_flow_v2()


@pytest.fixture(params=SETS)
def each_set(request, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


def session(*, native=True, threads=1, grappler=True):
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=threads)
    config.graph_options.rewrite_options.disable_meta_optimizer = not grappler
    return tf.Session(config=kernels.use_native_kernels(config) if native else config)


def apply(name, *inputs):
    attrs = {"T": tf.AttrValue(type="DT_FLOAT")}
    return tf.get_default_graph().create_op(name, list(inputs), attrs=attrs).outputs[0]


def test_special_values_come_out_as_in_tensorflow(each_set):
    feeds = {}
    a, b = (fed(feeds, each.ravel()) for each in np.meshgrid(SPECIAL, SPECIAL))
    results = {name: apply(name, a) for name in UNARY}
    results |= {name: apply(name, a, b) for name in BINARY}
    results |= {f"Pow {n}": tf.pow(a, float(n)) for n in (3, 4)}
    results["logic"] = tf.where((a > 0) & ~(b > 1) | tf.cast(a * b, tf.bool), a, b)
    for reduce in tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min:
        results[reduce.__name__] = reduce(fed(feeds, np.stack([feeds[a], feeds[b]]) / 2), 0)
    (found, ops), (wanted, _) = run(results, feeds, inner=False), run(results, feeds, native=False)
    assert ops[FUSED] and not set(ops) & {*UNARY, *BINARY, "Pow", "Select", "Sum", "Max"}
    wrong = []
    for name, value in found.items():
        is_close = np.isclose(value, wanted[name], rtol=1e-6, atol=2e-37, equal_nan=True)
        is_zero = (value == 0) & (wanted[name] == 0) & (not name.startswith("reduce"))
        is_right = is_close & (~is_zero | (np.signbit(value) == np.signbit(wanted[name])))
        cases = zip(feeds[a], feeds[b], value, wanted[name], strict=True)
        wrong += [(name, *map(float, case)) for case in itertools.compress(cases, ~is_right)]
    assert not wrong, "\n".join(map(str, wrong))


def test_functions_are_within_four_ulp_and_keep_to_their_range(each_set):
    exact = {
        "Exp": np.exp,
        "Expm1": np.expm1,
        "Log": np.log,
        "Log1p": np.log1p,
        "Erf": scipy.special.erf,
        "Tanh": np.tanh,
        "Sigmoid": scipy.special.expit,
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Rsqrt": lambda x: x**-0.5,
    }
    sizes = np.float32([*np.geomspace(1e-37, 3e38, 20_000), *np.linspace(1e-3, 104, 20_000)])
    feeds, values = {}, np.concatenate([sizes, -sizes])
    x = fed(feeds, values)
    found, _ = run({name: apply(name, x) for name in exact}, feeds)
    for name, function in exact.items():
        with np.errstate(all="ignore"):
            wanted = function(np.float64(values)).astype(np.float32)
        is_normal = abs(wanted) > 2e-38
        np.testing.assert_array_max_ulp(found[name][is_normal], wanted[is_normal], 4)
        np.testing.assert_allclose(found[name][~is_normal], wanted[~is_normal], atol=2e-38)
    assert [abs(found[name]).max() for name in ("Erf", "Tanh", "Sigmoid")] == [1, 1, 1]


def test_long_sums_are_rounded_once(each_set):
    feeds, value = {}, noise(70_000, 5, 3) + np.float32(100)
    x = fed(feeds, value)
    all_axes = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(3), n)]
    found, _ = run([tf.reduce_sum(x, axes) for axes in all_axes], feeds, threads=2)
    for axes, total in zip(all_axes, found, strict=True):
        np.testing.assert_array_equal(total, value.sum(axes, np.float64).astype(np.float32))


def random_results(random, sizes, inputs):
    def body(x):
        return Chain(random, sizes, [x, *inputs]).grow(random.integers(3, 9))

    x, kind = body(inputs[0]), random.choice(["plain", "plain", "branch", "loop"])
    if kind == "branch":
        y = tf.cond(tf.reduce_mean(inputs[0]) > 0, lambda: body(x), lambda: body(-x))
    elif kind == "loop":
        _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, body(y)), [0, x])
    else:
        y = body(x)
    gated = bool(random.integers(2))
    gradients = tf.gradients(tf.tanh(y) * inputs[0], inputs, gate_gradients=gated)
    return [y, x > inputs[0] + 1e9, tf.shape(x), *(g for g in gradients if g is not None)]


def random_shape(random, rank, most):
    while True:
        shape = random.choice([1, 2, 3, 7, 16, 20, 64, 100, 1030, 5000, 70_000], rank)
        if np.prod(shape, dtype=float) <= most:
            return shape


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain_with_changing_shapes(seed, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", SETS[seed % len(SETS)])
    random = np.random.default_rng(seed)
    sizes = [None] * random.integers(1, 5)
    inputs = [tf.placeholder(tf.float32, sizes) for _ in range(3)]
    results = random_results(random, sizes, inputs)
    grappler = seed % 4 > 1
    with (
        session(native=False, grappler=False) as stock,
        session(grappler=grappler) as ours,
        session(grappler=grappler, threads=3) as threaded,
    ):
        for most in 30, 3000, 100_000:
            shape = random_shape(random, len(sizes), most)
            shapes = [shape, *(np.where(random.random(len(shape)) < 0.5, shape, 1) for _ in "ab")]
            values = [random.standard_normal(each, np.float32) for each in shapes]
            feeds = dict(zip(inputs, values, strict=True))
            found = ours.run(results, feeds)
            np.testing.assert_equal(threaded.run(results, feeds), found)
            for value, wanted in zip(found, stock.run(results, feeds), strict=True):
                # TensorFlow's own long sums are no closer than this.
                allowed = 1e-3 * max(abs(wanted).max(), 1) + 1e-7 * shape.prod()
                assert value.shape == wanted.shape
                np.testing.assert_allclose(value, wanted, rtol=0, atol=allowed)


def test_layer_norm_is_one_op_in_each_direction():
    feeds = {}
    x = fed(feeds, noise(6, 5, 32), [None, None, 32])
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    y = tf.nn.batch_normalization(x, mean, variance, None, fed(feeds, noise(32)), 1e-3)
    results = [y, *tf.gradients(y, x, tf.sin(y))]
    found, ops = run(results, feeds, inner=False)
    assert ops[FUSED] == 2 and not set(ops) & {"Mul", "Sum", "Reshape", "BroadcastGradientArgs"}
    np.testing.assert_allclose(found, run(results, feeds, native=False)[0], atol=1e-5)


@pytest.mark.parametrize(
    "fail",
    [
        lambda a, b: a + b,
        lambda a, b: tf.add_n([a, b[:1]]),
        lambda a, b: tf.nn.bias_add(a, b[0, :1]),
        lambda a, b: tf.reshape(a, tf.shape(b)),
        lambda a, b: tf.reduce_sum(a, 2),
        lambda a, b: tf.split(a, 2, 1)[0],
        lambda a, b: tf.concat([a, b], 1),
        lambda a, b: tf.broadcast_to(a, tf.shape(b)),
        lambda a, b: tf.slice(a, [0, 0], tf.shape(b)),
        lambda a, b: tf.where(a > 0, a, b[:1]),
    ],
)
def test_wrong_shapes_get_tensorflows_own_error(fail):
    a, b = (tf.placeholder(tf.float32) for _ in range(2))
    failing = fail(tf.tanh(a), b)
    result = tf.tanh(failing)
    with session(grappler=False) as ours, pytest.raises(tf.errors.InvalidArgumentError) as error:
        ours.run(result, {a: noise(2, 3), b: noise(4, 3)})
    assert error.value.op is failing.op


def test_what_follows_from_large_constants_is_still_computed_once():
    feeds, table = {}, noise(300, 300)
    x = fed(feeds, noise(300, 300))
    found, ops = run(x + tf.tanh(table[:, :1] * tf.constant(table[0])), feeds)
    assert ops[FUSED] == 1 and not ops["Tanh"]
    np.testing.assert_allclose(found, feeds[x] + np.tanh(table[:, :1] * table[0]), atol=1e-6)


def test_empty_tensors():
    x = tf.placeholder(tf.float32, [None, 3])
    results = [tf.tanh(x) + 1, tf.reduce_sum(x * x, 0), tf.reduce_mean(x), tf.reduce_max(x, 0)]
    (found, ops), (wanted, _) = (run(results, {x: noise(0, 3)}, native=n) for n in (True, False))
    assert ops[FUSED]
    np.testing.assert_equal(found, wanted)


def test_a_chain_does_not_wait_for_a_later_feed_or_a_queue():
    early, late = (tf.placeholder(tf.float32, []) for _ in range(2))
    first = tf.square(early + 1)
    queue = tf.FIFOQueue(1, tf.float32, shapes=[[]])
    with tf.control_dependencies([first]):
        put = queue.enqueue(early)
    last = first * late + queue.dequeue()
    with concurrent.futures.ThreadPoolExecutor(1) as thread, session() as ours:
        handle = ours.partial_run_setup([first, last, put], [early, late])
        assert thread.submit(ours.partial_run, handle, first, {early: 2}).result(60) == 9
        assert thread.submit(ours.partial_run, handle, last, {late: 10}).result(60) == 92


def test_a_dead_branch_takes_nothing_with_it():
    x, is_on = tf.placeholder(tf.float32, []), tf.placeholder(tf.bool, [])
    off, on = tf.raw_ops.Switch(data=x, pred=is_on)
    shared = tf.square(x)
    either, _ = tf.raw_ops.Merge(inputs=[shared - off, shared + on])
    with session() as ours:
        found = [ours.run([shared, either], {x: 3, is_on: each}) for each in (False, True)]
    assert found == [[9, 6], [9, 12]]


def test_reads_of_a_reference_variable_keep_their_moment():
    weight = tf.Variable([1.0, 2.0], use_resource=False)
    x = tf.placeholder(tf.float32, [2])
    before = weight * x
    with tf.control_dependencies([before]):
        update = tf.assign_add(weight, [10.0, 10.0])
    with tf.control_dependencies([update]):
        after = weight * (x + 1)
    unordered = tf.square(weight)
    (found, _), ops = run([after - before, unordered + tf.sin(after)], {x: [1, 1]}, inner=False)
    assert found.tolist() == [21, 22]
    assert ops["Square"] == 1 and not ops["Mul"]


@pytest.mark.parametrize("grappler", [True, False])
def test_a_loop_whose_gradient_waits_for_its_result_still_trains(grappler):
    weight = tf.Variable(0.5, use_resource=False)

    def turn(count, value):
        return count + 1, tf.tanh(value * weight + 1) * tf.sigmoid(value)

    _, result = tf.while_loop(lambda count, _: count < 3, turn, [0, tf.ones([4])])
    loss = tf.reduce_sum(tf.square(result))
    with tf.control_dependencies([loss]):
        update = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    trained = []
    for native in False, True:
        with session(native=native, grappler=grappler) as sess:
            sess.run(weight.initializer)
            sess.run(update)
            trained.append(sess.run(weight))
    assert trained[0] < 0.5
    assert trained[1] == pytest.approx(trained[0], rel=1e-5)
