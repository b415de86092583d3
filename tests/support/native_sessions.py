"""Sessions with the native kernels, and a look at which ops they ran."""

import collections
import pathlib

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close

from tf1train import native
from tf1train.native import kernels

_FLAGS = pathlib.Path("/proc/cpuinfo").read_text().split() if native.LIBRARY.exists() else []
SETS = [name for name, flag in (("avx512", "avx512vl"), ("avx2", "avx2")) if flag in _FLAGS]
needs_kernels = pytest.mark.skipif(not SETS, reason="needs the native library and AVX2")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _traced(fetches, feeds, threads=1, native=True):
    config = tf.ConfigProto(device_count={"GPU": 0})
    trace, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
    config.intra_op_parallelism_threads = threads
    with tf.Session(config=kernels.use_native_kernels(config) if native else config) as session:
        session.run(tf.global_variables_initializer())
        values = session.run(fetches, feeds, options, trace)
    return values, [node for part in trace.partition_graphs for node in part.node]


def run(fetches, feeds=None, threads=1, native=True, inner=True):
    """The values, and how often each type of op ran: with `inner`, in a fused op too."""
    values, nodes = _traced(fetches, feeds, threads, native)
    return values, collections.Counter(node.op for node in (with_fused(nodes) if inner else nodes))


def same_as_stock(fetches, feeds, tolerance=1e-4):
    found, ops = run(fetches, feeds)
    for each, wanted in zip(found, run(fetches, feeds, native=False)[0], strict=True):
        assert_close(each, wanted, tolerance)
    return ops


def nodes_that_ran(fetches, feeds):
    return _traced(fetches, feeds)[1]


def with_fused(nodes):
    """These nodes, and those that the fused ops among them stand for."""
    fused = [node.attr["nodes"].list.s for node in nodes if node.op == "Tf1trainFused"]
    return [*nodes, *(tf.NodeDef.FromString(each) for inner in fused for each in inner)]


def fed(feeds, value, known=None):
    """A placeholder for `value`, which a constant would let TensorFlow compute beforehand."""
    tensor = tf.placeholder(value.dtype, known or value.shape)
    feeds[tensor] = value
    return tensor
