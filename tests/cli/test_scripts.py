"""The two scripts as users run them."""

import json
import pathlib
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_data import metrics

SCRIPTS = pathlib.Path(__file__).parents[2] / "scripts"


def run(folder, *argv):
    return subprocess.run(
        [sys.executable, *argv], cwd=folder, capture_output=True, text=True, check=False
    )


def test_resnet18_trains_on_the_sample_and_is_scored(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    flags = ["--num_gpus=2", "--device=cpu", "--batch_size=8", "--max_steps=4", "--log_steps=2"]
    trained = run(tmp_path, SCRIPTS / "train_resnet18.py", *flags, "--num_validation=37")
    assert trained.returncode == 0, trained.stderr
    lines = trained.stderr.splitlines()
    assert lines[0].startswith("Model: resnet18, 11,172,810 parameters")
    assert lines[1].startswith("Devices: /cpu:0 /cpu:1")
    assert [line.split()[0] for line in lines[2:]] == [
        "Data:",
        "Optimizer:",
        "epoch",
        "epoch",
        "validation",
    ]

    folder = tmp_path / "ckpt" / "resnet18-fashion-sample"
    logged = metrics(folder, "train")
    assert logged[0].keys() == {
        "split",
        "step",
        "epoch",
        "loss",
        "top1",
        "learning_rate",
        "examples_per_sec",
    }
    events = EventAccumulator(str(folder)).Reload()
    assert [(e.step, e.value) for e in events.Scalars("train/loss")] == [
        (line["step"], pytest.approx(line["loss"])) for line in logged
    ]
    assert events.Tags()["images"]

    scored = run(tmp_path, SCRIPTS / "test_dataset.py", "--json", "--batch_size=5", "--device=cpu")
    [validation] = metrics(folder, "validation")
    expected = {name: validation[name] for name in ("count", "loss", "top1", "top5")}
    assert (scored.stderr, json.loads(scored.stdout)) == ("", pytest.approx(expected, rel=1e-5))
    assert expected["count"] == 37


def test_help_and_mistakes_do_not_wait_for_tensorflow(tmp_path):
    program = """
import sys
from tf1train.cli.main import COMMANDS, run
assert [run([command, "--help"]) for command in COMMANDS] == [0] * len(COMMANDS)
assert run(["train", "--num_gpu=4"]) == 2
assert run(["train", "--data_dir=absent"]) == run(["train", "--data_dir=."]) == 1
assert run(["test", "--ckpt_path=absent"]) == 1
assert "tensorflow" not in sys.modules
"""
    result = run(tmp_path, "-c", program)
    assert result.returncode == 0, result.stderr
    assert "se_resnext152," in result.stdout and "no help available" not in result.stdout
    assert "Did you mean --num_gpus?" in result.stderr
    assert len(result.stderr.splitlines()) == 4
    assert list(tmp_path.iterdir()) == []
