"""Common ops and their gradients, under `tf1train run` and on 1.15. Linux only.

    python benchmarks/op_sweep.py --tf15_python PYTHON [--avx2] [WORD ...]

The processes take turns, and the shortest time of each counts. The ratio is 1.15's time over ours.
The exit status is 1 if any case takes over 1.5 times as long as on 1.15.
"""

import argparse
import pathlib
import subprocess
import sys

from train_speed import AVX2_ONLY, TUNED_MALLOC
from workloads import RUN, Trainer, started

RUNNER = str(pathlib.Path(__file__).with_name("op_sweep_runner.py"))
SLOWEST_ALLOWED = 1.5


def cases_with(words: list[str], python: str) -> list[str]:
    listing = subprocess.run([python, RUNNER, "--list"], capture_output=True, text=True)
    if listing.returncode:
        sys.exit(f"{python} could not list the cases:\n{listing.stderr[-2000:]}")
    names = listing.stdout.split()
    return [name for name in names if not words or any(word in name for word in words)]


def shortest_times(runners: list[Trainer], case: str, options: argparse.Namespace) -> list[float]:
    """Each runner's milliseconds."""
    rounds = [
        [min(runner.turn(case, options.seconds)) for runner in runners]
        for _ in range(options.rounds)
    ]
    return [1000 * min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="time only the cases with one in their name")
    parser.add_argument("--tf15_python", required=True, help="a Python with TensorFlow 1.15")
    parser.add_argument("--avx2", action="store_true", help="hold tf1train to AVX2; 1.15 cannot be")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.03, help="the shortest turn")
    options = parser.parse_args()
    cases = cases_with(options.words, options.tf15_python)
    if not cases:
        parser.error(f"no case has {' or '.join(options.words)} in its name")

    print("| Case | tf1train, ms | 1.15, ms | Ratio |\n|---|---|---|---|")
    slow = []
    # With our allocator settings, 1.15 does not lose by its page faults.
    with (
        started(RUN, AVX2_ONLY if options.avx2 else {}, RUNNER) as new,
        started([options.tf15_python], TUNED_MALLOC, RUNNER) as old,
    ):
        for case in cases:
            own, peer = shortest_times([new, old], case, options)
            print(f"| {case} | {own:.3g} | {peer:.3g} | {peer / own:.2f} |", flush=True)
            if own > SLOWEST_ALLOWED * peer:
                slow.append(case)
    if slow:
        sys.exit(f"Over {SLOWEST_ALLOWED} times slower than 1.15: {', '.join(slow)}")


if __name__ == "__main__":
    main()
