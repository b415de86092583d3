"""Our executor gives the values, the side effects and the errors of TensorFlow's own."""

import concurrent.futures
import os
import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from native_sessions import needs_kernels, noise
from random_programs import WIDTH, Program

from tf1train.native import kernels

pytestmark = [needs_kernels, pytest.mark.usefixtures("control_flow_v1", "graph")]
SEEDS = range(int(os.environ.get("TF1TRAIN_TEST_GRAPHS", "24")) // 4)


def session(*, ours=True, grappler=False, **settings):
    config = tf.ConfigProto(device_count={"GPU": 0}, **settings)
    config.graph_options.rewrite_options.disable_meta_optimizer = not grappler
    if ours:
        kernels.use_native_kernels(config)
        config.graph_options.rewrite_options.ClearField("custom_optimizers")
        assert config.experimental.executor_type == "tf1train"
    return tf.Session(config=config)


def failure(sess, fetches, feeds=None, **options):
    with pytest.raises(tf.OpError) as caught:
        sess.run(fetches, feeds, **options)
    return type(caught.value), caught.value.message


def endless_loop():
    return tf.while_loop(lambda i: i >= 0, lambda i: (i + 1) % 7, [0])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops_and_branches(seed):
    program = Program(np.random.default_rng(seed))
    # With a timeout, the step runs on the pool instead of the caller's thread.
    settings = {"operation_timeout_in_ms": 60_000 * (seed % 2), "grappler": seed % 4 == 3}
    with session(inter_op_parallelism_threads=seed % 3, **settings) as ours:
        with session(ours=False) as stock:
            for sess in ours, stock:
                sess.run(tf.global_variables_initializer())
            for count in range(7):
                feeds = {program.x: noise(7, WIDTH)[count], program.count: count}
                found, wanted = (sess.run(program.results, feeds) for sess in (ours, stock))
                np.testing.assert_allclose(np.hstack(found), np.hstack(wanted), 1e-4, 1e-5)


def test_errors_are_those_of_tensorflow():
    x, flag = tf.placeholder(tf.float32), tf.placeholder(tf.bool)
    untaken, _ = tf.raw_ops.Switch(data=x, pred=flag)
    rows = tf.map_fn(lambda row: tf.check_numerics(row, "in a loop"), x)
    cases = [
        (tf.Variable(1.0, use_resource=False) + 1, {}),
        (tf.Variable(1.0, use_resource=True) + 1, {}),
        (x + 1, {}),
        (tf.matmul(x, x), {x: noise(2, 3)}),
        (untaken + 1, {x: 1, flag: True}),
        (untaken, {x: 1, flag: [True, False]}),
        (rows, {x: [1, np.nan]}),
        (tf.Assert(flag, [x]), {x: 3, flag: False}),
    ]
    with session() as ours, session(ours=False) as stock:
        for fetch, feeds in cases:
            assert failure(ours, fetch, feeds) == failure(stock, fetch, feeds)
        assert ours.run(rows, {x: [1, 2]}).tolist() == [1, 2]


def test_stacks_give_back_in_reverse_and_keep_their_limits():
    def pushed_and_popped(pushes, pops, most):
        stack, last, popped = tf.raw_ops.StackV2(max_size=most, elem_type=tf.int32), tf.no_op(), []
        for value in range(pushes):
            with tf.control_dependencies([last]):
                last = tf.raw_ops.StackPushV2(handle=stack, elem=value)
        for _ in range(pops):
            with tf.control_dependencies([last]):
                popped.append(last := tf.raw_ops.StackPopV2(handle=stack, elem_type=tf.int32))
        return popped

    with session() as sess:
        assert sess.run([pushed_and_popped(3, 2, most) for most in (-1, 3)]) == [[2, 1], [2, 1]]
        assert "is empty" in failure(sess, pushed_and_popped(1, 2, -1))[1]
        assert "overflowed" in failure(sess, pushed_and_popped(3, 1, 2))[1]


def test_results_of_every_size_outlive_later_steps_and_their_session():
    size, value = tf.placeholder(tf.int32, [1]), tf.placeholder(tf.uint8, [])
    filled = tf.fill(size, value)
    sizes = [0, *(2**power + offset for power in range(19) for offset in (-1, 0, 1))] * 3
    with session() as sess:
        kept = []
        for i, each in enumerate(sizes):
            sess.run(filled, {size: [each], value: 255})
            kept.append(sess.run(filled, {size: [each], value: i}))
    assert [array.tobytes() for array in kept] == [bytes([i]) * n for i, n in enumerate(sizes)]


def test_a_failure_stops_what_follows_and_what_waits_but_nothing_else():
    x = tf.placeholder(tf.float32)
    after, beside = tf.Variable(0.0), tf.Variable(0.0)
    fetches = [
        tf.assign_add(after, tf.check_numerics(x, "bad") * 0 + 1),
        tf.assign_add(beside, tf.exp(tf.sin(tf.zeros([])))),
        tf.FIFOQueue(1, tf.int32).dequeue(),
    ]
    with session() as sess:
        sess.run(tf.global_variables_initializer())
        assert failure(sess, fetches, {x: np.nan})[0] is tf.errors.InvalidArgumentError
        assert sess.run([after, beside]) == [0, 1]


@pytest.mark.parametrize("threads", [0, 1])
def test_an_op_may_wait_for_a_later_one_of_the_same_step(threads):
    queue = tf.FIFOQueue(1, tf.int32)
    late = tf.while_loop(lambda i: i < 5, lambda i: i + 1, [0])
    looped_queue = tf.FIFOQueue(1, tf.int32, [])
    taken = tf.while_loop(lambda i: i < 1, lambda i: i + looped_queue.dequeue(), [0])
    with session(inter_op_parallelism_threads=threads, use_per_session_threads=True) as sess:
        assert sess.run([queue.dequeue(), queue.enqueue(late)]) == [5, None]
        assert sess.run([taken, looped_queue.enqueue(late)]) == [5, None]


def test_python_functions_run_side_by_side_and_may_use_the_session():
    barrier, seven = threading.Barrier(2, timeout=60), tf.constant(7)
    with session(inter_op_parallelism_threads=4, use_per_session_threads=True) as sess:

        def meet():
            barrier.wait()
            assert threading.current_thread() is not threading.main_thread()
            return sess.run(seven)

        assert sess.run([tf.py_func(meet, [], tf.int32) for _ in range(2)]) == [7, 7]


@pytest.mark.parametrize("threads", [0, 1])
def test_threads_share_a_session_and_a_queue(threads):
    queue, x = tf.FIFOQueue(2, tf.int32, []), tf.placeholder(tf.int32, [])
    put = queue.enqueue(tf.while_loop(lambda i: i < x, lambda i: i + 1, [0]))
    get = queue.dequeue() * 2
    with (
        session(inter_op_parallelism_threads=threads) as sess,
        concurrent.futures.ThreadPoolExecutor(6) as pool,
    ):
        puts = [pool.submit(sess.run, put, {x: i}) for i in range(200)]
        assert sorted(sess.run(get) for _ in puts) == list(range(0, 400, 2))


def test_a_timeout_ends_a_loop_and_a_wait():
    soon = tf.RunOptions(timeout_in_ms=20)
    with session() as sess:
        for fetch in endless_loop(), tf.FIFOQueue(1, tf.int32).dequeue():
            assert failure(sess, fetch, options=soon)[0] is tf.errors.DeadlineExceededError


def test_closing_the_session_ends_a_loop():
    has_begun = threading.Event()
    with tf.control_dependencies([tf.py_func(has_begun.set, [], [])]):
        loop = endless_loop()
    with concurrent.futures.ThreadPoolExecutor(1) as pool, session() as sess:
        ended = pool.submit(failure, sess, loop)
        has_begun.wait(60)
    assert ended.result()[0] is tf.errors.CancelledError


def test_subnormal_numbers_are_flushed_in_the_step_alone():
    x = tf.placeholder(tf.float32)
    with session() as sess:
        assert sess.run(x * x, {x: 1e-20}) == 0
    assert np.float32(1e-20) * np.float32(1e-20) > 0


def test_a_traced_step_shares_its_state_with_the_others():
    drawn = tf.random_uniform([], seed=1, name="drawn")
    trace, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    with session() as ours, session(ours=False) as stock:
        found = [ours.run(drawn), ours.run(drawn, None, options, trace), ours.run(drawn)]
        assert found == [stock.run(drawn) for _ in range(3)]
    assert "drawn/RandomUniform" in [n.node_name for n in trace.step_stats.dev_stats[0].node_stats]


def test_a_loop_of_long_kernels_keeps_its_values_when_its_turns_come_to_overlap():
    matrices = noise(6, 150, 150)
    x = tf.placeholder(tf.float32)
    values = tf.map_fn(lambda matrix: tf.svd(matrix, compute_uv=False), x)
    with session(inter_op_parallelism_threads=2) as sess:
        first, *others = (sess.run(values, {x: matrices}) for _ in range(4))
    np.testing.assert_allclose(first, np.linalg.svd(matrices, compute_uv=False), atol=1e-3)
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"inter_op_parallelism_threads": 3}, "tf1train"),
        ({"session_inter_op_thread_pool": [{"num_threads": 1}]}, ""),
        ({"experimental": {"executor_type": "DEFAULT"}}, "DEFAULT"),
    ],
)
def test_a_programs_own_executor_and_pools_stay(settings, name):
    config = kernels.use_native_kernels(tf.ConfigProto(device_count={"GPU": 0}, **settings))
    assert config.experimental.executor_type == name


