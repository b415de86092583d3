"""Finds the command, runs it, and turns its outcome into an exit status."""

import difflib
import importlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from tqdm import tqdm

import tf1train
from tf1train import data
from tf1train.cli.flags import FlagError, Flags
from tf1train.errors import UserError

COMMANDS = {
    "train": "Train a model, or resume its run.",
    "test": "Evaluate a checkpoint.",
    "predict": "Classify image files.",
    "export": "Write a SavedModel.",
    "convert": "Write a data set as TFRecord shards.",
    "inspect": "Describe a data set or a checkpoint.",
    "doctor": "Report versions, devices and native kernels, and what to fix.",
}
_HELP = {"-h", "--help", "-help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot show must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Its default lock is a semaphore between processes, which a direct exit would leak.
    tqdm.set_lock(threading.RLock())
    status = run(sys.argv[1:] if argv is None else argv)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # Interpreter shutdown would wait for a TensorFlow thread that is stuck in a read.
        os._exit(status)


def run(argv: Sequence[str]) -> int:
    """Runs a command line in this process and returns its exit status."""
    logger = logging.getLogger("tf1train")
    handler = _Console()
    propagate, level = logger.propagate, logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        return _dispatch(argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("TF1TRAIN_TRACEBACK"):
            raise
        logger.error("%s", _describe(error))
        return 2 if isinstance(error, FlagError) else 1
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _dispatch(argv: Sequence[str]) -> int:
    if not argv or argv[0] in _HELP:
        print("usage: tf1train COMMAND [flags]\n")
        for name, summary in COMMANDS.items():
            print(f"  {name:<9} {summary}")
        print("\n`tf1train COMMAND --help` lists a command's flags.")
        return 0
    name, *rest = argv
    if name == "--version":
        print(tf1train.__version__)
        return 0
    if name not in COMMANDS:
        near = difflib.get_close_matches(name, COMMANDS, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(COMMANDS)}."
        raise FlagError(f"Unknown command {name!r}. {advice}")
    flags = flags_of(name)
    if _HELP.intersection(rest):
        print(flags.help(name, COMMANDS[name]))
        return 0
    return _command(name).run(flags.parse(rest)) or 0


def flags_of(name: str) -> Flags:
    flags = Flags()
    _command(name).define_flags(flags)
    return flags


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"tf1train.cli.{name}")


def _describe(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return str(error)
    if bad_example := data.explain(error):
        return str(bad_example)
    # TensorFlow puts the cause between the stack that built the op and the op's [[name]].
    text = str(getattr(error, "message", error)).partition("\t [[")[0]
    cause = text.strip().rpartition("\n")[2] if hasattr(error, "message") else text
    return f"{type(error).__name__}: {cause}\nSet TF1TRAIN_TRACEBACK=1 to see where it arose."


class _Console(logging.Handler):
    """Writes to stderr, above the progress bar if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)
