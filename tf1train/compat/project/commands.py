"""What `python`, `pip` and TensorFlow's tools do under `tf1train run`. `bin/` leads them here."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tf1train.compat import processes
from tf1train.compat.project import compilers, folder, pip_guard, python_line
from tf1train.compat.python2 import mode
from tf1train.errors import OptionError, UserError

PYTHON = re.compile(r"python([23](\.\d+)?)?")
_PIP = re.compile(r"pip([23](\.\d+)?)?")
_FOLDER = Path(__file__).with_name("bin")
_BASH_START = _FOLDER / "start.bash"
_TOOLS = {
    "freeze_graph": "tensorflow.python.tools.freeze_graph",
    "optimize_for_inference": "tensorflow.python.tools.optimize_for_inference",
    "saved_model_cli": "tensorflow.python.tools.saved_model_cli",
    "tflite_convert": "tensorflow.lite.python.tflite_convert",
    "toco": "tensorflow.lite.python.tflite_convert",
}
# With these, Python does not read the file that brings TensorFlow 1.
_ISOLATING = ("-E", "-I", "-S")


def main(name: str, words: Sequence[str]) -> NoReturn:
    try:
        run(name, words)
    except UserError as error:
        sys.exit(f"tf1train: {error}")


def is_ours(name: str) -> bool:
    return name in _TOOLS or bool(PYTHON.fullmatch(name) or _PIP.fullmatch(name))


def run(name: str, words: Sequence[str]) -> NoReturn:
    """Replaces this process with the command."""
    if name in _TOOLS:
        python(["-m", _TOOLS[name], *words])
    if _PIP.fullmatch(name):
        python(["-m", "pip", *words])
    if name.startswith("python2"):
        mode.turn_on()
    elif name.startswith("python3"):
        os.environ.pop(mode.SWITCH, None)
    python(words)


def python(words: Sequence[str]) -> NoReturn:
    line = python_line.parse(words)
    program = line.program
    if isolating := [switch for switch in line.switches if switch in _ISOLATING]:
        raise OptionError(f"With {isolating[0]}, the program would get TensorFlow 2. Leave it out.")
    if (status := pip_guard.divert(line)) is not None:
        sys.exit(status)
    prepare(line.script)
    if program[:2] == ["-m", _TOOLS["freeze_graph"]]:
        program = [re.sub("^(--variable_names_)black", r"\1deny", word) for word in program]
    if _reads_a_program(line):
        program = ["-c", os.fsdecode(sys.stdin.buffer.read()), *program[1:]]
    if program[:1] == ["-c"] and len(program) > 1:
        from tf1train.compat import loading

        program = ["-c", loading.command_for(program[1]), *program[2:]]
    # Only the interpreter itself gives the program its very argv, tracebacks and shutdown.
    os.execv(sys.executable, [sys.executable, *line.switches, *program])


def prepare(script: str | None) -> None:
    """Sets what every process of the program inherits. A script may have reset some of it."""
    folder.select(script)
    # Where a `pip install` of the program's goes, wherever its working folder is by then.
    os.environ.setdefault(folder.VARIABLE, os.path.abspath(folder.NAME))
    processes.enable_in_children()
    os.environ[pip_guard.INTERPRETER] = sys.executable
    path = [str(_FOLDER), *compilers.folders(), *os.get_exec_path()]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys(path))
    if os.environ.get("BASH_ENV") != str(_BASH_START):
        os.environ["TF1TRAIN_BASH_ENV"] = os.environ.get("BASH_ENV", "")
        os.environ["BASH_ENV"] = str(_BASH_START)


def _reads_a_program(line: python_line.PythonLine) -> bool:
    is_from_input = line.program[:1] in ([], ["-"]) and set(line.switches) <= {"-B", "-O", "-u"}
    return is_from_input and not os.isatty(0)
