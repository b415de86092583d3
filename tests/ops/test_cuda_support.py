"""The expectations are those of NVIDIA's guides to CUDA and Blackwell compatibility."""

import shutil
import subprocess

import numpy as np
import pretended_gpus
import pytest

from tf1train import native, spatial_transformer
from tf1train.cuda import driver
from tf1train.doctor import installation
from tf1train.native import library
from tf1train.ops import cuda_support, sampler

CUDA_12 = library.Build("2.22.0", "c++", "12.4", ["60", "70", "75", "80", "90"])
CUDA_13 = library.Build("2.22.0", "c++", "13.0", ["75", "80", "90", "100", "120"])
V100, T4, A10, H100, B200, B300, THOR = (7, 0), (7, 5), (8, 6), (9, 0), (10, 0), (10, 3), (11, 0)


@pytest.mark.parametrize(
    ("build", "driver", "gpus"),
    [
        (CUDA_13, (13, 0), [T4, A10, H100, B300, (12, 1), (14, 0)]),
        (CUDA_13._replace(cuda="13.2"), (13, 0), [H100]),
        (CUDA_12, (12, 0), [(6, 1), V100, A10]),
        (CUDA_12, (13, 0), [V100, B200]),
    ],
)
def test_kernels_that_can_start(build, driver, gpus):
    assert cuda_support.obstacle(build, driver, gpus) is None


@pytest.mark.parametrize(
    ("build", "driver", "gpus", "advice"),
    [
        (CUDA_13, (12, 4), [H100], ["only CUDA 12.4", "580 or later", "CUDA 12 toolkit"]),
        (CUDA_13, (0, 0), [H100], ["was not found", "580 or later"]),
        (CUDA_12, (11, 8), [V100], ["only CUDA 11.8", "525 or later."]),
        (CUDA_13, (13, 0), [V100, H100], ["capability 7.0", "CUDA 12 toolkit", "ARCHS=70,90 "]),
        # A newer driver would not help here.
        (CUDA_13, (12, 2), [V100], ["capability 7.0", "CUDA 12 toolkit"]),
        (CUDA_13, (13, 0), [THOR], ["capability 11.0", "CUDA 13 toolkit", "ARCHS=110 "]),
        (CUDA_13._replace(architectures=["86"]), (13, 0), [(8, 0)], ["ARCHS=80 "]),
        # The driver cannot compile PTX from a newer toolkit.
        (CUDA_12._replace(cuda="12.9"), (12, 8), [B200], ["12.8 or later", "ARCHS=100 "]),
        (CUDA_13._replace(cuda=None), (12, 6), [A10], ["no CUDA kernels", "CUDA 12 toolkit"]),
    ],
)
def test_an_obstacle_comes_with_a_fix_that_removes_it(build, driver, gpus, advice):
    text = cuda_support.obstacle(build, driver, gpus)
    assert [part for part in advice if part not in text] == [], text


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_driver_is_asked_for_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", str(tmp_path / "driver.so"))
    assert cuda_support.driver_version() == (0, 0)
    source = "int cuDriverGetVersion(int* version) { *version = 12040; return 0; }"
    command = ["cc", "-shared", "-xc", "-", "-o", driver.LIBRARY]
    subprocess.run(command, input=source, text=True, check=True)
    assert cuda_support.driver_version() == (12, 4)


@pytest.fixture
def built_with_cuda_13(monkeypatch):
    if not native.LIBRARY.exists():
        pytest.skip("the native sampler is not built")
    ops, _ = library.load()
    monkeypatch.setattr(library, "load", lambda: (ops, CUDA_13))
    sampler._warn_once.cache_clear()


@pytest.mark.parametrize(
    ("machine", "warnings"), [({}, 0), ({"driver": (12, 4)}, 1), ({"capability": V100}, 1)]
)
def test_auto_falls_back_with_one_warning(graph, built_with_cuda_13, warned, machine, warnings):
    with pretended_gpus.pretend(**machine):
        for _ in range(2):
            spatial_transformer(np.ones((1, 2, 2, 1), np.float32), [[1, 0, 0, 0, 1, 0]], (2, 2))
    assert len(warned()) == warnings
    assert ("Tf1trainSample" in {op.type for op in graph.get_operations()}) == (not warnings)


def test_doctor_gives_the_fix(built_with_cuda_13, cli, monkeypatch):
    monkeypatch.setattr(
        installation, "_try_sampler", lambda tf, device, impl: installation.Finding(device, impl)
    )
    with pretended_gpus.pretend(1, capability=V100):
        report, fixes = cli("doctor").out.split("To fix:")
    assert "compute capability 7.0" in report
    assert "so GPUs use the slower reference" in report
    assert "GPU             reference" in report
    assert "CUDA 12 toolkit" in fixes
    assert f"CUDA_HOME=FOLDER TF1TRAIN_CUDA_ARCHS=70 {library.REBUILD_COMMAND}" in fixes
