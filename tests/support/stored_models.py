"""The models that record_models.py wrote on TensorFlow 1.15, and small graphs made on the spot."""

import pathlib

import numpy as np
import tensorflow.compat.v1 as tf

MODELS = pathlib.Path(__file__).parents[1] / "golden/tf1/models"


def recorded(name):
    """Its inputs and its outputs."""
    with np.load(MODELS / f"{name}.npz") as arrays:
        return [
            {key.removeprefix(kind): arrays[key] for key in arrays if key.startswith(kind)}
            for kind in ("in/", "out/")
        ]


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert found[name].shape == array.shape
        if array.dtype.kind == "S":
            assert found[name].tolist() == array.tolist()
        else:
            assert found[name].dtype == array.dtype
            np.testing.assert_allclose(found[name], array, atol=1e-4, err_msg=name)


def written(folder, build, name="graph.pb"):
    """The file of what `build()` makes, with TensorFlow 1's loops and branches."""
    was_on = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            build()
    finally:
        if was_on:
            tf.enable_control_flow_v2()
    tf.io.write_graph(graph, str(folder), name, as_text=name.endswith("txt"))
    return folder / name
