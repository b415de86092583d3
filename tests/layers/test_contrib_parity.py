"""Our layers against what tf.contrib.layers did on TensorFlow 1.15.5."""

import contrib_cases
import golden
import numpy as np
import pytest

from tf1train import layers

RECORDED = golden.read("contrib_layers")


@pytest.mark.parametrize("case", contrib_cases.CASES)
def test_names_collections_and_numbers_match(case):
    ours, theirs = contrib_cases.observe(layers, case), RECORDED[case]
    assert ours["names"] == theirs["names"]
    assert ours["numbers"].keys() == theirs["numbers"].keys()
    for key, expected in theirs["numbers"].items():
        golden.assert_close(ours["numbers"][key], expected)


def test_arguments_and_defaults_match():
    assert contrib_cases.signatures(layers) == RECORDED["signatures"]


def test_initializers_spread_as_contribs():
    spread = contrib_cases.initial_spread(layers)
    np.testing.assert_allclose(spread, RECORDED["initial_spread"], rtol=0.02)