def test_with_one_thread_for_ops_they_run_in_one_order():
    """Each chain ends by taking the next number, and is long enough for another thread to join."""
    count = tf.Variable(0, use_resource=False)
    matrix = tf.placeholder(tf.float32)
    places = []
    for i in range(8):
        with tf.control_dependencies([tf.svd(matrix[: 60 - 7 * i], compute_uv=False)]):
            places.append(tf.count_up_to(count, 1000))
    with session(inter_op_parallelism_threads=1) as sess:
        sess.run(count.initializer)
        orders = [np.argsort(sess.run(places, {matrix: noise(60, 60)})) for _ in range(10)]
    np.testing.assert_array_equal(orders, [orders[0]] * 10)


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("is_resource", [False, True])
def test_a_slow_read_comes_before_the_update_that_races_with_it(threads, is_resource):
    weights = tf.Variable(abs(noise(300, 300)) + 1, use_resource=is_resource)
    rate = tf.placeholder(tf.float32, [])
    slow = tf.reduce_sum(tf.lgamma(tf.reshape(weights, [-1])))
    looped = tf.while_loop(
        lambda i, _: i < 2, lambda i, _: (i + 1, tf.reduce_sum(tf.lgamma(weights))), [0, 0.0]
    )[1]
    update = weights.assign_add(tf.fill([300, 300], tf.sin(tf.sin(tf.sin(rate)))))
    with session(inter_op_parallelism_threads=threads) as sess:
        sess.run(weights.initializer)
        for _ in range(6):
            before = sess.run([slow, looped])
            assert sess.run([slow, looped, update], {rate: 1})[:2] == before


