import numpy as np
import pytest

from tf1train.data.order import EpochOrder, permutation, scramble, uniforms


def test_scramble_is_splitmix64():
    # The generator's published first outputs from the state 0.
    states = np.array([0, 0x9E3779B97F4A7C15], np.uint64)
    assert scramble(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_the_stream_of_old_runs_does_not_change():
    assert permutation(8, seed=3, epoch=2).tolist() == [5, 4, 2, 0, 3, 6, 7, 1]
    assert uniforms(np.array([5]), 2, seed=3).round(6).tolist() == [[0.826521, 0.658529]]


@pytest.mark.parametrize("count", [1, 2, 7, 255, 256, 257, 65_537, 262_145, 1_048_577])
def test_an_epoch_holds_each_example_once(count):
    indices = EpochOrder(count, group_size=1, seed=-5).indices(np.arange(3 * count, 4 * count))
    assert (np.bincount(indices, minlength=count) == 1).all()


def test_epochs_and_seeds_differ():
    orders = {tuple(permutation(50, seed=s, epoch=e)) for s in range(3) for e in range(3)}
    assert len(orders) == 9


def test_uniforms_are_flat_and_independent():
    values = uniforms(np.arange(20_000), 4, seed=0)
    assert np.abs(np.histogram(values, 10, (0, 1))[0] / 8000 - 1).max() < 0.05
    lagged = np.hstack([values[1:], values[:-1]])
    assert np.abs(np.corrcoef(lagged.T) - np.eye(8)).max() < 0.03
