"""The kernels' numbers, through a session, against NumPy and TensorFlow in float64."""

import itertools

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close
from native_sessions import SETS, fed, needs_kernels, run

pytestmark = needs_kernels
CONVOLUTIONS = ("Tf1trainConv", "Tf1trainConvInputGrad", "Tf1trainConvFilterGrad")


@pytest.fixture(params=SETS, autouse=True)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


def noise(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def reference(images, kernel, upstream, strides, rates, pads):
    """The output and both gradients, tap by tap in float64."""
    padded = np.pad(np.float64(images), [(0, 0), *pads, (0, 0)])
    kernel, upstream = np.float64(kernel), np.float64(upstream)
    output, to_padded, to_kernel = (np.zeros(a.shape) for a in (upstream, padded, kernel))
    depth = kernel.shape[2]
    groups = images.shape[3] // depth
    width = kernel.shape[3] // groups
    for *tap, group in np.ndindex(*kernel.shape[:2], groups):
        rows, columns = (
            slice(at * rate, at * rate + (size - 1) * stride + 1, stride)
            for at, rate, size, stride in zip(tap, rates, output.shape[1:3], strides, strict=True)
        )
        seen = np.s_[:, rows, columns, group * depth : (group + 1) * depth]
        made = np.s_[..., group * width : (group + 1) * width]
        weights = kernel[tuple(tap)][made]
        output[made] += padded[seen] @ weights
        to_padded[seen] += upstream[made] @ weights.T
        to_kernel[tuple(tap)][made] = np.tensordot(padded[seen], upstream[made], [(0, 1, 2)] * 2)
    (top, _), (left, _) = pads
    to_images = to_padded[:, top : top + images.shape[1], left : left + images.shape[2]]
    return output, to_images, to_kernel


def random_convolution(rng, kind, feeds):
    """Three tensors, and their right values."""

    def pair(low, high):
        return rng.integers(low, high + 1, 2)

    batch, sides, window, strides, rates = rng.integers(1, 4), *map(pair, [1] * 4, (14, 5, 3, 2))
    groups, (depth, width) = 1, pair(16, 150)
    if kind == "3x3":
        sides, window, strides, rates = pair(7, 40), pair(3, 3), pair(1, 1), pair(1, 1)
    elif kind == "wide 3x3":
        sides, window, strides, rates = pair(7, 19), pair(3, 3), pair(1, 1), pair(1, 1)
        batch, (depth, width) = 4, pair(130, 330)
    elif kind == "1x1":
        window, (depth, width) = pair(1, 1), pair(1, 600)
    elif kind == "few channels":
        sides, window, depth = pair(1, 45), pair(1, 9), rng.integers(1, 16)
    elif kind == "few filters":
        sides, width = pair(1, 30), rng.choice([1, 2, 3, 4, 7, 15])
        strides = pair(1, 1) if rng.random() < 0.5 else strides
    elif kind == "wide 5x5":
        sides, window, strides, rates = pair(20, 32), pair(4, 6), pair(1, 2), pair(1, 1)
        batch, (depth, width) = 4, pair(90, 130)
    elif kind == "sparse gradient":
        batch, sides, rates = 5, pair(15, 30), np.array([rates[0], 1])
        depth, width = rng.integers(48, 70), rng.integers(40, 140)
    elif kind == "tiny maps":
        batch, sides = rng.integers(1, 40), pair(1, 4)
    elif kind == "groups":
        groups, (depth, width) = rng.integers(2, 7), pair(8, 80)
        strides = pair(1, 1) if rng.random() < 0.5 else strides
    reach = (window - 1) * rates + 1
    padding = rng.choice(["SAME", "VALID", "EXPLICIT"])
    if padding == "SAME":
        total = np.maximum((-(-sides // strides) - 1) * strides + reach - sides, 0)
        pads = np.stack([total // 2, total - total // 2], 1)
    else:
        pads = rng.integers(0, 1 if padding == "VALID" else 4, (2, 2))
        sides = np.maximum(sides, reach - pads.sum(1))
    size = (sides + pads.sum(1) - reach) // strides + 1
    values = [
        noise(rng, batch, *sides, groups * depth),
        noise(rng, *window, depth, groups * width),
        noise(rng, batch, *size, groups * width),
    ]
    if kind == "sparse gradient":
        values[2] *= rng.random(values[2].shape) < 0.05
    images, kernel, upstream = (fed(feeds, value) for value in values)
    given = [[0, 0], *pads.tolist(), [0, 0]] if padding == "EXPLICIT" else str(padding)
    output = tf.nn.conv2d(images, kernel, strides.tolist(), given, dilations=rates.tolist())
    tensors = [output, *tf.gradients(output, [images, kernel], upstream)]
    return tensors, reference(*values, strides, rates, pads)


KINDS = ["3x3", "wide 3x3", "wide 5x5", "1x1", "any", "few channels", "few filters", "tiny maps"]


@pytest.mark.parametrize("kind", [*KINDS, "groups", "sparse gradient"])
def test_convolutions_and_their_gradients(graph, kind):
    rng, feeds = np.random.default_rng(list(kind.encode())), {}
    count = 6 if kind.startswith(("wide", "sparse")) else 20
    cases = [random_convolution(rng, kind, feeds) for _ in range(count)]
    results, ops = run([tensors for tensors, _ in cases], feeds)
    assert [ops[name] for name in CONVOLUTIONS] == [len(cases)] * 3
    for found, (_, expected) in zip(results, cases, strict=True):
        for ours, right in zip(found, expected, strict=True):
            assert_close(ours, right, 2e-5)


def normalised(x, gamma, beta, moments):
    mean, variance = moments or tf.nn.moments(x, [0, 1, 2])
    return (x - mean) * tf.rsqrt(variance + 1e-3) * gamma + beta


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("tail", ["", "relu", "sum", "sum relu", "sum relu fork"])
def test_batch_norm_with_what_follows_it(graph, training, tail):
    rng, feeds, ours, right = np.random.default_rng(1), {}, [], []
    for shape in [(1, 1, 2, 8), (3, 5, 7, 19), (2, 33, 17, 64), (70, 1, 1, 530)]:
        depth = shape[3]
        x, side, upstream, other = (noise(rng, *shape) for _ in range(4))
        vectors = [noise(rng, depth), noise(rng, depth)]
        stored = [noise(rng, depth) + 30, noise(rng, depth) ** 2 + 1]
        for dtype, results in ((np.float32, ours), (np.float64, right)):
            inputs = [fed(feeds, dtype(value)) for value in (x + 30, *vectors)]
            # A shortcut with a feed of its own is not fused, as the statistics would wait.
            inputs.append(tf.Variable(dtype(side)))
            moments = [] if training else [fed(feeds, dtype(value)) for value in stored]
            if dtype == np.float32:
                y, *statistics = tf.nn.fused_batch_norm(*inputs[:3], *moments, is_training=training)
            else:
                y, count = normalised(*inputs[:3], moments), x.size // depth
                mean, variance = tf.nn.moments(inputs[0], [0, 1, 2])
                statistics = moments or [mean, variance * count / (count - 1)]
            y = y + inputs[3] if "sum" in tail else y
            y = tf.nn.relu(y) if "relu" in tail else y
            weights = [upstream, other] if "fork" in tail else [upstream]
            loss = tf.add_n([tf.reduce_sum(y * fed(feeds, dtype(each))) for each in weights])
            gradients = tf.gradients(loss, inputs if "sum" in tail else inputs[:3])
            results += [y * 2, *(tf.identity(each) * 2 for each in [*statistics, *gradients])]
    expected, _ = run(right, feeds, native=False)
    found, ops = run(ours, feeds)
    assert ops["Tf1trainBatchNorm"] == ops["Tf1trainBatchNormGrad"] == 4
    assert not [op for op in ops if "Relu" in op or "FusedBatchNorm" in op]
    for each, wanted in zip(found, expected, strict=True):
        assert_close(each, wanted, 1e-4)


@pytest.mark.parametrize("tail", ["", "sum", "sum relu", "sum relu fork"])
def test_squeeze_and_excitation(graph, tail):
    rng, ours, right = np.random.default_rng(2), [], []
    for shape in [(2, 2, 3, 8), (3, 5, 7, 19), (2, 33, 17, 64)]:
        values = [noise(rng, *shape) for _ in range(4)]
        for dtype, results in ((np.float32, ours), (np.float64, right)):
            x, side, upstream, other = (tf.Variable(dtype(value)) for value in values)
            # A pool of one pixel changes nothing, but the pass skips a graph with no such op.
            x = tf.nn.max_pool(x, 1, 1, "VALID") if dtype == np.float32 else tf.identity(x)
            y = x * tf.reshape(tf.sigmoid(tf.reduce_mean(x, [1, 2])), [-1, 1, 1, shape[3]])
            y = y + side if "sum" in tail else y
            y = tf.nn.relu(y) if "relu" in tail else y
            weights = [upstream, other] if "fork" in tail else [upstream]
            products = [y * each for each in weights]
            sources = [x, side] if "sum" in tail else [x]
            gradients = tf.gradients(products, sources, [upstream] * len(products))
            results += [tf.sin(each) for each in [y, *gradients]]
    expected, _ = run(right, native=False)
    found, ops = run(ours)
    assert (ops["Tf1trainGate"], ops["Tf1trainGateGrad"]) == (6, 3)
    assert not {"Relu", "ReluGrad", "Tile", "Sum", "AddN"} & set(ops)
    for each, wanted in zip(found, expected, strict=True):
        assert_close(each, wanted, 1e-4)


def test_batch_norm_moves_the_averages_that_it_is_given(graph):
    rng, feeds = np.random.default_rng(2), {}
    x, old = noise(rng, 4, 3, 3, 9), noise(rng, 9) ** 2
    inputs = [fed(feeds, value) for value in (x, old, old, old, old)]
    _, *moved = tf.nn.fused_batch_norm(*inputs, exponential_avg_factor=0.25)
    (mean, variance), ops = run([each * 2 for each in moved], feeds)
    assert ops["Tf1trainBatchNorm"] == 1
    assert_close(mean / 2, 0.75 * old + 0.25 * x.mean((0, 1, 2)), 1e-6)
    assert_close(variance / 2, 0.75 * old + 0.25 * x.var((0, 1, 2), ddof=1), 1e-6)


def test_max_pooling_gives_ties_to_the_first(graph):
    rng, feeds, ours, right = np.random.default_rng(3), {}, [], []
    cases = list(itertools.product(["SAME", "VALID"], [False, True], range(6)))
    for padding, is_padded, _ in cases:
        window, strides = rng.integers(1, 5, (2, 2)).tolist()
        shape = (rng.integers(1, 4), *rng.integers(4, 12, 2), rng.integers(8, 70))
        values = np.round(noise(rng, *shape) - 1)
        zeros = [[0, 0], *rng.integers([0, 1], 3, (2, 2)).tolist(), [0, 0]]
        for dtype, results in ((np.float32, ours), (np.float64, right)):
            x = fed(feeds, dtype(values))
            y = tf.nn.max_pool2d(tf.pad(x, zeros) if is_padded else x, window, strides, padding)
            upstream = np.arange(y.shape.num_elements(), dtype=dtype).reshape(y.shape) % 17
            results += [y, tf.gradients(y, x, fed(feeds, upstream))[0] * 2]
    found, ops = run(ours, feeds)
    assert ops["Tf1trainMaxPool"] == ops["Tf1trainMaxPoolGrad"] == len(cases)
    assert not {"Pad", "Slice"} & set(ops)
    for each, wanted in zip(found, run(right, feeds, native=False)[0], strict=True):
        np.testing.assert_array_equal(each, wanted)


def block(x, first, second, gamma):
    y = tf.nn.conv2d(x, first, 1, "SAME")
    if x.dtype == tf.float32:
        y = tf.nn.fused_batch_norm(y, gamma, gamma)[0]
    else:
        y = normalised(y, gamma, gamma, None)
    y = tf.nn.max_pool2d(tf.nn.relu(y + x), 2, 2, "SAME")
    return tf.nn.conv2d(tf.pad(y, [[0, 0], [1, 1], [1, 1], [0, 0]]), second, 2, "VALID")


def test_second_derivatives(graph):
    rng, feeds, results = np.random.default_rng(4), {}, []
    values = [noise(rng, 3, 12, 12, 32), *noise(rng, 2, 3, 3, 32, 32) / 17, noise(rng, 32)]
    for dtype in (np.float32, np.float64):
        inputs = [fed(feeds, dtype(value)) for value in values]
        slopes = tf.gradients(tf.sin(block(*inputs)), inputs)
        results.append(tf.gradients(tf.add_n(list(map(tf.nn.l2_loss, slopes))), inputs))
    found, ops = run(results[0], feeds)
    assert not [op for op in ops if "Conv2D" in op] and ops["Tf1trainConvFilterGrad"] > 2
    for each, wanted in zip(found, run(results[1], feeds, native=False)[0], strict=True):
        assert_close(each, wanted, 1e-4)


@pytest.mark.parametrize(
    ("depth", "size", "stride"), [(32, 3, 1), (32, 3, 2), (3, 7, 2), (32, 1, 1)]
)
def test_a_nan_reaches_just_the_outputs_that_read_it(graph, depth, size, stride):
    rng, feeds = np.random.default_rng(5), {}
    values = noise(rng, 4, 16, 16, depth)
    values[1, 6, 9, 2] = np.nan
    y = tf.nn.conv2d(fed(feeds, values), noise(rng, size, size, depth, 32), stride, "SAME")
    ones = np.ones(32, np.float32)
    z = tf.nn.relu(tf.nn.fused_batch_norm(y, ones, ones, ones, ones, is_training=False)[0])
    z = tf.nn.max_pool2d(z, 2, 2, "VALID")
    (y, z), ops = run([y, z], feeds)
    assert ops["Tf1trainConv"] == ops["Tf1trainMaxPool"] == ops["Tf1trainBatchNorm"] == 1
    pads = [((max(size - stride, 0)) // 2, size)] * 2
    reads = np.isnan(
        reference(values, np.ones((size, size, depth, 32)), y, [stride] * 2, [1, 1], pads)[0]
    )
    assert reads.any()
    np.testing.assert_array_equal(np.isnan(y), reads)
    side = y.shape[1] // 2
    np.testing.assert_array_equal(
        np.isnan(z), np.isnan(y).reshape(4, side, 2, side, 2, 32).any((2, 4))
    )


@pytest.mark.parametrize("spoiled", [0, 1])
def test_a_nan_meets_the_zeros_of_a_sparse_gradient(graph, spoiled):
    rng, feeds = np.random.default_rng(5), {}
    values = [noise(rng, 8, 14, 14, 32), noise(rng, 5, 5, 32, 64)]
    values[spoiled][2, 2, 7, 3] = np.nan
    upstream = noise(rng, 8, 10, 10, 64) * (rng.random((8, 10, 10, 64)) < 0.02)
    inputs = [fed(feeds, value) for value in values]
    found, _ = run(tf.gradients(tf.nn.conv2d(*inputs, 1, "VALID"), inputs, upstream), feeds)
    _, *right = reference(*values, upstream, [1, 1], [1, 1], [(0, 0)] * 2)
    for each, wanted in zip(found, right, strict=True):
        np.testing.assert_allclose(each, wanted, atol=1e-4)


def test_an_empty_batch_has_gradients_of_zero(graph):
    rng, feeds = np.random.default_rng(6), {}
    x = fed(feeds, noise(rng, 0, 8, 8, 16), [None, 8, 8, 16])
    others = [fed(feeds, value) for value in (*noise(rng, 2, 3, 3, 16, 16), noise(rng, 16))]
    y = block(x, *others)
    (y, to_x, *rest), ops = run([y, *tf.gradients(y, [x, *others])], feeds)
    assert ops["Tf1trainConv"] == 2 and (y.shape, to_x.shape) == ((0, 2, 2, 16), (0, 8, 8, 16))
    assert not any(each.any() for each in rest)
