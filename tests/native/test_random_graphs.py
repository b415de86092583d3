"""Whatever is fed and fetched, and however, a rewritten graph gives what TensorFlow gives."""

import concurrent.futures
import os
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from native_sessions import needs_kernels
from random_graphs import Network, pixels

from tf1train.compat.repairs import layout
from tf1train.native import kernels

pytestmark = needs_kernels
SEEDS = range(int(os.environ.get("TF1TRAIN_TEST_GRAPHS", "24")))
STEPS = 4


def config_for(*, native=False, stock_rewrites=False, grappler=True):
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = not grappler
    if native:
        kernels.use_native_kernels(config)
    if stock_rewrites:
        kernels.use_stock_rewrites(config)
    return config


def imported(graph_def):
    """Unlike the graph that was built, it lets every constant be fed."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def for_stock_kernels(graph_def):
    """They have no NCHW, so it goes between transposes, as on a machine without the library."""
    copy = tf.GraphDef.FromString(graph_def.SerializeToString())
    with tf.Graph().as_default(), mock.patch.object(kernels, "has_pass", lambda: False):
        layout.put_channels_last(copy)
    return imported(copy)


def tensors_to_choose_from(graph):
    def is_plain(op):
        return op._get_control_flow_context() is None and op.type not in ("Switch", "Enter")

    ops = [op for op in graph.get_operations() if is_plain(op) and op.outputs]
    floats = [op.outputs[0] for op in ops if op.outputs[0].dtype == tf.float32]
    maps = [tensor.name for tensor in floats if tensor.shape.rank == 4]
    settings = [op.inputs[1] for op in ops if op.type in ("Pad", "Transpose", "Mean", "Sum")]
    return maps, [tensor.name for tensor in settings if tensor.op.type == "Const"]


def other_setting(value):
    """Paddings, an order or axes, with the same shape of the result or nearly so."""
    if value.ndim == 2:
        return value[:, ::-1]
    return value[[0, 1, 3, 2]] if value.size == 4 else np.roll(value, 1)


def needed(graph, fetches, feeds, past_feeds=False):
    """The feeds that the fetches reach. A partial run also wants those before another feed."""
    found, seen = {}, set()
    waiting = [graph.as_graph_element(name) for name in fetches]
    while waiting:
        each = waiting.pop()
        op = getattr(each, "op", each)
        if each.name in feeds:
            found[each.name] = feeds[each.name]
        if op not in seen and (past_feeds or each.name not in feeds):
            seen.add(op)
            waiting += [*op.inputs, *op.control_inputs]
            if op.type == "Placeholder":
                waiting.append(op.outputs[0])
    return found


def random_step(random, network, graph, reference):
    maps, settings = tensors_to_choose_from(network.results[0].graph)
    feeds = dict(network.feeds)
    fed = [
        *random.choice(maps, random.integers(3)),
        *(s for s in settings if random.random() < 0.1),
    ]
    results = [result.name for result in network.results]
    for name, value in zip(fed, reference.run(fed, network.feeds), strict=True):
        if name in settings:
            feeds[name] = other_setting(value)
        else:
            may_shrink = graph.get_tensor_by_name(name).shape.is_compatible_with(
                (1, *value.shape[1:])
            )
            batch = 1 if may_shrink and random.random() < 0.5 else len(value)
            feeds[name] = pixels(random, (batch, *value.shape[1:]))
            if batch != len(value) and not (name.startswith("Placeholder") and len(fed) == 1):
                # Sums and products broadcast it, but the gradients of what it replaces do not fit.
                results, maps = ([n for n in ns if "gradients" not in n] for ns in (results, maps))
    share = random.choice([0.3, 1])
    fetches = [name for name in results if random.random() < share]
    fetches += list(random.choice(maps, random.integers(0 if fetches else 1, 3)))
    fetches = sorted(set(fetches) - set(feeds)) or [network.results[0].name]
    targets = [name.partition(":")[0] for name in random.choice(maps, random.integers(2))]
    return fetches, targets, needed(graph, fetches + targets, feeds)


def run_whole(session, fetches, targets, feeds):
    return session.run([fetches, targets], feeds)[0]


def run_callable(session, fetches, targets, feeds):
    return session.make_callable([fetches, targets], list(feeds))(*feeds.values())[0]


def run_in_parts(session, fetches, targets, feeds):
    """Each fetch, beginning with the least demanding, gets only the feeds that it needs."""
    feeds = needed(session.graph, fetches, feeds)
    if not feeds or set(feeds) & set(fetches):
        return session.run(fetches, feeds)
    needs = {name: needed(session.graph, [name], feeds, past_feeds=True) for name in fetches}
    handle, values, given = session.partial_run_setup(fetches, list(feeds)), {}, set()
    for name in sorted(fetches, key=lambda name: len(needs[name])):
        new = {tensor: value for tensor, value in needs[name].items() if tensor not in given}
        values[name] = session.partial_run(handle, name, new)
        given.update(new)
    return [values[name] for name in fetches]


def agree(found, wanted, nudged):
    """Rounding may open a ReLU or move a maximum. It then does so for TensorFlow's kernels too."""
    if found.shape != wanted.shape:
        return False
    allowed = 1e-3 * max(abs(wanted).max(initial=0), 1) + 10 * abs(nudged - wanted).max(initial=0)
    return abs(found - wanted).max(initial=0) <= allowed


def nudge(feeds, by=1e-5):
    """Zeros stay zeros, and equal values equal."""
    return {
        name: value * np.float32(1 + by) if np.asarray(value).dtype.kind == "f" else value
        for name, value in feeds.items()
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph(seed, control_flow_v1):
    random = np.random.default_rng(seed)
    with tf.Graph().as_default() as built:
        network = Network(random)
    graph, stock_graph = imported(built.as_graph_def()), for_stock_kernels(built.as_graph_def())
    config = config_for(native=seed % 4 > 0, stock_rewrites=True, grappler=seed % 3 > 0)
    compared = 0
    with (
        concurrent.futures.ThreadPoolExecutor(1) as thread,
        tf.Session(graph=stock_graph, config=config_for(grappler=False)) as reference,
        tf.Session(graph=graph, config=config) as ours,
    ):
        while compared < STEPS:
            try:
                fetches, targets, feeds = random_step(random, network, graph, reference)
                wanted = run_whole(reference, fetches, targets, feeds)
            except tf.OpError:
                continue  # What is fed does not fit, or what is fetched is in the other branch.
            nudged = run_whole(reference, fetches, targets, nudge(feeds))
            run = [run_whole, run_in_parts, run_callable, run_in_parts][compared]
            found = thread.submit(run, ours, fetches, targets, feeds).result(timeout=120)
            # One nudge may miss the ReLU that the rounding has opened.
            for by in (-1e-5, 1e-4, -1e-4):
                if not all(map(agree, found, wanted, nudged)):
                    nudged = run_whole(reference, fetches, targets, nudge(feeds, by))
            if not all(map(agree, found, wanted, nudged)):
                # TensorFlow's own passes cancel two transposes of a program even if one is fed.
                with tf.Session(graph=stock_graph, config=config_for()) as optimised:
                    wanted = run_whole(optimised, fetches, targets, feeds)
                    nudged = run_whole(optimised, fetches, targets, nudge(feeds))
            for name, *values in zip(fetches, found, wanted, nudged, strict=True):
                assert agree(*values), f"{name} by {run.__name__}, with {list(feeds)} fed"
            compared += 1
