"""Depthwise and 3-D convolutions, pools and resizing, against NumPy and TensorFlow in float64."""

import itertools

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close
from native_sessions import SETS, fed, needs_kernels, noise, run

pytestmark = needs_kernels


@pytest.fixture(params=SETS, autouse=True)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


class Sliding:
    """A random window over images or volumes, and the pixels that each of its taps reads."""

    def __init__(self, rng, axes, longest, widest, rate=1, stride=None):
        self.window = rng.integers(1, widest + 1, axes)
        self.strides = np.full(axes, stride) if stride else rng.integers(1, 4, axes)
        self.rates = rng.integers(1, rate + 1, axes)
        self.padding = str(rng.choice(["SAME", "VALID"]))
        reach = (self.window - 1) * self.rates + 1
        self.sides = rng.integers(1, longest + 1, axes)
        if self.padding == "VALID":
            self.sides = np.maximum(self.sides, reach)
        free = self.sides if self.padding == "SAME" else self.sides - reach + 1
        self.size = -(-free // self.strides)
        total = np.maximum((self.size - 1) * self.strides + reach - self.sides, 0)
        self.pads = [(0, 0), *zip(total // 2, total - total // 2, strict=True), (0, 0)]

    def pad(self, values, fill=0):
        return np.pad(np.float64(values), self.pads, constant_values=fill)

    def crop(self, padded):
        ends = zip(self.pads, padded.shape, strict=True)
        return padded[tuple(slice(before, size - after) for (before, after), size in ends)]

    def taps(self):
        for tap in np.ndindex(*self.window):
            starts = tap * self.rates
            ends = starts + (self.size - 1) * self.strides + 1
            yield tap, (slice(None), *map(slice, starts, ends, self.strides))


def whole(values):
    return [1, *values.tolist(), 1]


def convolved(sliding, images, matrices, upstream):
    padded = sliding.pad(images)
    output, to_padded, to_matrices = (np.zeros(a.shape) for a in (upstream, padded, matrices))
    summed = [range(images.ndim - 1)] * 2
    for tap, seen in sliding.taps():
        output += padded[seen] @ matrices[tap]
        to_padded[seen] += np.float64(upstream) @ matrices[tap].T
        to_matrices[tap] = np.tensordot(padded[seen], upstream, summed)
    return output, sliding.crop(to_padded), to_matrices


def depthwise_case(rng, feeds):
    sliding = Sliding(rng, 2, 40, 5, rate=2, stride=rng.choice([1, 1, 2, 3]))
    depth, times = rng.choice([1, 3, 8, 20, 64, 75]), rng.choice([1, 1, 2, 3])
    values = noise(2, *sliding.sides, depth), noise(*sliding.window, depth, times)
    upstream = noise(2, *sliding.size, depth * times)
    inputs = [fed(feeds, value) for value in values]
    output = tf.nn.depthwise_conv2d_native(
        *inputs, whole(sliding.strides), sliding.padding, dilations=whole(sliding.rates)
    )
    matrices = np.einsum("hwcm,cd->hwcdm", values[1], np.eye(depth))
    *right, to_matrices = convolved(
        sliding, values[0], matrices.reshape(*sliding.window, depth, -1), upstream
    )
    right.append(np.einsum("hwccm->hwcm", to_matrices.reshape(matrices.shape)))
    return [output, *tf.gradients(output, inputs, fed(feeds, upstream))], right


def volume_case(rng, feeds):
    sliding = Sliding(rng, 3, 12, 3, rate=rng.choice([1, 1, 2]), stride=rng.choice([0, 1]))
    depth, width = rng.choice([1, 3, 16, 21]), rng.integers(1, 40)
    values = noise(2, *sliding.sides, depth), noise(*sliding.window, depth, width)
    upstream = noise(2, *sliding.size, width)
    inputs = [fed(feeds, value) for value in values]
    output = tf.nn.conv3d(
        *inputs, whole(sliding.strides), sliding.padding, dilations=whole(sliding.rates)
    )
    tensors = [output, *tf.gradients(output, inputs, fed(feeds, upstream))]
    return tensors, convolved(sliding, *values, upstream)


def average_case(rng, feeds):
    sliding = Sliding(rng, rng.choice([2, 3]), 12, 5)
    depth = rng.choice([1, 3, 16, 77])
    images, upstream = noise(2, *sliding.sides, depth), noise(2, *sliding.size, depth)
    padded, ones = sliding.pad(images), sliding.pad(np.ones_like(images))
    counts = sum(ones[seen] for _, seen in sliding.taps())
    to_padded = np.zeros_like(padded)
    for _, seen in sliding.taps():
        to_padded[seen] += upstream / counts
    right = sum(padded[seen] for _, seen in sliding.taps()) / counts, sliding.crop(to_padded)
    x, pool = fed(feeds, images), tf.nn.avg_pool2d if images.ndim == 4 else tf.nn.avg_pool3d
    y = pool(x, whole(sliding.window), whole(sliding.strides), sliding.padding)
    return [y, *tf.gradients(y, x, fed(feeds, upstream))], right


def largest_in_volume_case(rng, feeds):
    """As in 1.15, all pixels within 1e-5 of the largest get the whole gradient."""
    sliding = Sliding(rng, 3, 9, 3)
    depth = rng.integers(1, 40)
    images = noise(2, *sliding.sides, depth)
    images, upstream = np.round(images) + images * 1e-6, noise(2, *sliding.size, depth)
    padded = sliding.pad(images, -np.inf)
    largest = np.max([padded[seen] for _, seen in sliding.taps()], 0)
    to_padded = np.zeros_like(padded)
    for _, seen in sliding.taps():
        to_padded[seen] += upstream * (largest - padded[seen] < 1e-5)
    x = fed(feeds, images)
    y = tf.nn.max_pool3d(x, whole(sliding.window), whole(sliding.strides), sliding.padding)
    return [y, *tf.gradients(y, x, fed(feeds, upstream))], (largest, sliding.crop(to_padded))


@pytest.mark.parametrize(
    "make", [depthwise_case, volume_case, average_case, largest_in_volume_case]
)
def test_values_and_gradients(graph, make):
    rng, feeds = np.random.default_rng(1), {}
    cases = [make(rng, feeds) for _ in range(20)]
    results, ops = run([tensors for tensors, _ in cases], feeds)
    assert sum(n for op, n in ops.items() if op.startswith("Tf1train")) == 20 * len(cases[0][0])
    for found, (_, expected) in zip(results, cases, strict=True):
        for ours, right in zip(found, expected, strict=True):
            assert_close(ours, right, 2e-5)


@pytest.mark.slow
def test_a_volume_too_large_to_stack_at_once(graph):
    """Its images must give what each gives alone, and those are small enough."""
    feeds, results = {}, []
    x, kernel = fed(feeds, noise(3, 30, 90, 90, 16)), fed(feeds, noise(3, 3, 3, 16, 5))
    for batch in x, *tf.split(x, 3):
        y = tf.nn.conv3d(batch, kernel, [1] * 5, "SAME")
        results.append([y, *tf.gradients(y, [batch, kernel], y)])
    (together, *alone), _ = run(results, feeds)
    outputs, to_images, to_kernel = zip(*alone, strict=True)
    expected = np.concatenate(outputs), np.concatenate(to_images), sum(to_kernel)
    for found, right in zip(together, expected, strict=True):
        assert_close(found, right)


@pytest.mark.parametrize(("window", "stride"), [(2, 2), (3, 2), (3, 3), (5, 1), ([23, 1], 1)])
def test_a_max_pool_takes_over_the_gradient_of_the_relu_before_it(graph, window, stride):
    feeds, results = {}, []
    for dtype in (np.float32, np.float64):
        x = fed(feeds, dtype(np.round(noise(2, 23, 12, 19) - 1)))
        y = tf.nn.max_pool2d(tf.nn.relu(x), window, stride, "SAME")
        upstream = fed(feeds, dtype(np.round(9 * noise(*y.shape))))
        results.append([y, *tf.gradients(y, x, upstream)])
    found, ops = run(results[0], feeds)
    assert ops["Tf1trainMaxPoolGrad"] == 1 and not ops["ReluGrad"]
    for each, wanted in zip(found, run(results[1], feeds, native=False)[0], strict=True):
        np.testing.assert_array_equal(each, wanted)


def test_resizing(graph):
    rng, feeds, tensors = np.random.default_rng(2), {}, []
    methods = [tf.image.resize_bilinear, tf.image.resize_nearest_neighbor]
    placements = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for resize, placement, depth in itertools.product(methods, placements, [3, 8, 21, 70]):
        sides, size = rng.integers(1, 30, (2, 2))
        x = fed(feeds, noise(2, *sides, depth))
        y = resize(x, size, **placement)
        tensors += [y, *tf.gradients(y, x, fed(feeds, noise(2, *size, depth)))]
    found, ops = run(tensors, feeds)
    assert ops["Tf1trainResizeBilinear"] == 9 and not any(
        op.endswith("Grad") for op in ops if "Tf1" not in op
    )
    for each, wanted in zip(found, run(tensors, feeds, native=False)[0], strict=True):
        assert_close(each, wanted, 1e-5)


def test_relu6_after_batch_norm(graph):
    feeds = {}
    x, scale = fed(feeds, noise(3, 7, 5, 19)), fed(feeds, 6 * noise(19))
    y = tf.nn.relu6(tf.nn.fused_batch_norm(x, scale, scale)[0])
    tensors = [y, *tf.gradients(y, [x, scale], fed(feeds, noise(3, 7, 5, 19) + 1))]
    found, ops = run(tensors, feeds)
    assert not {"Relu6", "Relu6Grad"} & set(ops) and found[0].max() == 6
    for each, wanted in zip(found, run(tensors, feeds, native=False)[0], strict=True):
        assert_close(each, wanted, 1e-5)
