"""Runs functions in processes of their own, since nothing else can end a hang on a GPU."""

import contextlib
import logging
import multiprocessing
import os
import re
import signal
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import connection, forkserver
from pathlib import Path
from typing import Any

from tf1train import runtime

# An orphan ends itself this long after its time is up.
_GRACE_SECONDS = 10
# TensorFlow's errors go on for many lines after this one.
_RAISED = re.compile(r"^(?:[\w.]+\.)?(\w+Error: .*)", re.MULTILINE)


class Failure(Exception):
    """A process raised an error, crashed or ran out of time."""

    def __init__(self, summary: str, log: str = "") -> None:
        super().__init__(summary)
        self.log = log


def run_command(
    command: Sequence[str], folder: Path, settings: dict[str, str], timeout: float
) -> None:
    """In `folder`, which also takes its temporary files. Ends all that the command has started."""
    environment = os.environ | settings | {"TMPDIR": str(folder)}
    log, status = folder / "log", None
    with log.open("wb") as file:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(timeout)
    finally:
        if status is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status is None:
        raise Failure(f"no result within {timeout:g} s", _text(log))
    if status:
        errors = _RAISED.findall(_text(log)) or [_last_line(log)]
        raise Failure(f"ended with status {status}. {errors[-1]}".strip(), _text(log))


def run_together(jobs: Sequence[Callable[[], Any]], timeout: float) -> list[Any]:
    """The jobs' results. The first failure ends the others."""
    # The server has imported TensorFlow, so that each process starts at once, but opens no GPU.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow.compat.v1"])
    with runtime.muted_stderr():
        forkserver.ensure_running()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tf1train-")))
        waiting = {}
        for index, job in enumerate(jobs):
            reader, writer = context.Pipe(duplex=False)
            log = folder / f"{index}.log"
            process = context.Process(target=_serve, args=(job, writer, log, timeout))
            with writer:
                process.start()
            for end in (reader.close, process.join, process.kill):
                stack.callback(end)
            waiting[reader] = index, process, log
        deadline, results = time.monotonic() + timeout, {}
        while waiting:
            if not connection.wait(list(waiting), max(deadline - time.monotonic(), 0)):
                logs = "".join(_text(log) for _, _, log in waiting.values())
                raise Failure(f"no result within {timeout:g} s", logs)
            reader = next(each for each in waiting if each.poll())
            index, process, log = waiting.pop(reader)
            try:
                results[index] = reader.recv()
            except EOFError:
                process.join(_GRACE_SECONDS)
                summary = f"crashed with status {process.exitcode}. {_last_line(log)}"
                raise Failure(summary.strip(), _text(log)) from None
            if isinstance(results[index], Failure):
                raise Failure(str(results[index]), _text(log))
        return [results[index] for index in range(len(jobs))]


def _text(log: Path) -> str:
    """A process that is slow to start has not made it yet."""
    return log.read_text(errors="replace") if log.exists() else ""


def _last_line(log: Path) -> str:
    return _text(log).strip().rpartition("\n")[2]


def _serve(
    job: Callable[[], Any], results: connection.Connection, log: Path, timeout: float
) -> None:
    signal.setitimer(signal.ITIMER_REAL, timeout + _GRACE_SECONDS)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # A job keeps its files beside the log, where they are removed even if it is killed.
    tempfile.tempdir = str(log.parent)
    runtime.tune_process()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    try:
        results.send(job())
    except Exception as error:
        os.write(2, traceback.format_exc().encode(errors="replace"))
        results.send(Failure(runtime.cause_of(error)))
    # Interpreter shutdown would wait for TensorFlow's threads, a server's among them.
    os._exit(0)
