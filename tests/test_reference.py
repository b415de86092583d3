"""The manual's reference lists every public name, each as it is."""

import ast
import inspect
import pathlib
import pkgutil
import re
import subprocess
import sys

import pytest

import tf1train

PAGE = pathlib.Path(__file__).parents[1] / "docs/reference.md"
# Each row's name, and its parameters.
ROWS = dict(
    re.findall(r"^\| `((?:tf1train|run|model)\.[\w.]+)` \| `?(.*?)`? ?\|", PAGE.read_text(), re.M)
)


def resolve(name):
    owner, _, method = name.partition(".")
    if loader := {"run": tf1train.load_run, "model": tf1train.load_graph}.get(owner):
        return getattr(inspect.signature(loader, eval_str=True).return_annotation, method)
    return pkgutil.resolve_name(name)


def exported_by(module):
    for member in module.__all__:
        if inspect.ismodule(value := getattr(module, member)):
            yield from exported_by(value)
        else:
            yield f"{module.__name__}.{member}"


def parameters_of(function):
    """As the page spells them, with `...` for a default that is no literal."""
    spelled = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and not is_literal(default):
            default = ...
        if parameter.name != "self":
            spelled.append(parameter.replace(annotation=parameter.empty, default=default))
    return spelled


def is_literal(value):
    try:
        return ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        return False


def test_every_public_name_is_listed():
    """One that two modules export needs one row."""
    listed = [resolve(name) for name in ROWS]
    assert [name for name in exported_by(tf1train) if resolve(name) not in listed] == []


@pytest.mark.parametrize("name", ROWS)
def test_a_name_imports_and_takes_the_listed_parameters(name):
    value = resolve(name)
    # Errors and data sets have no parameters on the page, since programs only receive them.
    is_received = inspect.isclass(value) and not ROWS[name]
    taken = parameters_of(value) if callable(value) and not is_received else []
    assert taken == parameters_of(eval(f"lambda {ROWS[name]}: None"))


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
