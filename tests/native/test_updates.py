"""Optimizers' updates, on seeded random shapes, leave the variables as TensorFlow's own do."""

import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from native_sessions import SETS, fed, needs_kernels, noise

from tf1train.compat.contrib.opt import rules
from tf1train.native import kernels

pytestmark = [needs_kernels, pytest.mark.usefixtures("graph")]
ROUNDS = range(max(int(os.environ.get("TF1TRAIN_TEST_GRAPHS", "24")) // 24, 1))
ODD_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 1e-25, 3e38]
DENSE = {
    "GradientDescent": ("var", "alpha", {}),
    "Momentum": ("var accum", "lr momentum", {"use_nesterov"}),
    "KerasMomentum": ("var accum", "lr momentum", {"use_nesterov"}),
    "Adagrad": ("var accum", "lr", {}),
    "AdagradV2": ("var accum", "lr epsilon", {}),
    "Adadelta": ("var accum accum_update", "lr rho epsilon", {}),
    "RMSProp": ("var ms mom", "lr rho momentum epsilon", {}),
    "CenteredRMSProp": ("var mg ms mom", "lr rho momentum epsilon", {}),
    "Adam": ("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon", {"use_nesterov"}),
}


def train(fetches, steps, *, native, threads=1, grappler=True):
    """The variables at the end, what was fetched last, and the types of the ops that ran."""
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=threads)
    config.graph_options.rewrite_options.disable_meta_optimizer = not grappler
    trace, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
    with tf.Session(config=kernels.use_native_kernels(config) if native else config) as session:
        session.run(tf.global_variables_initializer())
        fetched = [session.run(fetches, feeds, options, trace) for feeds in steps][-1]
        ops = [node.op for part in trace.partition_graphs for node in part.node]
        return session.run(tf.global_variables()), fetched, ops


def compare(fetches, steps, **settings):
    wanted, wanted_fetches, _ = train(fetches, steps, native=False, grappler=False)
    found, found_fetches, ops = train(fetches, steps, native=True, **settings)
    pairs = zip([*found, *found_fetches], [*wanted, *wanted_fetches], strict=True)
    for ours, stock in pairs:
        if stock is not None:
            np.testing.assert_allclose(ours, stock, rtol=2e-5, atol=2e-6)
    return [op.removeprefix("Tf1train").removeprefix("Resource") for op in ops]


def with_odd_values(random, values):
    values = np.array(values, np.float32)
    if values.size:
        values.flat[random.integers(values.size, size=len(ODD_VALUES))] = ODD_VALUES
    return values


def dense_update(random, name, is_resource, feeds):
    variables, settings, flags = DENSE[name]
    shape = [(), (0, 3), (7,), (33, 5), (300, 131)][random.integers(5)]
    inputs = {flag: random.random() < 0.5 for flag in [*flags, "use_locking"]}
    for key in variables.split():
        start = random.uniform(*((0, 0.1) if key == "mg" else (0.5, 1)), shape)
        variable = tf.Variable(np.float32(start), use_resource=is_resource)
        inputs[key] = variable.handle if is_resource else variable
    inputs |= {key: fed(feeds, np.float32(random.uniform(0.1, 0.9))) for key in settings.split()}
    grad = fed(feeds, with_odd_values(random, random.normal(size=shape)))
    inputs["delta" if name == "GradientDescent" else "grad"] = grad
    return getattr(tf.raw_ops, f"{'Resource' * is_resource}Apply{name}")(**inputs)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("instruction_set", SETS)
