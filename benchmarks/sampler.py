"""Times the CPU sampler through Session.run, against PyTorch and a plain copy.

    python benchmarks/sampler.py --peer_python=/path/to/python-with-torch

The two take turns, and each figure is the median of all rounds. PyTorch gets the faster of its two
layouts for each figure, and an allocator that keeps its memory, as TensorFlow's does.
"""

import argparse
import collections
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from sampler_cases import HEADING, SHAPES, Shape, make_inputs, row, torch_passes

THREADS = len(os.sched_getaffinity(0))
Passes = dict[str, Callable[[], Any]]


def time_all(passes: Passes, seconds: float) -> dict[str, list[float]]:
    """The milliseconds of each call, after one call to warm up."""
    times: dict[str, list[float]] = collections.defaultdict(list)
    for name, call in passes.items():
        call()
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline or not times[name]:
            call()
            times[name].append((time.perf_counter() - start) * 1e3)
    return times


def serve_peer(seconds: float) -> None:
    import torch

    torch.set_num_threads(THREADS)

    @functools.lru_cache(maxsize=1)
    def passes_for(shape: Shape) -> Passes:
        images, theta, grad = map(torch.from_numpy, make_inputs(shape))
        return torch_passes(images, theta, grad, shape)

    print(torch.__version__, flush=True)
    for line in sys.stdin:
        times = time_all(passes_for(Shape.parse(line)), seconds)
        # OpenMP's threads spin for a while, and would take a core from the next turn.
        time.sleep(0.03)
        print(json.dumps(times), flush=True)


def our_passes(shape: Shape, impl: str) -> Passes:
    import tensorflow.compat.v1 as tf

    import tf1train

    with tf.Graph().as_default():
        # Variables, because the graph optimiser would work out the result of constants in advance.
        images, theta, grad = inputs = [tf.Variable(array) for array in make_inputs(shape)]
        output = tf1train.spatial_transformer(images, theta, [shape.out_side] * 2, impl=impl)
        both = [output, *tf.gradients(output, [images, theta], grad)]
        # One op at a time, each on all cores, as in PyTorch.
        config = tf.ConfigProto(intra_op_parallelism_threads=THREADS)
        config.inter_op_parallelism_threads = -1
        session = tf.Session(config=config)
        session.run([variable.initializer for variable in inputs])
    return {"forward": lambda: session.run(output), "both": lambda: session.run(both)}


def compare(options: argparse.Namespace) -> None:
    from tf1train.cli.runtime import load_tensorflow

    keep_memory = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}
    with subprocess.Popen(
        [options.peer_python, __file__, "--serve", f"--seconds={options.seconds}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | keep_memory,
    ) as peer:
        assert peer.stdin and peer.stdout
        load_tensorflow()
        if not (version := peer.stdout.readline().strip()):
            sys.exit("--peer_python must be a Python that has PyTorch.")
        print(f"PyTorch {version}, {THREADS} threads. {HEADING}")
        for shape in options.shape or SHAPES:
            passes = our_passes(shape, options.impl)
            times: dict[str, list[float]] = collections.defaultdict(list)
            for _ in range(options.rounds):
                print(shape, file=peer.stdin, flush=True)
                theirs = json.loads(peer.stdout.readline())
                for name, found in (theirs | time_all(passes, options.seconds)).items():
                    times[name] += found
            print(row(shape, {name: statistics.median(t) for name, t in times.items()}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer_python", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--shape", type=Shape.parse, action="append", help="as 32,224,3,224")
    parser.add_argument("--impl", choices=["native", "reference"], default="native")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each figure in a round")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve_peer(options.seconds)
    else:
        compare(options)


if __name__ == "__main__":
    main()
