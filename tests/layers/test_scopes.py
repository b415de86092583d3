import concurrent.futures

import pytest

from tf1train import layers


@layers.add_arg_scope
def options(first=0, second=0):
    return first, second


def test_the_call_wins_over_the_inner_scope_and_that_over_the_outer():
    with layers.arg_scope([options], first=1, second=1):
        with layers.arg_scope([options], second=2) as inner:
            assert (options(), options(first=3)) == ((1, 2), (3, 2))
        assert options() == (1, 1)
    with layers.arg_scope(inner):
        assert options() == (1, 2)


def test_a_scope_ends_with_an_error_and_stays_in_its_thread():
    with pytest.raises(KeyError), layers.arg_scope([options], first=1):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            assert pool.submit(options).result() == (0, 0)
        raise KeyError
    assert options() == (0, 0)


def test_an_unknown_argument_is_not_dropped():
    with layers.arg_scope([options], third=1), pytest.raises(TypeError, match="third"):
        options()


@pytest.mark.parametrize(
    ("target", "error"), [([print], ValueError), (options, TypeError), ({}, ValueError)]
)
def test_misuse_raises(target, error):
    with pytest.raises(error, match="arg_scope"), layers.arg_scope(target, first=1):
        pass
