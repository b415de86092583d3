import functools
import os
import pathlib
import re

import gpu_audit
import pretended_gpus
import processes
import pytest
import spoiled_jobs

from tf1train import native
from tf1train.doctor import check, jobs, unmodified
from tf1train.doctor.processes import Failure, run_together


@pytest.fixture(autouse=True)
def fork_server_and_own_folder(monkeypatch, tmp_path):
    processes.start_server()
    monkeypatch.chdir(tmp_path)


def verdicts(output):
    return dict(re.findall(r"^  (\S.*?) +(ok|FAILED|skipped) +\d+ s", output, re.MULTILINE))


def keep_modes(monkeypatch, *names):
    modes = check.Check(0, 1).modes()
    monkeypatch.setattr(check.Check, "modes", lambda self: {name: modes[name] for name in names})
    monkeypatch.setattr(unmodified, "PARTS", {})


def passed_parts(cli):
    """Runs the check, which must pass on logical devices."""
    result = cli("doctor", "--gpu_check")
    assert result.status == 0, result.out
    assert "logical CPU devices: no GPU is visible" in result.out
    found = verdicts(result.out)
    skipped = {"replicated, nccl", "run, Keras's cuDNN layers"}
    skipped |= set() if native.LIBRARY.exists() else {"sampler"}
    assert found == {part: "skipped" if part in skipped else "ok" for part in found}
    one, two = map(int, re.findall(r"(\d+) images/s", result.out.replace(",", ""))[:2])
    ratio = re.search(r"([\d.]+) times one tower's", result.out)[1]
    assert float(ratio) == pytest.approx(two / one, rel=0.1)
    return found.keys()


@pytest.mark.slow
def test_without_a_gpu_every_part_runs_on_logical_devices(cli):
    some = {"two hosts", "dgc_momentum", "float16", "sampler", "1 tower"}
    assert passed_parts(cli) > {*some, *unmodified.PARTS}


def test_each_kind_of_part_runs_on_logical_devices(cli, monkeypatch):
    keep_modes(monkeypatch, "replicated, nccl", "two hosts")
    monkeypatch.setattr(jobs, "images_per_second", spoiled_jobs.speed_of_one_layer)
    monkeypatch.setattr(jobs, "sample", spoiled_jobs.sample_unoptimised)
    monkeypatch.setattr(check, "_SAMPLER_LIMITS", {"float32": check._SAMPLER_LIMITS["float32"]})
    assert passed_parts(cli) > {"two hosts", "sampler", "1 tower", "2 towers, replicated"}


def test_on_the_gpus_every_part_passes(on_gpus):
    result = on_gpus("-m", "tf1train", "doctor", "--gpu_check", "--gpu_check_timeout=900")
    assert result.returncode == 0, result.stdout


def test_a_wrong_sum_fails_its_part_and_the_command(cli, monkeypatch):
    keep_modes(monkeypatch, "replicated, cpu", "replicated, hierarchical")
    monkeypatch.setattr(check.Check, "scaling", lambda self: [])
    monkeypatch.setattr(check.sampler, "why_not_native", lambda: "It is not built.")
    monkeypatch.setattr(jobs, "train", spoiled_jobs.train_without_the_last_tower)
    result = cli("doctor", "--gpu_check")
    assert result.status == 1
    assert list(verdicts(result.out).values()) == ["FAILED", "ok", "skipped"]
    assert "replicated, cpu" in result.err
    assert verdicts(pathlib.Path("tf1train-gpu-check.txt").read_text()) == verdicts(result.out)


def test_a_hang_is_ended_at_the_time_out(tmp_path):
    run_together([os.getpid], 240)  # The first process waits for TensorFlow's import.
    with pytest.raises(Failure, match="no result within 2 s"):
        run_together([functools.partial(spoiled_jobs.hang, tmp_path / "pid")], 2)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (spoiled_jobs.crash, "status 134. CUDA_ERROR_ILLEGAL_ADDRESS$"),
        (spoiled_jobs.fail_in_an_op, "^InvalidArgumentError: .*the op's own words.*$"),
    ],
)
def test_one_hosts_failure_ends_the_other_and_is_told_in_a_line(tmp_path, job, message):
    with pytest.raises(Failure, match=message):
        run_together([functools.partial(spoiled_jobs.hang, tmp_path / "pid"), job], 240)


@pytest.mark.skipif(not gpu_audit.has_gpu_kernels(), reason="this is tensorflow-cpu")
@pytest.mark.parametrize("name", check.Check(4, 1).modes())
def test_each_part_would_start_on_gpus(monkeypatch, name):
    mode = check.Check(4, 1).modes()[name]
    monkeypatch.setattr(jobs.tf.config.experimental, "enable_tensor_float_32_execution", bool)
    host = mode.hosts - 1
    addresses = ["localhost:1", "localhost:2"][: mode.hosts]
    with pretended_gpus.pretend(4) as machine:
        wanted = range(host * mode.towers, (host + 1) * mode.towers)
        assert gpu_audit.faults(machine, lambda: jobs.train(mode, addresses, host), wanted) == []


@pytest.mark.parametrize(("gpus", "counts"), [(1, [1]), (3, [1, 2, 2, 3, 3]), (4, [1, 2, 2, 4, 4])])
def test_scaling_goes_from_one_gpu_to_all(monkeypatch, gpus, counts):
    monkeypatch.setattr(check.Check, "_run", lambda self, job, mode, *_: 100 * mode.towers**0.5)
    rows = list(check.Check(gpus, 1).scaling())
    assert [int(row.part.split()[0]) for row in rows] == counts
    assert gpus < 4 or rows[-1].detail == "200 images/s, 2.00 times one tower's, 50% each"
