"""The sampler in float64 NumPy, by another route: a dense tent of weights over each whole axis."""

import dataclasses
import functools

import ml_dtypes
import numpy as np

DTYPES = {
    "float32": np.float32,
    "float64": np.float64,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
}
MODES = [
    *((padding, corners) for padding in ("zeros", "border", "reflection") for corners in (0, 1)),
    ("legacy", 0),
]
HOSTILE = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e30, 2.0**31, -(2.0**31), 2.0**24, 1e9]


@dataclasses.dataclass
class Case:
    images: np.ndarray
    coordinates: np.ndarray
    grad: np.ndarray
    padding: str = "zeros"
    align_corners: bool = False

    @property
    def affine(self):
        return self.coordinates.ndim == 3

    @property
    def out_size(self):
        return self.grad.shape[1:3]

    def __str__(self):
        return (
            f"{self.images.dtype} {self.images.shape} -> {self.out_size}, {self.padding}, "
            f"align_corners={self.align_corners}, affine={self.affine}"
        )


def random_case(
    seed, shape=(2, 6, 7, 3), out_size=(5, 4), dtype="float32", mode=MODES[0], affine=True
):
    """A case that reaches well past the edges. Samples on a kink get no gradient."""
    random = np.random.RandomState(seed)
    batch, _, _, channels = shape
    if affine:
        coordinates = np.eye(2, 3) + random.uniform(-0.9, 0.9, (batch, 2, 3))
    else:
        reach = np.where(random.rand(batch, *out_size, 1) < 0.8, 1.2, 6)
        coordinates = random.uniform(-1, 1, (batch, *out_size, 2)) * reach
    case = Case(
        random.standard_normal(shape).astype(DTYPES[dtype]),
        coordinates.astype(np.float64 if dtype == "float64" else np.float32),
        random.standard_normal((batch, *out_size, channels)).astype(DTYPES[dtype]),
        mode[0],
        bool(mode[1]),
    )
    case.grad[_on_a_kink(case)] = 0
    return case


def hostile_case(seed, **arguments):
    """NaN, infinite and huge coordinates among ordinary ones."""
    case = random_case(seed, **arguments)
    random = np.random.RandomState(seed)
    chosen = random.rand(*case.coordinates.shape) < 0.25
    case.coordinates[chosen] = random.choice(HOSTILE, chosen.sum())
    return case


def _points(case):
    """The output's homogeneous coordinates, [height, width, 3]."""

    def along(side):
        if case.padding == "legacy":
            return np.linspace(-1, 1, side)
        if case.align_corners:
            return np.linspace(-1, 1, side) if side > 1 else np.zeros(1)
        return (np.arange(side) + 0.5) / side * 2 - 1

    x, y = np.meshgrid(along(case.out_size[1]), along(case.out_size[0]))
    return np.stack([x, y, np.ones_like(x)], -1)


def _positions(case, axis):
    """Pixel positions along x (0) or y (1), their derivative, and the axis's length."""
    grid = case.coordinates.astype(np.float64)
    if case.affine:
        grid = np.einsum("nij,hwj->nhwi", grid, _points(case))
    side = case.images.shape[2 - axis]
    if case.align_corners:
        return (grid[..., axis] + 1) / 2 * (side - 1), (side - 1) / 2, side
    return ((grid[..., axis] + 1) * side - 1) / 2, side / 2, side


def _on_a_kink(case):
    positions = [_positions(case, axis)[0] for axis in (0, 1)]
    return np.logical_or(*(np.abs(p - np.round(p)) < 1e-3 for p in positions))


def _tents(case, axis):
    """Each pixel's weight in each sample, and its derivative by the coordinate."""
    position, derivative, side = _positions(case, axis)
    alive = position < side - 1 if case.padding == "legacy" else np.ones_like(position)
    if case.padding == "reflection":
        low, length = (0, side - 1) if case.align_corners else (-0.5, side)
        laps, rest = np.divmod(position - low, length or 1)
        position = low + np.where(laps % 2, length - rest, rest)
        derivative = derivative * np.where(laps % 2, -1, 1)
    if case.padding != "zeros":
        derivative = derivative * ((position > 0) & (position < side - 1))
        position = position.clip(0, side - 1)
    alive = (alive * (side > 1 or case.padding != "legacy"))[..., None]
    distance = position[..., None] - np.arange(side)
    slope = -np.sign(distance) * (np.abs(distance) < 1) * np.asarray(derivative)[..., None]
    return (1 - np.abs(distance)).clip(0) * alive, slope * alive


def expected(case):
    """The output, and the gradients of the images and of the coordinates."""
    (x, dx), (y, dy) = _tents(case, 0), _tents(case, 1)
    images, grad = case.images.astype(np.float64), case.grad.astype(np.float64)
    einsum = functools.partial(np.einsum, optimize=("greedy", 2**30) if grad.size else False)
    blend = functools.partial(einsum, "nyxc,nhwy,nhwx->nhwc", images)
    of_grid = np.stack([(blend(y, dx) * grad).sum(-1), (blend(dy, x) * grad).sum(-1)], -1)
    return (
        blend(y, x),
        einsum("nhwc,nhwy,nhwx->nyxc", grad, y, x),
        np.einsum("nhwi,hwj->nij", of_grid, _points(case)) if case.affine else of_grid,
    )


def assert_matches(case, results):
    """Compares the three results with `expected`, each to the precision of its own type."""
    names = ("output", "images' gradient", "coordinates' gradient")
    for name, actual, wanted in zip(names, results, expected(case), strict=True):
        assert actual.shape == wanted.shape, f"{name} of {case}"
        rounding = float(ml_dtypes.finfo(actual.dtype).eps) * 0.51
        actual = actual.astype(np.float64)
        if name == "output" and case.padding == "legacy":
            # It jumps to 0 at the last pixel.
            actual = np.where(_on_a_kink(case)[..., None], wanted, actual)
        scale = max(np.abs(wanted).max(initial=0), 1)
        slack = (1e-12 if case.images.dtype == np.float64 else 4e-5) * scale
        np.testing.assert_allclose(
            actual, wanted, rtol=rounding, atol=slack, equal_nan=False, err_msg=f"{name} of {case}"
        )


def assert_tamed(case, results):
    """What a hostile case must give: finite numbers, and zeros where a coordinate is not finite."""
    output = results[0].astype(np.float64)
    assert all(np.isfinite(result.astype(np.float64)).all() for result in results), str(case)
    assert np.abs(output).max() <= np.abs(case.images.astype(np.float64)).max() * 1.01
    lost = ~np.isfinite(case.coordinates).all(axis=(1, 2) if case.affine else -1)
    assert not output[lost].any(), str(case)
    assert not results[2][lost].any(), str(case)
