"""Reads tests/golden, and gives variables the values that its outputs were recorded with."""

import json
import pathlib
import runpy

import numpy as np
import tensorflow.compat.v1 as tf

FOLDER = pathlib.Path(__file__).resolve().parents[1] / "golden"
_values = runpy.run_path(str(FOLDER / "values.py"))
weight, pixels = _values["weight"], _values["pixels"]


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def assign(session, variables, values=None):
    """Initialises `variables` from `values`, by default with the golden ones."""
    if values is None:
        values = {v.op.name: weight(v.op.name, v.shape.as_list()) for v in variables}
    feeds = {v.initializer.inputs[1]: values[v.op.name] for v in variables}
    session.run([v.initializer for v in variables], feeds)


def assert_close(actual, expected, tolerance=1e-4):
    """Equal in shape, and in value within `tolerance` of the largest expected one."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def unoptimised_session(config=None):
    """For graphs that run once, where Grappler would take longer than the run."""
    config = config or tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.Session(config=config)
