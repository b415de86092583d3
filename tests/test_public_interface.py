"""Pins the public names, signatures and flags. Run this file to add new ones to the list."""

import importlib
import inspect
import pathlib
import subprocess
import sys

import tf1train
from tf1train import errors
from tf1train.cli.flags import names_defined_by
from tf1train.cli.main import COMMANDS

PINNED = pathlib.Path(__file__).with_name("public_interface.txt")
# What the package's own modules call on these classes. The manual offers none of it.
INTERNAL = {
    "Cluster": {
        "broadcast",
        "configure",
        "join",
        "maximum",
        "new_key",
        "raise_if_host_lost",
        "together",
    },
    "Split": {"at_most", "first_problem", "hold_out", "note_skipped", "survey"},
    "Dataset": {"main_split", "stored"},
    "Augmentation": {"warps"},
}


def parameters(name, function):
    """A line each, so that a new optional parameter adds a line and changes none."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield f"{name} requires ({', '.join(p.name for p in listed if p.default is p.empty)})"
    for index, parameter in enumerate(listed):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
        default = parameter.default
        shown = (
            ""
            if default is parameter.empty
            else f"={'<callable>' if callable(default) else default!r}"
        )
        yield f"{name} {place}: {parameter.name}{shown}"


def describe(name, value):
    yield name
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        yield from parameters(name, value)
        for member, attribute in vars(value).items():
            if not member.startswith("_") and member not in INTERNAL.get(value.__name__, ()):
                yield from describe(f"{name}.{member}", attribute)
    elif inspect.isfunction(value):
        yield from parameters(name, value)


def interface():
    lines = set(describe("tf1train", tf1train))
    lines.update(f"tf1train.errors.{name}" for name in vars(errors) if name.endswith("Error"))
    for command in COMMANDS:
        define = importlib.import_module(f"tf1train.cli.{command}").define_flags
        lines.update(f"tf1train {command} --{flag}" for flag in names_defined_by(define))
    return lines


def test_nothing_that_was_offered_has_changed():
    pinned, current = set(PINNED.read_text().splitlines()), interface()
    assert sorted(pinned - current) == [], "a released name, signature or flag has changed"
    assert sorted(current - pinned) == [], "run this file to pin the new names"


def test_importing_has_no_side_effects():
    program = """
import pathlib
from absl import flags
import tensorflow as tf
before = set(flags.FLAGS)
import tf1train
assert all(getattr(tf1train, name) for name in tf1train.__all__)
assert set(flags.FLAGS) == before and tf.executing_eagerly()
maps = pathlib.Path("/proc/self/maps")
assert not maps.exists() or str(pathlib.Path(tf1train.__file__).parent) not in maps.read_text()
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted(interface().union(earlier))))