def test_dense_updates(seed, instruction_set, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", instruction_set)
    random, feeds = np.random.default_rng([seed, len(instruction_set)]), {}
    updates = [
        dense_update(random, name, is_resource, feeds)
        for name in DENSE
        for is_resource in (True, True, False, False)
        if is_resource or name != "KerasMomentum"
    ]
    assert compare(updates, [feeds] * 2, threads=3).count("ApplyDense") == len(updates)


def sparse_gradient(random, shape, steps):
    values, rows = tf.placeholder(tf.float32), tf.placeholder(random.choice(["int32", "int64"]))
    rows.set_shape([None])
    for feeds in steps:
        feeds[rows] = random.integers(shape[0], size=random.choice([0, 3, 40]))
        feeds[values] = with_odd_values(random, random.normal(size=(len(feeds[rows]), *shape[1:])))
    return tf.IndexedSlices(values, rows)


def by_hand(grad, weights, rate=0.1, between=lambda mean: None):
    """Adam's chain, without the sum over repeated rows that comes before it in an optimizer."""
    slots = [tf.Variable(tf.zeros(weights.shape), use_resource=False) for _ in range(2)]
    averages = []
    for slot, added in zip(slots, [grad.values, grad.values**2], strict=True):
        with tf.control_dependencies([decayed := tf.assign(slot, 0.9 * slot)]):
            extra = between(decayed)
            with tf.control_dependencies([] if extra is None else [extra]):
                averages.append(tf.scatter_add(slot, grad.indices, added))
    mean, square = averages
    return tf.assign_sub(weights, mean * rate / (1e-3 + tf.sqrt(square))), averages


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("grappler", [True, False])
@pytest.mark.parametrize("instruction_set", SETS)
def test_adam_on_sparse_gradients(seed, instruction_set, grappler, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", instruction_set)
    random = np.random.default_rng([seed, len(instruction_set), grappler])
    rate = tf.placeholder(tf.float32)
    steps, updates = [{rate: 0.1 / step} for step in (1, 2, 3)], []
    for i, shape in enumerate([(5,), (9000, 1), (700, 16), (301, 7, 19), (9, 5000), (4, 0)]):
        is_resource = bool((i + grappler) % 2)
        weights = tf.Variable(noise(*shape), use_resource=is_resource)
        grad = sparse_gradient(random, shape, steps)
        adam = tf.train.AdamOptimizer(rate, use_locking=random.random() < 0.5)
        updates.append(adam.apply_gradients([(grad, weights)]))
        updates.append(by_hand(grad, tf.Variable(noise(*shape), use_resource=False))[0])
    ops = compare(updates, steps, threads=3, grappler=grappler)
    assert ops.count("ApplySparse") == len(updates)
    assert not {"ScatterAdd", "AssignSub", "AssignSubVariableOp"} & set(ops)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_rows_of_a_gradient_are_numbered_as_they_appear(dtype):
    random, rows = np.random.default_rng(2), tf.placeholder(dtype, [None])
    distinct, places = tf.unique(rows)
    counts = tf.unsorted_segment_sum(tf.ones(tf.shape(rows)), places, tf.size(distinct))
    update = tf.train.GradientDescentOptimizer(1).apply_gradients([(tf.ones([]), tf.Variable(1.0))])
    limits = np.iinfo(dtype)
    for values in [], [limits.min, limits.max, -1, 0, -1], random.integers(3000, size=5000) << 16:
        fetches, steps = [distinct, places, counts, update], [{rows: np.array(values, dtype)}]
        _, found, ops = train(fetches, steps, native=True)
        np.testing.assert_equal(found, train(fetches, steps, native=False)[1])
        assert "Tf1trainUnique" in ops


def test_results_do_not_depend_on_the_number_of_threads():
    steps = [{}, {}]
    grad = sparse_gradient(np.random.default_rng(1), (900, 100), steps)
    update, _ = by_hand(grad, tf.Variable(noise(900, 100), use_resource=False))
    one, five = (train(update, steps, native=True, threads=n)[0] for n in (1, 5))
    np.testing.assert_array_equal(one, five)


@pytest.mark.parametrize("is_resource", [False, True])
def test_nadam_decays_each_average_in_one_pass(is_resource):
    steps = [{}, {}]
    grad = sparse_gradient(np.random.default_rng(1), (50, 8), steps)
    weights = tf.Variable(noise(50, 8), use_resource=is_resource)
    update = rules.NadamOptimizer().apply_gradients([(grad, weights)])
    assert compare([update], steps).count("ApplySparse") == 2


def test_a_chain_keeps_its_meaning_when_more_is_asked_of_it():
    def weights():
        return tf.Variable(noise(6, 4), use_resource=False)

    steps = [{}, {}]
    grad = tf.IndexedSlices(tf.constant(noise(3, 4)), tf.constant([4, 1, 4]))
    rates = tf.placeholder(tf.float32)
    for feeds in steps:
        feeds[rates] = noise(6, 1)
    seen = []

    def look(decayed):
        seen.append(tf.reduce_sum(tf.sin(decayed)))
        return seen[-1]

    fetched, (mean, _) = by_hand(grad, weights())
    fed_update, (fed_mean, _) = by_hand(grad, weights())
    steps[1][fed_mean.consumers()[0].outputs[0]] = noise(6, 4)
    with tf.control_dependencies([(watched := by_hand(grad, weights()))[1][0]]):
        after_the_mean = tf.reduce_sum(tf.sin(watched[1][0].op.inputs[0]))
    fetches = [
        fetched, mean, fed_update, watched[0], after_the_mean,
        by_hand(grad, weights(), between=look)[0], *seen,
        by_hand(grad, weights(), between=lambda mean: tf.assign_add(mean, tf.ones([6, 4])))[0],
        by_hand(grad, weights(), rate=rates)[0],
        by_hand(tf.IndexedSlices(tf.constant(2.0), grad.indices), weights())[0],
    ]  # fmt: skip
    compare(fetches, steps)


@pytest.mark.parametrize("order", [1, -1])
def test_steps_of_one_session_may_take_a_chain_in_different_ways(order, graph):
    weights = tf.Variable(noise(6, 4), use_resource=True)
    grad = tf.IndexedSlices(tf.constant(noise(3, 4)), tf.constant([4, 1, 4]))
    update = tf.train.AdamOptimizer(0.1).apply_gradients([(grad, weights)])
    links = [op.outputs[0] for op in graph.get_operations() if op.type in ("RealDiv", "Mul")]
    results = []
    for config in None, kernels.use_native_kernels():
        with tf.Session(config=config) as session:
            session.run(tf.global_variables_initializer())
            for fetches in [[update], *([update, link] for link in links)][::order]:
                session.run(fetches)
            results.append(session.run(weights))
    np.testing.assert_allclose(*results, rtol=2e-5)


def test_a_value_that_was_read_from_a_resource_variable_stays():
    weights = tf.Variable(noise(40), use_resource=True)
    with tf.control_dependencies([before := weights.read_value()]):
        update = tf.raw_ops.ResourceApplyGradientDescent(
            var=weights.handle, alpha=1.0, delta=tf.ones([40])
        )
    with tf.control_dependencies([update]):
        change = before - weights.read_value()
    np.testing.assert_allclose(train(change, [{}], native=True)[1], 1, 1e-5)


@pytest.mark.parametrize("is_resource", [False, True])
def test_bad_inputs_are_refused_and_change_nothing(is_resource):
    weights = tf.Variable(noise(6, 4), use_resource=is_resource)
    grad, rate, rows = (tf.placeholder(dtype) for dtype in (tf.float32, tf.float32, tf.int32))
    adam = tf.train.AdamOptimizer(rate)
    dense = adam.apply_gradients([(grad, weights)])
    sparse = adam.apply_gradients([(tf.IndexedSlices(grad, rows), weights)])
    good = {grad: noise(6, 4), rate: 0.1, rows: range(6)}
    with tf.Session(config=kernels.use_native_kernels()) as session:
        for update in dense, sparse:
            with pytest.raises(tf.errors.FailedPreconditionError):
                session.run(update, good)
        session.run(tf.global_variables_initializer())
        for update, bad in [
            (dense, {grad: noise(4, 6)}),
            (dense, {rate: [0.1, 0.2]}),
            (sparse, {grad: noise(6, 5)}),
            (sparse, {rate: [0.1, 0.2]}),
            (sparse, {rows: range(1, 7)}),
            (sparse, {rows: range(-1, 5)}),
        ]:
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(update, good | bad)
        np.testing.assert_array_equal(session.run(weights), noise(6, 4))
