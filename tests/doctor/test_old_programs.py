"""The check's parts for `tf1train run`, and its report."""

import getpass
import pathlib
import shutil
import socket
import sys

import numpy as np
import pretended_gpus
import psutil
import pytest
import tensorflow.compat.v1 as tf

from tf1train.doctor import check, installation, unmodified
from tf1train.doctor.processes import Failure, run_command
from tf1train.native import library, toolchain


@pytest.fixture
def project(tmp_path):
    return pathlib.Path(shutil.copytree(unmodified._PROJECT, tmp_path / "project"))


@pytest.fixture
def only_towers(monkeypatch, tmp_path):
    """Leaves one part of `doctor --gpu_check`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(unmodified, "PARTS", {"run, towers": "towers"})
    for owner, name in (
        (check.Check, "results"),
        (check.Check, "scaling"),
        (installation, "software"),
    ):
        monkeypatch.setattr(owner, name, lambda *_: [])


def test_the_program_trains_alike_with_our_kernels_and_tensorflows():
    results, wanted = unmodified.found_and_wanted("towers", "cpu", 600)
    assert check._difference(list(results.values()), list(wanted.values())) < 1e-4
    assert results["the losses"].shape == (3, 4)
    assert np.all(results["a product that TF32 would round"] == 2**-14)
    changes = [values for name, values in results.items() if "change" in name]
    # Rounding would be all there is to compare in a variable that hardly moves.
    assert len(changes) == 6 and min(np.abs(change).max() for change in changes) > 1e-3


def test_a_difference_names_its_value(cli, only_towers, monkeypatch):
    wanted = {"the losses": np.ones(2), "a product": np.ones(2)}
    found = wanted | {"a product": np.zeros(2)}
    monkeypatch.setattr(unmodified, "found_and_wanted", lambda *_: (found, wanted))
    result = cli("doctor", "--gpu_check")
    assert result.status == 1 and "differs from the CPU in a product by 1.0e+00" in result.out


@pytest.mark.slow
def test_a_session_without_a_gpu_does_not_pass_for_one(project):
    with pytest.raises(Failure, match="session has no GPU"):
        unmodified.results(project, "towers", "gpu", 600)


@pytest.mark.slow
def test_keras_layers_get_as_far_as_cudnn(project):
    assert len(unmodified.results(project, "keras_rnn", "reference", 600)) == 4
    with pytest.raises(Failure) as failure:
        unmodified.results(project, "keras_rnn", "gpu", 600)
    assert "No OpKernel was registered to support Op 'CudnnRNN" in failure.value.log


@pytest.mark.slow
@pytest.mark.skipif(not toolchain.find_nvcc(), reason="needs nvcc")
def test_the_op_is_built_for_the_gpus_that_are_there(project):
    with pretended_gpus.pretend(2, capability=(8, 6)):
        unmodified.build_op(project, "gpu", 1200)
    assert library.read_build(project / "square.so").architectures == ["80"]
    with tf.Graph().as_default(), tf.Session() as sess:
        squares, on_gpu = sess.run(tf.load_op_library(str(project / "square.so")).old_square([3.0]))
    assert (squares.tolist(), on_gpu) == ([9], False)


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    with pytest.raises(Failure, match="no result within 2 s") as failure:
        run_command(["sh", "-c", "sleep 600 & echo $!; wait"], tmp_path, {}, 2)
    child = int(failure.value.log)
    assert not psutil.pid_exists(child) or not psutil.wait_procs([psutil.Process(child)], 60)[1]


def test_the_report_has_the_failure_and_nothing_personal(cli, only_towers, monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "gethostname", lambda: "lab7.example.org")
    monkeypatch.setattr(getpass, "getuser", lambda: "some_user")
    monkeypatch.setenv("HOME", "/people/a folder")
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=/people/a folder/dump")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6")
    monkeypatch.setenv("TF_TOKEN", "a secret")
    said = "lab7:41 NCCL via 192.0.2.7<5000> in /scratch/some_user, cuDNN 9.10.2.21"
    program = f"print({said!r}); raise ValueError('the cause')"
    monkeypatch.setattr(unmodified, "_TF1TRAIN", [sys.executable, "-c", program])
    result = cli("doctor", "--gpu_check", "--gpu_check_report=out/gpu.txt")
    assert result.status == 1 and "Wrote out/gpu.txt" in result.out
    text = (tmp_path / "out/gpu.txt").read_text()
    wanted = [
        "ended with status 1. ValueError: the cause",
        "<host>:41 NCCL via <address><5000> in /scratch/<user>, cuDNN 9.10.2.21",
        "XLA_FLAGS=--xla_dump_to=<home>/dump",
        "CUDA_VISIBLE_DEVICES=GPU-<id>\n",
        f"numpy {np.__version__}",
    ]
    assert [part for part in wanted if part not in text] == [], text
    assert "secret" not in text


def test_the_report_replaces_only_an_earlier_one(cli, only_towers, monkeypatch, tmp_path):
    monkeypatch.setattr(unmodified, "PARTS", {})
    assert [cli("doctor", "--gpu_check").status for _ in range(2)] == [0, 0]
    (tmp_path / "notes.txt").write_text("my own")
    result = cli("doctor", "--gpu_check", "--gpu_check_report=notes.txt")
    assert (result.status, result.out) == (1, "") and "no earlier report" in result.err
    assert (tmp_path / "notes.txt").read_text() == "my own"
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "notes.txt",
        "tf1train-gpu-check.txt",
    ]
