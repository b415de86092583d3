"""The parts of the check, and what counts as right."""

import contextlib
import dataclasses
import functools
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf1train.doctor import jobs, unmodified
from tf1train.doctor.jobs import Mode
from tf1train.doctor.processes import Failure, run_together
from tf1train.ops import sampler

# The largest relative difference from the CPU.
_TRAINING_LIMITS = {"float32": 0.005, "float16": 0.05, "bfloat16": 0.1}
# Rounding may change which entries are the largest.
_COMPRESSED_LIMIT = 0.05
_SAMPLER_LIMITS = {"float32": 1e-3, "float64": 1e-9, "float16": 0.005, "bfloat16": 0.02}


class Outcome(NamedTuple):
    part: str
    # "ok", "FAILED" or "skipped".
    verdict: str
    detail: str
    seconds: float = 0
    speed: float | None = None
    # What the process of a failed part wrote.
    log: str = ""


class Check:
    """On `gpus` GPUs, or on two logical CPU devices if that is 0. Each process gets `timeout`."""

    def __init__(self, gpus: int, timeout: float) -> None:
        self._device, self._count = ("gpu", gpus) if gpus else ("cpu", 2)
        self._timeout = timeout
        self._references: dict[Mode, list[np.ndarray]] = {}
        # ResNet-18's input and batch for each tower, and the seconds for which it is timed.
        self.side, self.batch_size, self._seconds = (224, 64, 5.0) if gpus else (32, 16, 1.0)

    def modes(self) -> dict[str, Mode]:
        shared = Mode(self._count, self._device)
        copies = dataclasses.replace(shared, variable_update="replicated")
        changes: dict[str, tuple[Mode, dict[str, Any]]] = {
            "one tower": (shared, {"towers": 1}),
            "parameter_server": (shared, {}),
            "replicated, nccl": (copies, {"all_reduce": "nccl"}),
            "replicated, hierarchical": (copies, {"all_reduce": "hierarchical"}),
            "replicated, cpu": (copies, {"all_reduce": "cpu"}),
            "sync_batch_norm": (shared, {"sync_batch_norm": True}),
            "freeze_batch_norm": (shared, {"freeze_batch_norm": True}),
            "float16": (copies, {"precision": "float16"}),
            "bfloat16": (shared, {"precision": "bfloat16"}),
            "xla": (shared, {"xla": True}),
            "dgc_momentum": (copies, {"optimizer": "dgc_momentum"}),
            "two hosts": (copies, {"hosts": 2, "towers": max(self._count // 2, 1)}),
        }
        return {name: dataclasses.replace(mode, **new) for name, (mode, new) in changes.items()}

    def results(self) -> Iterator[Outcome]:
        """Compares each mode with the CPU, and then the sampler with its reference."""
        for name, mode in self.modes().items():
            if mode.all_reduce == "nccl" and (self._device == "cpu" or self._count == 1):
                yield Outcome(name, "skipped", "needs two GPUs")
            else:
                yield _attempt(name, functools.partial(self._compare_training, mode))
        if sampler.why_not_native():
            yield Outcome("sampler", "skipped", "its kernels cannot run: see below")
        else:
            yield _attempt("sampler", self._compare_sampler)

    def old_programs(self) -> Iterator[Outcome]:
        """Compares what a program computes under `tf1train run` with the CPU's stock kernels."""
        for name, part in unmodified.PARTS.items():
            if reason := unmodified.why_skipped(part, self._device):
                yield Outcome(name, "skipped", reason)
            else:
                yield _attempt(name, functools.partial(self._compare_program, part))

    def scaling(self) -> Iterator[Outcome]:
        """The speed of one tower, and of 2, 4 and so on up to all, in both ways of updating."""
        counts = sorted({min(1 << power, self._count) for power in range(self._count + 1)})
        alone = None
        for count in counts:
            for update in ("parameter_server", "replicated")[: 1 if count == 1 else 2]:
                mode = Mode(count, self._device, variable_update=update)
                name = f"{count} towers, {update}" if count > 1 else "1 tower"
                outcome = _attempt(name, functools.partial(self._measure, mode, alone))
                alone = outcome.speed if count == 1 else alone
                yield outcome

    def _compare_training(self, mode: Mode) -> tuple[str, None]:
        addresses = _free_addresses(mode.hosts)
        hosts = [functools.partial(jobs.train, mode, addresses, i) for i in range(mode.hosts)]
        first, *others = run_together(hosts, self._timeout)
        plain = mode.on_the_cpu()
        if plain not in self._references:
            self._references[plain] = self._run(jobs.train, plain)
        wanted = self._references[plain]
        # The other hosts show the losses of other towers, but must have the same variables.
        worst = max([_difference(first, wanted), *(_difference(o[1:], wanted[1:]) for o in others)])
        compressed = mode.optimizer == "dgc_momentum"
        limit = _COMPRESSED_LIMIT if compressed else _TRAINING_LIMITS[mode.precision]
        return _judge(worst, limit, "the CPU"), None

    def _compare_sampler(self) -> tuple[str, None]:
        found = self._run(jobs.sample, self._device, "native", list(_SAMPLER_LIMITS))
        wanted = self._run(jobs.sample, "cpu", "reference", list(_SAMPLER_LIMITS))
        details = {
            dtype: _judge(_difference(found[dtype], wanted[dtype]), limit, f"the {dtype} reference")
            for dtype, limit in _SAMPLER_LIMITS.items()
        }
        return details["float32"], None

    def _compare_program(self, part: str) -> tuple[str, None]:
        found, wanted = unmodified.found_and_wanted(part, self._device, self._timeout)
        differences = {name: _difference([found[name]], [wanted[name]]) for name in wanted}
        worst = max(differences, key=differences.__getitem__)
        return _judge(differences[worst], _TRAINING_LIMITS["float32"], f"the CPU in {worst}"), None

    def _measure(self, mode: Mode, alone: float | None) -> tuple[str, float]:
        speed = self._run(jobs.images_per_second, mode, self.side, self.batch_size, self._seconds)
        detail = f"{speed:,.0f} images/s"
        if alone:
            detail += (
                f", {speed / alone:.2f} times one tower's, {speed / alone / mode.towers:.0%} each"
            )
        return detail, speed

    def _run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        return run_together([functools.partial(job, *arguments)], self._timeout)[0]


def _attempt(name: str, part: Callable[[], tuple[str, float | None]]) -> Outcome:
    began = time.monotonic()
    try:
        detail, speed = part()
    except Failure as failure:
        return Outcome(name, "FAILED", str(failure), time.monotonic() - began, log=failure.log)
    return Outcome(name, "ok", detail, time.monotonic() - began, speed)


def _difference(found: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> float:
    """The largest over the arrays, each relative to its norm. A NaN counts as infinite."""
    ratios = [
        np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30)
        for a, b in zip(found, wanted, strict=True)
    ]
    return float(np.nan_to_num(np.max(ratios), nan=np.inf))


def _judge(difference: float, limit: float, source: str) -> str:
    text = f"differs from {source} by {difference:.1e} (limit {limit:g})"
    if difference > limit:
        raise Failure(text)
    return text


def _free_addresses(hosts: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        count = hosts if hosts > 1 else 0
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in free]
