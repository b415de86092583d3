"""Softmax, cross entropies, transposes, random numbers, sums of rows and ranks, against stock."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from native_sessions import SETS, fed, needs_kernels, noise, run

from tf1train.native import kernels

pytestmark = needs_kernels
WIDTHS = [1, 3, 8, 16, 21, 300]


@pytest.fixture(params=SETS, autouse=True)
def instruction_set(request, monkeypatch, graph):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


def assert_as_stock(tensors, feeds, tolerance=0):
    """Returns the nodes that ran."""
    tensors, trace = tf.nest.flatten(tensors), tf.RunMetadata()
    config = kernels.use_native_kernels(tf.ConfigProto(intra_op_parallelism_threads=3))
    with tf.Session(config=config) as sess:
        found = sess.run(tensors, feeds, tf.RunOptions(output_partition_graphs=True), trace)
    for ours, right in zip(found, run(tensors, feeds, native=False)[0], strict=True):
        assert (ours.dtype, ours.shape) == (right.dtype, right.shape)
        np.testing.assert_allclose(ours, right, tolerance, tolerance)
    return [node for part in trace.partition_graphs for node in part.node]


def count_shortcuts(nodes):
    return sum(node.attr["_kernel"].s == b"tf1train_shortcut" for node in nodes)


def awkward_logits(classes):
    logits = 5 * noise(400, classes)
    logits[:4, -1] = np.nan, np.inf, -np.inf, 3e38
    logits[4], logits[5, 0], logits[6] = -np.inf, np.nan, logits[6] - 1e4
    return logits


def test_softmax():
    feeds = {}
    values = [*map(awkward_logits, WIDTHS), noise(2, 1, 2, 1, 2, 5), noise(0, 3), noise(3, 0)]
    found, ops = run([tf.nn.softmax(fed(feeds, each)) for each in values], feeds, threads=3)
    assert ops["Tf1trainSoftmax"] >= len(WIDTHS) + 1
    for ours, logits in zip(found, values, strict=True):
        with np.errstate(invalid="ignore"):
            powers = np.exp(np.float64(logits) - logits.max(-1, keepdims=True, initial=-np.inf))
        np.testing.assert_allclose(ours, powers / powers.sum(-1, keepdims=True), 1e-5, 1e-30)


def test_log_softmax_and_cross_entropies():
    feeds, tensors = {}, []
    for classes in WIDTHS:
        logits, shares = fed(feeds, awkward_logits(classes)), np.maximum(noise(400, classes), 0)
        labels = np.arange(400, dtype=np.int32 if classes % 2 else np.int64) % classes
        tensors += [
            tf.nn.log_softmax(logits),
            tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels),
            tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=shares),
            tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=shares[:1]),
        ]
    assert count_shortcuts(assert_as_stock(tensors, feeds, 5e-6)) == 3 * len(WIDTHS)


def test_local_response_normalisation():
    feeds, ours, right = {}, [], []
    for depth, radius in zip(WIDTHS, [2, 5, 0, 4, 2, 5], strict=True):
        values, upstream = 3 * noise(2, 9, 7, depth), noise(2, 9, 7, depth)[::-1]
        x, exact = fed(feeds, values), fed(feeds, np.float64(values))
        is_near = abs(np.subtract.outer(range(depth), range(depth))) <= radius
        y = tf.nn.lrn(x, radius, 2, 0.1, 0.75)
        formula = exact * (2 + 0.1 * tf.tensordot(exact**2, np.float64(is_near), 1)) ** -0.75
        ours += [y, *tf.gradients(y, x, upstream)]
        right += [formula, *tf.gradients(formula, exact, np.float64(upstream))]
    found, ops = run(ours, feeds, threads=3)
    assert ops["Tf1trainLRN"] == ops["Tf1trainLRNGrad"] == len(WIDTHS)
    for each, wanted in zip(found, run(right, feeds, native=False)[0], strict=True):
        np.testing.assert_allclose(each, wanted, 1e-5, 1e-6)


def test_powers():
    odd = [0, -0.0, -2, 1, 4, 9, np.inf, -np.inf, np.nan, 3e38, 2e-38]
    bases, feeds = np.float32([*odd, *np.exp(4 * noise(3000)), *(1 + noise(500) / 999)]), {}
    exponents = np.float32([0, 1.5, -0.75, 3, -2, 1 / 2.2, 977.7, np.inf, np.nan])
    x = fed(feeds, bases)
    tensors = [tf.pow(x, fed(feeds, np.array(each))) for each in exponents]
    for found, exponent in zip(run(tensors, feeds)[0], exponents, strict=True):
        with np.errstate(all="ignore"):
            right = np.float32(np.float64(bases) ** np.float64(exponent))
        np.testing.assert_allclose(found, right, 1.2e-7, 1.2e-38)
    assert count_shortcuts(assert_as_stock(tensors[:6], feeds, 1e-6)) == 6


def test_an_op_that_tensorflow_simplifies_gets_no_shortcut():
    feeds = {}
    x = fed(feeds, abs(noise(4, 5)))
    with tf.control_dependencies([tf.argmax(x, 1)]):
        root = tf.pow(x, tf.cast(1, tf.float32) / 2)
    assert not count_shortcuts(assert_as_stock(tf.sin(root), feeds, 1e-6))


def test_transposes():
    rng, feeds, tensors = np.random.default_rng(0), {}, []
    shapes = [rng.choice([1, 2, 3, 5, 17, 33], rng.integers(2, 5)) for _ in range(40)]
    for shape in [*shapes, (2, 300, 530), (600, 300), (3, 0, 2), (2,) * 7]:
        order = np.roll(rng.permutation(len(shape)) if len(shape) > 3 else range(len(shape)), 1)
        tensors.append(tf.transpose(fed(feeds, noise(*shape)), order))
    ops = [node.op for node in assert_as_stock(tensors, feeds)]
    assert ops.count("Tf1trainTranspose") > 30


def test_random_numbers_continue_the_stock_stream_from_step_to_step():
    size = tf.placeholder(tf.int64, [1])
    numbers, streams = tf.random_uniform(size, seed=5), []
    tf.set_random_seed(2**30 + 7)
    others = tf.random_uniform([3, 7], seed=2**31 - 5)
    for config in tf.ConfigProto(), kernels.use_native_kernels():
        with tf.Session(config=config) as sess:
            # The last ones take the counter past 32 bits.
            counts = [1, 0, 5, 48, 49, 100_003, 17_000_000, 11]
            steps = [sess.run([numbers, others][: 1 + n % 2], {size: [n]}) for n in counts]
        streams.append(tf.nest.flatten(steps))
    for right, found in zip(*streams, strict=True):
        assert np.array_equal(found, right)
    assert run(others)[1]["Tf1trainRandomUniform"] == 1


def test_sums_of_rows():
    rng, feeds, tensors = np.random.default_rng(1), {}, []
    for width in WIDTHS:
        pairs = rng.integers(0, [9, 70], (900, 2))
        data = fed(feeds, noise(900, width))
        matrix = tf.SparseTensor(pairs, noise(900), [9, 70])
        tensors += [
            tf.unsorted_segment_sum(data, pairs[:, 1], 75),
            tf.unsorted_segment_sum(data, pairs[:, 0] - 1, 9),
            tf.unsorted_segment_sum(tf.reshape(data, [450, 2, width]), np.int32(pairs[:450]), 70),
            tf.scatter_nd(pairs, data, [9, 70, width]),
            tf.sparse_tensor_dense_matmul(matrix, data[:70]),
            tf.sparse_tensor_dense_matmul(matrix, data[:9], adjoint_a=True),
        ]
    assert count_shortcuts(assert_as_stock(tensors, feeds, 2e-5)) == len(tensors)


def test_ranks_give_ties_to_the_first():
    feeds, tensors = {}, []
    for classes in WIDTHS:
        ties = np.round(2 * noise(2, 300, classes))
        ties[0, 0], ties[0, 1, -1], ties[0, 2] = -np.inf, np.inf, np.arange(classes)
        for scores in fed(feeds, ties), fed(feeds, awkward_logits(classes)):
            tensors += [tf.nn.top_k(scores, k) for k in (1, 2, 7, 32) if k <= classes]
            tensors += [tf.argmax(scores, -1), tf.argmax(scores, 1, output_type=tf.int32)]
    assert count_shortcuts(assert_as_stock(tensors, feeds))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, i: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i, logits=x), "label"),
        (lambda x, i: tf.unsorted_segment_sum(x, i, 3), "out of range"),
        (lambda x, i: tf.scatter_nd(i[:, None], x, [3, 3]), "does not index"),
        (lambda x, i: tf.nn.top_k(x, i[1]), "at least k"),
    ],
)
def test_a_bad_index_is_still_an_error(make, message):
    feeds = {}
    result = make(fed(feeds, noise(2, 3)), fed(feeds, np.int32([0, 4])))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run(result, feeds)
