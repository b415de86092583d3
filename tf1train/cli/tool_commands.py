"""`run`, `build-op` and `doctor`. Each imports what only it needs, so that `run` starts quickly."""

import dataclasses
import os
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import tf1train
from tf1train import native, runtime
from tf1train.cli.flags import Flags, Line
from tf1train.compat import extra
from tf1train.compat.project import launching, python_line
from tf1train.compat.python2 import mode
from tf1train.errors import OptionError, UserError
from tf1train.io.text import printable
from tf1train.recipe.declaring import Group, Option, option

if TYPE_CHECKING:
    from tf1train.doctor.installation import Finding
    from tf1train.doctor.report import Report


@dataclasses.dataclass(frozen=True)
class _Running(Group):
    heading = "Flags"
    check: bool = option(False, "Run none of it, and list the missing packages and names.")
    python2: bool = option(False, "Read the program's own files as Python 2.")
    stock_kernels: bool = option(False, "On the CPU, use TensorFlow's kernels instead of ours.")
    tf32: bool = option(False, "Let a GPU round float32 products to TF32, which is faster.")


@dataclasses.dataclass(frozen=True)
class _Checks(Group):
    heading = "Flags"
    strict: bool = option(False, "Also fail if something works only through a slower fallback.")
    gpu_check: bool = option(
        False,
        "Train in each mode and run an old program on the GPUs, compare with the CPU, and measure "
        "the scaling. It takes a few minutes. The part with two hosts briefly opens two ports "
        "without authentication.",
    )
    gpu_check_timeout: float = option(180.0, "Seconds for each part of --gpu_check.", minimum=0.01)
    gpu_check_report: str = option("tf1train-gpu-check.txt", "Where --gpu_check writes its report.")


def _run(line: Line) -> int:
    switches, program = python_line.parse(line.arguments)
    if program in ([], ["-c"], ["-m"]):
        raise OptionError("Name the program, as in `tf1train run train.py --its_own_flag=1`.")
    if late := [switch for switch in switches if switch.startswith("--")]:
        raise OptionError(f"Put {late[0]} before Python's switches.")
    extra.require()
    if line.python2:
        mode.turn_on()
    if line.check:
        return _check(program)
    if line.stock_kernels:
        os.environ[native.CHOICE] = native.STOCK
    if line.tf32:
        runtime.allow_tf32()
    runtime.keep_float32()
    return launching.launch(line.arguments)


def _check(words: list[str]) -> int:
    from tf1train.compat.checking import report

    lines, problems = report.report(words)
    print("\n".join(map(printable, lines)))
    return 1 if problems else 0


def _build_op(line: Line) -> None:
    from tf1train.native.build_op import build_op

    if not line.output:
        raise OptionError("Name the library, as in `tf1train build-op a.cc a.cu --output=a.so`.")
    ops = build_op([Path(name) for name in line.arguments], Path(line.output), line.passed_on)
    print(f"Wrote {printable(line.output)}. Its ops: {', '.join(ops) or 'none'}.")


def _doctor(line: Line) -> None:
    from tf1train.doctor.report import Report

    report = Report(Path(line.gpu_check_report) if line.gpu_check else None)
    # A check that was interrupted has something to report too.
    try:
        findings = _examine(line, report)
    finally:
        report.write()
    if failed := [f.topic for f in findings if f.broken or (f.fix and line.strict)]:
        raise UserError(f"These checks failed: {'; '.join(failed)}.")


def _examine(line: Line, report: "Report") -> list["Finding"]:
    from tf1train.doctor import installation

    report.say(f"{'tf1train':<16}{tf1train.__version__}")
    report.say(f"{'Python':<16}{platform.python_version()} on {platform.platform(terse=True)}")
    findings = _shown(installation.devices(), report)
    # Before this process opens a GPU, since some admit only one process at a time.
    if line.gpu_check:
        findings += _gpu_check(line.gpu_check_timeout, report)
    findings += _shown(installation.software(), report)
    fixes = list(dict.fromkeys(finding.fix for finding in findings if finding.fix))
    report.say("\nTo fix:" if fixes else "\nNothing to fix.")
    for fix in fixes:
        report.say(f"- {fix}")
    return findings


def _shown(findings: Iterable["Finding"], report: "Report") -> list["Finding"]:
    findings = list(findings)
    for finding in findings:
        report.say(f"{finding.topic:<16}{finding.text}")
    return findings


def _gpu_check(timeout: float, report: "Report") -> list["Finding"]:
    """Prints each row as it comes, and returns the failures."""
    from tf1train.doctor.check import Check
    from tf1train.doctor.installation import Finding
    from tf1train.towers.devices import visible_gpus

    gpus = visible_gpus()
    check = Check(gpus, timeout)
    where = "logical CPU devices: no GPU is visible, so this says nothing of GPUs"
    if gpus:
        where = f"{gpus} GPUs" if gpus > 1 else "1 GPU"
    work = f"ResNet-18 at {check.side} px, {check.batch_size} images a tower"
    fix = (
        "Avoid the modes that failed. If one ran out of time, try a larger --gpu_check_timeout, "
        "and for NCCL see docs/gpus.md."
    )
    failures = []
    for heading, outcomes in (
        (f"Checking on {where}.", check.results()),
        ("An old program, under `tf1train run`.", check.old_programs()),
        (f"Scaling of {work}.", check.scaling()),
    ):
        report.say(f"\n{heading}")
        for part, verdict, detail, seconds, _, log in outcomes:
            report.say(f"  {part:<29}{verdict:<8}{seconds:4.0f} s  {printable(detail)}")
            if verdict == "FAILED":
                failures.append(Finding(part, detail, fix, True))
            if log:
                report.attach(part, log)
    report.say()
    return failures


COMMANDS = {
    "run": Flags(
        _run,
        _Running.options(),
        example="train.py --its_own_flag=1",
        usage="[-u] (SCRIPT | NOTEBOOK | -m MODULE | -c CODE | COMMAND) [ARG ...]",
        takes_program=True,
    ),
    "build-op": Flags(
        _build_op,
        {
            "output": Option(
                "output", "Flags", str, False, None, "The library to write, as FILE.so."
            )
        },
        example="a.cc a.cu --output=a.so",
        usage="FILE... [-I FOLDER] [-D NAME[=VALUE]] [-L FOLDER] [-l LIBRARY]",
        passes_on=("-I", "-D", "-L", "-l"),
    ),
    "doctor": Flags(_doctor, _Checks.options(), example="--gpu_check"),
}
