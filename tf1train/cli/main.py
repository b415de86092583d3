"""Finds the command, runs it, and turns its outcome into an exit status."""

import difflib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

import tf1train
from tf1train import data
from tf1train.cli import tool_commands
from tf1train.cli.flags import Flags
from tf1train.errors import OptionError, UserError
from tf1train.io import console
from tf1train.session import signals

COMMANDS = {
    "run": "Run a TensorFlow 1 program, shell script or notebook as it is.",
    "install": "Install a TensorFlow 1 project's libraries, in place of `pip install`.",
    "train": "Train a model, or resume its run.",
    "test": "Evaluate a checkpoint.",
    "predict": "Classify image files, or run any stored model on arrays.",
    "export": "Write a SavedModel, a TFLite file or an ONNX file.",
    "convert": "Write a data set as TFRecord shards.",
    "inspect": "Describe a data set, a checkpoint or any stored model.",
    "build-op": "Compile a C++ or CUDA op that was written for TensorFlow 1.",
    "doctor": "Report versions, devices and native kernels, and what to fix.",
}
_HELP = {"-h", "--help", "-help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    signals.exit_on_signals()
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
    with console.showing_log():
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
            logging.getLogger(__name__).error("%s", _describe(error))
            return 2 if isinstance(error, OptionError) else 1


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
        raise OptionError(f"Unknown command {name!r}. {advice}")
    flags = flags_of(name)
    if _HELP.intersection(flags.split(rest)[0]):
        print(flags.help(name, COMMANDS[name]))
        return 0
    return flags.action(flags.parse(rest)) or 0


def flags_of(name: str) -> Flags:
    if name in tool_commands.COMMANDS:
        return tool_commands.COMMANDS[name]
    if name == "install":
        from tf1train.cli import install_command

        return install_command.FLAGS
    from tf1train.cli import image_commands

    return image_commands.COMMANDS[name]


def _describe(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return str(error)
    if bad_example := data.explain(error):
        return str(bad_example)
    # TensorFlow puts the cause between the stack that built the op and the op's [[name]].
    text = str(getattr(error, "message", error)).partition("\t [[")[0]
    cause = text.strip().rpartition("\n")[2] if hasattr(error, "message") else text
    return f"{type(error).__name__}: {cause}\nSet TF1TRAIN_TRACEBACK=1 to see where it arose."
