"""Training on two hosts: speed beside one host and PyTorch, and DGC's traffic and accuracy.

The hosts are processes in two network namespaces joined by a veth pair, each pinned to one core.
Making those takes root and iproute2. They are removed at the end.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from train_speed import TUNED_MALLOC

from tf1train.summaries.metrics_log import read_metrics

ADDRESSES = ("10.201.0.1", "10.201.0.2")
LINK = "link0"
BATCH_SIZE = 32
WARM_STEPS = 2
TRAIN = (sys.executable, "-m", "tf1train", "train", "--device=cpu")


def ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Network:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._port = 23000

    def bytes_sent(self) -> int:
        """By both hosts, with all headers."""
        links = (
            json.loads(ip("-n", name, "-j", "-s", "link", "show", LINK)) for name in self._names
        )
        return sum(link[0]["stats64"]["tx"]["bytes"] for link in links)

    def addresses(self) -> list[str]:
        self._port += 1
        return [f"{address}:{self._port}" for address in ADDRESSES]

    def run(self, commands: Sequence[Sequence[str]]) -> Iterator[str]:
        """Runs a command on each host, and yields the lines that the first one prints."""
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        cores = sorted(os.sched_getaffinity(0))
        lines = []
        with contextlib.ExitStack() as stack:
            processes = []
            for index, command in enumerate(commands):
                place = ["ip", "netns", "exec", self._names[index]]
                place += ["taskset", "-c", str(cores[index])]
                process = subprocess.Popen(
                    [*place, *command],
                    env=environment | {"GLOO_SOCKET_IFNAME": LINK},
                    stdout=subprocess.DEVNULL if index else subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                stack.enter_context(process)
                stack.callback(process.kill)
                processes.append(process)
            for line in processes[0].stdout or ():
                lines.append(line)
                yield line
            if any(process.wait() for process in processes):
                sys.exit("".join(lines))

    def train(self, hosts: int, *flags: str) -> Iterator[str]:
        cluster = f"--worker_hosts={','.join(self.addresses()[:hosts])}"
        return self.run([[*TRAIN, *flags, cluster, f"--task_index={i}"] for i in range(hosts)])


@contextlib.contextmanager
def private_network() -> Iterator[Network]:
    names = [f"tf1train-{os.getpid()}-{index}" for index in range(2)]
    with contextlib.ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("link", "add", LINK, "netns", names[0], "type", "veth", "peer", LINK, "netns", names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", LINK)
            ip("-n", name, "link", "set", LINK, "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield Network(names)


def median_speed(lines: Iterator[str]) -> float:
    speeds = [float(found[1]) for line in lines if (found := re.search(r"([\d.]+) images/s", line))]
    return statistics.median(speeds[WARM_STEPS:])


def speed(network: Network, arguments: argparse.Namespace) -> None:
    steps = WARM_STEPS + arguments.steps
    flags = ["--synthetic", f"--batch_size={BATCH_SIZE}", f"--max_steps={steps}", "--log_steps=1"]
    # The peer gets the allocator settings that the command gives itself.
    peer = ["env", *(f"{name}={value}" for name, value in TUNED_MALLOC.items())]
    peer += [arguments.peer_python, str(Path(__file__).with_name("scaling_ddp.py"))]
    rounds = []
    for _ in range(arguments.rounds):
        one, two = (median_speed(network.train(hosts, *flags)) for hosts in (1, 2))
        options = [
            f"--leader={network.addresses()[0]}",
            f"--batch_size={BATCH_SIZE}",
            f"--steps={steps}",
        ]
        ddp = median_speed(network.run([[*peer, *options, f"--rank={rank}"] for rank in range(2)]))
        print(
            f"images/s: one host {one:.1f}, two hosts {two:.1f}, PyTorch on two {ddp:.1f}",
            flush=True,
        )
        rounds.append((two / (2 * one), two / ddp))
    efficiency, ratio = map(statistics.median, zip(*rounds, strict=True))
    print(f"Two hosts reach {efficiency:.0%} of twice one host, and {ratio:.2f} times PyTorch.")


def traffic(network: Network, arguments: argparse.Namespace) -> None:
    """Counts between two steps' log lines, which leaves out the first host's initial state."""
    first, last = 3, 23
    flags = ["--synthetic", "--image_size=32", "--stem=7x7", "--batch_size=2", "--log_steps=1"]
    flags += [f"--max_steps={last + 2}", "--learning_rate=0.001"]
    per_step = []
    for optimizer in (
        ["--optimizer=momentum"],
        ["--optimizer=dgc_momentum", "--rampup_begin_step=0", "--rampup_steps=0"],
    ):
        marks = [
            network.bytes_sent()
            for line in network.train(2, *flags, *optimizer)
            if re.search(f"step ({first}|{last})/", line)
        ]
        per_step.append((marks[1] - marks[0]) / (last - first))
    dense, sparse = per_step
    print(
        f"Bytes a step: dense {dense:,.0f}, DGC at 99.9% {sparse:,.0f}: "
        f"{dense / sparse:.0f} times fewer."
    )


def accuracy(network: Network, arguments: argparse.Namespace) -> None:
    steps = arguments.accuracy_steps
    flags = [
        f"--max_steps={steps}",
        "--batch_size=64",
        "--eval_steps=0",
        f"--precision={arguments.precision}",
    ]
    flags += [f"--data_dir={arguments.data_dir}"] if arguments.data_dir else []
    ramp = [f"--rampup_begin_step={steps // 4}", f"--rampup_steps={steps // 4}"]
    for optimizer, extra in (("momentum", []), ("dgc_momentum", ramp)):
        with tempfile.TemporaryDirectory() as folder:
            list(
                network.train(
                    2, *flags, f"--optimizer={optimizer}", *extra, f"--ckpt_save_path={folder}"
                )
            )
            result = read_metrics(Path(folder))[-1]
        print(
            f"{optimizer}: top-1 {result['top1']:.2%} of {result['count']} after {steps} steps",
            flush=True,
        )


def main() -> None:
    parts = {"speed": speed, "traffic": traffic, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument(
        "--peer_python", default=sys.executable, help="An interpreter with PyTorch."
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=5, help="Timed steps in each round.")
    parser.add_argument("--data_dir", help="All of Fashion-MNIST. By default, the sample.")
    parser.add_argument("--accuracy_steps", type=int, default=400, help="Half are at 99.9%%.")
    parser.add_argument("--precision", default="float32", help="For the accuracy runs.")
    arguments = parser.parse_args()
    with private_network() as network:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](network, arguments)


if __name__ == "__main__":
    main()
