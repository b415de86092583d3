"""No way to install puts `tensorflow` beside tensorflow-cpu, whose files have the same names."""

import email
import os
import pathlib
import subprocess
import sys

import pytest
import wheels
from packaging.requirements import Requirement
from unmodified import write

from tf1train.compat import extra
from tf1train.errors import UserError
from tf1train.native import toolchain

ROOT = pathlib.Path(__file__).parents[1]
# Of all that the extras name, these are or require `tensorflow`.
BRING_TENSORFLOW = {"tensorflow", "tf-keras"}


def requirements_beside(distribution, folder):
    about = f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 2.21.0\n"
    info = f"{distribution.replace('-', '_')}-2.21.0.dist-info/METADATA"
    write(folder, {"tensorflow/__init__.py": "", info: about})
    subprocess.run(
        [sys.executable, ROOT / "setup.py", "--quiet", "egg_info", f"--egg-base={folder}"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(folder), "TF1TRAIN_NATIVE": "0"},
        check=True,
    )
    written = email.message_from_bytes((folder / "tf1train.egg-info/PKG-INFO").read_bytes())
    return [Requirement(line) for line in written.get_all("Requires-Dist")]


def test_beside_tensorflow_cpu_nothing_requires_tensorflow(tmp_path):
    names = {each.name for each in requirements_beside("tensorflow-cpu", tmp_path)}
    assert {"tensorflow-cpu", "tf-slim"} <= names and not names & BRING_TENSORFLOW


@pytest.mark.skipif(
    toolchain.find_tensorflow().distribution == "tensorflow-cpu", reason="this is tensorflow-cpu"
)
def test_beside_tensorflow_the_extras_bring_keras_and_cuda(tmp_path):
    found = {
        (each.name, *each.extras, str(each.marker))
        for each in requirements_beside("tensorflow", tmp_path)
        if each.name in BRING_TENSORFLOW
    }
    assert found == {
        ("tensorflow", "None"),
        ("tensorflow", "and-cuda", 'extra == "cuda"'),
        ("tf-keras", 'extra == "tf1"'),
    }


@pytest.fixture
def cpu_only(monkeypatch, tmp_path):
    """An environment with tensorflow-cpu and the extra, whose index is the returned folder."""
    find = extra.importlib.util.find_spec

    def find_outside_the_environment(name):
        if name != "tf_keras":
            return find(name)
        ours = [entry for entry in sys.path if entry.startswith(str(tmp_path))]
        return extra.importlib.machinery.PathFinder.find_spec(name, ours)

    installed = toolchain.TensorFlow("tensorflow-cpu", "2.21.0", tmp_path)
    monkeypatch.setattr(toolchain, "find_tensorflow", lambda: installed)
    monkeypatch.setattr(extra.importlib.util, "find_spec", find_outside_the_environment)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("TF1TRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return tmp_path


def test_the_first_use_fetches_keras_without_tensorflow(cpu_only, capsys):
    assert extra.install_command().endswith("pip install --no-deps 'tf-keras==2.21.*'")
    for version in ("2.21.0", "2.22.0"):
        wheels.write_wheel(cpu_only, "tf_keras", version, requires=["tensorflow"])
    extra.require()
    assert "pip is downloading tf-keras==2.21.*" in capsys.readouterr().err
    extra.require()
    assert extra.missing() == [] and capsys.readouterr().err == ""
    assert pathlib.Path(sys.path[-1], "tf_keras.py").read_text() == "VERSION = '2.21.0'"
    assert os.listdir(cpu_only / "cache/packages") == ["tf-keras-2.21"]


def test_a_failed_fetch_gives_the_command(cpu_only):
    (cpu_only / "cache").write_text("not a folder")
    with pytest.raises(UserError, match=r"pip install --no-deps 'tf-keras==2\.21\.\*'$"):
        extra.require()
