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

import sampler_cases as cases
from train_speed import AVX2_ONLY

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
    def passes_for(line: str) -> Passes:
        name, sizes = line.split(maxsplit=1)
        shape, mode = cases.Shape.parse(sizes), cases.MODES[name]
        images, coordinates, grad = map(torch.from_numpy, cases.make_inputs(shape, mode))
        return cases.torch_passes(images, coordinates, grad, shape, mode)

    print(torch.__version__, flush=True)
    for line in sys.stdin:
        times = time_all(passes_for(line), seconds)
        # OpenMP's threads spin for a while, and would take a core from the next turn.
        time.sleep(0.03)
        print(json.dumps(times), flush=True)


def our_passes(shape: cases.Shape, mode: cases.Mode, impl: str) -> Passes:
    import tensorflow.compat.v1 as tf

    import tf1train

    keywords: dict[str, Any] = {"interpolation": mode.interpolation, "impl": impl}
    if mode.padding in cases.LEGACIES:
        keywords["legacy"] = mode.padding == "legacy" or mode.padding
    else:
        keywords |= {"padding": mode.padding, "align_corners": mode.align_corners}
        keywords["coordinates"] = "pixels" if mode.pixels else "normalized"
    with tf.Graph().as_default():
        # Variables, because the graph optimiser would work out the result of constants in advance.
        images, where, grad = inputs = [tf.Variable(a) for a in cases.make_inputs(shape, mode)]
        if mode.map in ("grid", "points"):
            output = tf1train.grid_sample(images, where, **keywords)
        else:
            output = tf1train.spatial_transformer(images, where, [shape.out_side] * 2, **keywords)
        both = [output, *tf.gradients(output, [images, where], grad)]
        # One op at a time, each on all cores, as in PyTorch.
        config = tf.ConfigProto(intra_op_parallelism_threads=THREADS)
        config.inter_op_parallelism_threads = -1
        session = tf.Session(config=config)
        session.run([variable.initializer for variable in inputs])
    return {"forward": lambda: session.run(output), "both": lambda: session.run(both)}


def compare(options: argparse.Namespace) -> None:
    from tf1train.runtime import load_tensorflow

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
        print(f"PyTorch {version}, {THREADS} threads. {cases.HEADING}")
        for shape, mode in cases.chosen_cases(options):
            passes = our_passes(shape, cases.MODES[mode], options.impl)
            times: dict[str, list[float]] = collections.defaultdict(list)
            for _ in range(options.rounds):
                print(mode, shape, file=peer.stdin, flush=True)
                theirs = json.loads(peer.stdout.readline())
                for name, found in (theirs | time_all(passes, options.seconds)).items():
                    times[name] += found
            medians = {name: statistics.median(found) for name, found in times.items()}
            print(cases.row(shape, mode, medians), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer_python", default=sys.executable, help="a Python with PyTorch")
    cases.add_arguments(parser)
    parser.add_argument("--impl", choices=["native", "reference"], default="native")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each figure in a round")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.update(AVX2_ONLY if options.avx2 else {})
    if options.serve:
        serve_peer(options.seconds)
    else:
        compare(options)


if __name__ == "__main__":
    main()
