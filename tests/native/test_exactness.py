"""What the direct method keeps exact stays exact, at sizes where Winograd's method is chosen."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from native_sessions import SETS, fed, needs_kernels, run
from numpy.lib.stride_tricks import sliding_window_view

pytestmark = needs_kernels
SHAPE = (3, 22, 27, 44)  # Neither whole tiles nor whole vectors.
DEPTH = SHAPE[3]


@pytest.fixture(params=SETS, autouse=True)
def instruction_set(request, monkeypatch, graph):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape or SHAPE, np.float32)


@pytest.fixture(params=["forward", "backward"])
def correlate(request):
    """The same function of images and a filter, from either of two ops."""

    def compute(images, kernel):
        feeds, images, kernel = {}, np.float32(images), np.float32(kernel)
        if request.param == "forward":
            result = tf.nn.conv2d(fed(feeds, images), fed(feeds, kernel), 1, "SAME")
        else:
            turned = fed(feeds, kernel[::-1, ::-1].swapaxes(2, 3))
            shape = [*images.shape[:3], kernel.shape[3]]
            result = tf.nn.conv2d_backprop_input(shape, turned, fed(feeds, images), [1] * 4, "SAME")
        return on_any_threads(result, feeds)

    return compute


def filter_gradient(images, upstream):
    feeds = {}
    images, upstream = fed(feeds, np.float32(images)), fed(feeds, np.float32(upstream))
    shape = [3, 3, DEPTH, DEPTH]
    return on_any_threads(
        tf.nn.conv2d_backprop_filter(images, shape, upstream, [1] * 4, "SAME"), feeds
    )


def on_any_threads(tensor, feeds):
    (alone, ops), (together, _) = run(tensor, feeds), run(tensor, feeds, threads=3)
    assert any(op.startswith("Tf1trainConv") for op in ops)
    np.testing.assert_array_equal(alone, together)
    return alone


def windows_of(images, side=3):
    """A row for each pixel, in the order of a filter's entries."""
    padded = np.pad(np.float64(images), [(0, 0), *[(side // 2, side // 2)] * 2, (0, 0)])
    windows = sliding_window_view(padded, (side, side), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
    return windows.reshape(-1, side * side * images.shape[3])


def exact(images, kernel):
    with np.errstate(invalid="ignore"):
        rows = windows_of(images, len(kernel)) @ np.float64(kernel).reshape(-1, kernel.shape[3])
    return rows.reshape(*images.shape[:3], -1)


def exact_gradient(images, upstream):
    with np.errstate(invalid="ignore"):
        sums = windows_of(images).T @ np.float64(upstream).reshape(-1, DEPTH)
    return sums.reshape(3, 3, DEPTH, DEPTH)


def changed(images, where, value):
    images[where] = value
    return images


def scaled(images, where, factor):
    images[where] *= factor
    return images


PICTURES = {
    "a hole of zeros": lambda x: changed(x, np.s_[:, 5:14, 6:17], 0),
    "one window of zeros": lambda x: changed(x, np.s_[1, 5:8, 6:9], 0),
    "zeros of both signs": lambda x: scaled(x, np.s_[:, 5:14], 0),
    "a plain background": lambda x: changed(x, np.s_[:, 7:], x[0, 0, 0]),
    "stripes": lambda x: np.tile(x[:, :, :3], (1, 1, 9, 1)),
    "a repeated patch": lambda x: changed(x, np.s_[2, 10:13, 15:18], x[0, 3:6, 1:4]),
    "a shifted picture": lambda x: changed(x, 1, np.roll(x[0], (1, 2), (0, 1))),
    "a hot pixel": lambda x: scaled(x, np.s_[0, 13, 13], 1e5),
    "a warm pixel": lambda x: scaled(x, np.s_[:, ::7, ::7], 11),
    "a hot value": lambda x: changed(x, np.s_[0, 13, 13, 5], 65535),
    "a huge value": lambda x: changed(x, np.s_[0, 13, 13, 5], 1e30),
    "a lattice": lambda x: scaled(x, np.s_[:, ::4, ::4], 300),
    "a faint region": lambda x: scaled(x, np.s_[:, 5:14, 6:17], 1e-7),
    "a fading picture": lambda x: x * np.float32(0.2) ** np.arange(27, dtype="f")[:, None],
    "an infinity": lambda x: changed(x, np.s_[0, 13, 13, 5], np.inf),
    "NaNs": lambda x: changed(x, np.s_[:, 13:, 13, 5], np.nan),
}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize(("side", "filters"), [(3, DEPTH), (5, 150)])
def test_an_output_follows_from_its_own_window(correlate, noise, picture, side, filters):
    """The larger filter is cut into pieces with sides of 2 and 3."""
    images, kernel = PICTURES[picture](noise()), noise(side, side, DEPTH, filters)
    found, right = (
        a.reshape(-1, filters) for a in (correlate(images, kernel), exact(images, kernel))
    )
    windows = windows_of(images, side) + 0.0
    finite = np.isfinite(windows).all(1)
    np.testing.assert_array_equal(found[~finite], right[~finite])
    found, right, windows = found[finite], right[finite], windows[finite]
    assert (abs(found - right) <= 1e-4 * np.linalg.norm(windows, axis=1, keepdims=True)).all()
    first = {}
    firsts = [first.setdefault(window.tobytes(), i) for i, window in enumerate(windows)]
    np.testing.assert_array_equal(found, found[firsts])


def test_a_channel_of_large_values_does_not_hide_a_hot_pixel(correlate, noise):
    images, kernel = scaled(noise(), np.s_[0, 13, 13, 1:], 1e4), noise(3, 3, DEPTH, DEPTH)
    images[..., 0] *= 1e6
    kernel[:, :, 0] /= 1e6
    error = abs(correlate(images, kernel) - exact(images, kernel))
    assert (error <= 1e-4 * np.sqrt(exact(images**2, kernel**2))).all()


def test_a_sum_of_squares_is_never_negative(correlate, noise):
    squares = changed(noise(), np.s_[:, 5:14, 6:17, :22], 0) ** 2
    distances = np.subtract.outer(range(DEPTH), range(DEPTH))
    kernel = abs(noise(3, 3, DEPTH, DEPTH)) * (np.exp(-(distances**2)) + 1e-20)
    np.testing.assert_allclose(correlate(squares, kernel), exact(squares, kernel), rtol=1e-5)


@pytest.mark.parametrize("coarse", ["images", "filter"])
def test_whole_numbers_stay_whole(correlate, noise, coarse):
    images, kernel = noise(), noise(3, 3, DEPTH, DEPTH)
    if coarse == "images":
        images, kernel = np.sign(images), np.round(kernel * 2000)
    else:
        images, kernel = np.round(images * 2000), np.sign(kernel)
    np.testing.assert_array_equal(correlate(images, kernel), exact(images, kernel))


def test_a_masked_tap_reads_nothing(correlate, noise):
    images, kernel = noise(), changed(noise(3, 3, DEPTH, DEPTH), 2, 0)
    before = correlate(images, kernel)
    after = correlate(changed(images, np.s_[:, 10:], noise()[:, 10:]), kernel)
    np.testing.assert_array_equal(before[:, :10], after[:, :10])


def test_an_infinite_weight_stays_in_its_filter(correlate, noise):
    images, kernel = noise(), changed(noise(3, 3, DEPTH, DEPTH), (1, 1, 3, 4), np.inf)
    np.testing.assert_allclose(correlate(images, kernel), exact(images, kernel), atol=1e-3)


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("side", ["images", "upstream"])
def test_the_filters_gradient_follows_from_its_own_products(noise, picture, side):
    one, other = PICTURES[picture](noise()), changed(noise(), np.s_[0, 12:15, 12:15], 0)
    pair = (one, other) if side == "images" else (other, one)
    found, right = filter_gradient(*pair), exact_gradient(*pair)
    finite = np.isfinite(right)
    size = np.sqrt(exact_gradient(*(np.float64(each) ** 2 for each in pair)))
    assert (abs(found - right)[finite] <= 1e-4 * size[finite]).all()
    assert not np.isfinite(found[~finite]).any()


def test_a_weight_whose_products_are_all_zero_has_no_gradient(noise):
    """Adam would make a full step of any noise there."""
    images, upstream = np.maximum(noise(), 0), noise() * (noise() > 0)
    images[..., :8] *= noise()[..., :8] > 3
    upstream[..., :8] *= noise()[..., :8] > 3
    images[:, 1:, :, 8] = upstream[..., 9] = 0
    found, right = filter_gradient(images, upstream), exact_gradient(images, upstream)
    assert 0.05 < (right == 0).mean() < 0.5
    np.testing.assert_array_equal(found == 0, right == 0)
    np.testing.assert_allclose(found, right, atol=1e-5 * abs(right).max())


def test_the_filters_gradient_of_whole_numbers_is_whole(noise):
    pair = np.round(3 * noise()), np.round(3 * noise())
    np.testing.assert_array_equal(filter_gradient(*pair), exact_gradient(*pair))


@pytest.mark.parametrize("bias", [0.0, 0.1])
def test_relus_and_ties_on_a_plain_background(noise, bias):
    digits = changed(np.zeros((8, 28, 28, 1)), np.s_[:, 11:16, 11:16], abs(noise(8, 5, 5, 1)))
    weights = noise(3, 3, 1, 32) / 9, noise(3, 3, 32, 48) / 9, noise(14, 14, 48), np.full(48, bias)
    results = []
    for dtype in (np.float32, np.float64):
        feeds = {}
        x, first, second, last, offsets = (fed(feeds, dtype(each)) for each in (digits, *weights))
        hidden = tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME") + bias)
        hidden = tf.nn.relu(tf.nn.conv2d(hidden, second, 1, "SAME") + offsets)
        score = tf.nn.max_pool(hidden, 2, 2, "VALID") * last
        results.append(run(tf.gradients(score, [x, second, offsets]), feeds)[0])
    for found, right in zip(*results, strict=True):
        np.testing.assert_allclose(found, right, atol=1e-4 * abs(right).max())
