"""A training step of many kinds of network, under `tf1train run` and on 1.15. Linux only.

    python benchmarks/workloads.py --tf15_python PYTHON [--avx2] [NETWORK ...]
    python benchmarks/workloads.py --costs [--avx2] [NETWORK ...]

The processes take turns. 1.15 runs both as it is installed and with our allocator settings.
--costs compares the first step's time and the peak memory with those of today's own TensorFlow.
"""

import argparse
import contextlib
import json
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from train_speed import AVX2_ONLY, TUNED_MALLOC

SUITE = (
    *("lenet", "mobilenet", "dcgan", "unet", "volumes", "pointnet"),
    *("lstm", "tagger", "transformer", "recommender", "policy", "physics"),
)
OTHERS = (
    *("text_cnn", "translator", "unrolled", "word2vec"),
    *("autoencoder", "graph_network", "wavenet", "atari"),
)
LARGEST_GAIN = 3  # In the mean, so that one network cannot carry the rest.
TRAINER = str(pathlib.Path(__file__).with_name("workloads_trainer.py"))
RUN = (sys.executable, "-m", "tf1train", "run")
# tf1train leaves glibc alone if any such variable is set, and this one changes nothing.
STOCK_MALLOC = {"MALLOC_PERTURB_": "0"}


class Trainer:
    """A process that trains only during its turns."""

    def __init__(self, process: subprocess.Popen[str], log: IO[str]) -> None:
        self._process, self._log = process, log

    def turn(self, network: str, seconds: float) -> list[float]:
        """The seconds of each step, of which there is at least one."""
        assert self._process.stdin and self._process.stdout
        print(network, seconds, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            self._log.seek(0)
            sys.exit(f"{self._process.args!r} failed:\n{self._log.read()[-2000:]}")
        time.sleep(0.02)  # Its threads may still spin, and would take a core from the next turn.
        return json.loads(answer)

    def peak_megabytes(self) -> float:
        status = pathlib.Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextlib.contextmanager
def started(
    launcher: Sequence[str], settings: Mapping[str, str], program: str = TRAINER
) -> Iterator[Trainer]:
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*launcher, program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={**os.environ, **settings},
        ) as process,
    ):
        yield Trainer(process, log)


def median_steps(
    trainers: Sequence[Trainer], network: str, options: argparse.Namespace
) -> list[float]:
    """Each trainer's milliseconds."""
    for trainer in trainers:
        trainer.turn(network, 0)
    times: list[list[float]] = [[] for _ in trainers]
    for _ in range(options.rounds):
        for trainer, found in zip(trainers, times, strict=True):
            found += trainer.turn(network, options.seconds)
    return [1000 * statistics.median(found) for found in times]


def compare_speeds(options: argparse.Namespace, ours: Mapping[str, str]) -> None:
    print("| Network | tf1train, ms | 1.15, ms | Ratio | 1.15 tuned, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    with (
        started(RUN, ours) as new,
        started([options.tf15_python], {}) as old,
        started([options.tf15_python], TUNED_MALLOC) as tuned,
    ):
        for group in [options.networks] if options.networks else [SUITE, OTHERS]:
            gains = []
            for network in group:
                own, *peers = median_steps([new, old, tuned], network, options)
                gains.append([min(peer / own, LARGEST_GAIN) for peer in peers])
                cells = " | ".join(f"{peer:.3g} | {peer / own:.2f}" for peer in peers)
                print(f"| {network} | {own:.3g} | {cells} |", flush=True)
            means = [statistics.geometric_mean(column) for column in zip(*gains, strict=True)]
            print(f"| **Mean** | | | **{means[0]:.2f}** | | **{means[1]:.2f}** |")


def costs_of(
    launcher: Sequence[str], settings: Mapping[str, str], network: str, seconds: float
) -> tuple[float, float]:
    """Seconds from the process's start to the first step's result, and its peak megabytes."""
    start = time.perf_counter()
    with started(launcher, settings) as trainer:
        trainer.turn(network, 0)
        waited = time.perf_counter() - start
        trainer.turn(network, seconds)
        return waited, trainer.peak_megabytes()


def compare_costs(options: argparse.Namespace, ours: Mapping[str, str]) -> None:
    print("| Network | First result, s | Stock, s | Later by | Peak, MB | Stock, MB | Ratio |")
    print("|---|---|---|---|---|---|---|")
    stock = [*RUN, "--stock_kernels"]
    for network in options.networks or SUITE + OTHERS:
        wait, peak = costs_of(RUN, ours, network, options.seconds)
        stock_wait, stock_peak = costs_of(stock, STOCK_MALLOC, network, options.seconds)
        print(
            f"| {network} | {wait:.1f} | {stock_wait:.1f} | {wait - stock_wait:.1f} "
            f"| {peak:.0f} | {stock_peak:.0f} | {peak / stock_peak:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("networks", nargs="*", help=f"any of: {', '.join(SUITE + OTHERS)}")
    parser.add_argument("--tf15_python", help="a Python with TensorFlow 1.15")
    parser.add_argument("--costs", action="store_true", help="measure start-up and memory")
    parser.add_argument("--avx2", action="store_true", help="hold tf1train to AVX2; 1.15 cannot be")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=0.4, help="the shortest turn")
    options = parser.parse_args()
    if unknown := set(options.networks) - {*SUITE, *OTHERS}:
        parser.error(f"there is no network {', '.join(unknown)}; see --help")
    if not options.costs and not options.tf15_python:
        parser.error("give --tf15_python, or --costs")
    compare = compare_costs if options.costs else compare_speeds
    compare(options, AVX2_ONLY if options.avx2 else {})


if __name__ == "__main__":
    main()