def test_an_update_does_not_wait_for_a_read_that_waits_for_a_queue():
    count, queue = tf.Variable(0.0, use_resource=False), tf.FIFOQueue(1, tf.float32, [()])
    total, added = queue.dequeue() + count, tf.placeholder(tf.float32, [])
    put = queue.enqueue(count.assign_add(tf.abs(tf.negative(tf.abs(tf.negative(added))))))
    with session(operation_timeout_in_ms=60_000) as sess:
        sess.run(count.initializer)
        assert sess.run([total, put], {added: 2})[0] == 4


def test_two_variables_may_be_assigned_to_each_other():
    a, b = (tf.Variable(value, use_resource=False) for value in (1.0, 2.0))
    with session(operation_timeout_in_ms=60_000) as sess:
        sess.run(tf.global_variables_initializer())
        sess.run([a.assign(b + 0.5), b.assign(a + 0.5)])
        assert sess.run([a, b]) == [2.5, 1.5]


@pytest.mark.parametrize("has_variable", [False, True])
def test_slow_turns_that_draw_seeded_numbers_or_count_never_overtake_each_other(has_variable):
    count, sizes = tf.Variable(0.0, use_resource=False), tf.placeholder(tf.int32, [None])

    def turn(size):
        slow = tf.reduce_max(tf.lgamma(tf.fill([size], 2.0)))
        with tf.control_dependencies([slow]):
            return slow + (count.assign_add(1) if has_variable else tf.random_uniform([], seed=1))

    drawn, results = tf.map_fn(turn, sizes, tf.float32), []
    for threads in 1, 8:
        with session(inter_op_parallelism_threads=threads) as sess:
            sess.run(count.initializer)
            results.append([sess.run(drawn, {sizes: [50_000] * 6 + [10]}) for _ in range(6)])
    np.testing.assert_array_equal(*results)
