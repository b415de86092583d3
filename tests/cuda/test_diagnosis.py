"""On made-up machines, each with a compiled stand-in for NVIDIA's driver."""

import shutil
import subprocess

import pretended_gpus
import pytest
import tensorflow.compat.v1 as tf
import unmodified
from unmodified import write

from tf1train import Towers
from tf1train.cuda import diagnosis, driver, wheel
from tf1train.doctor import installation
from tf1train.errors import UserError

pytestmark = [
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
    pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this is tensorflow-cpu"),
]
DRIVER = """
#include <stdlib.h>
static int told(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
int cuInit(int flags) { return told("START", 0); }
int cuDriverGetVersion(int* version) { *version = told("CUDA", 12080); return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int number) { *device = number; return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? told("SM", 80) / 10 : told("SM", 80) % 10;
  return 0;
}
"""
PLACES = ("DEVICE", "KERNEL_MODULE", "WSL_LIBRARY", "WSL_DEVICE", "PCI_DEVICES")
LINUX, WSL = "DEVICE KERNEL_MODULE library", "WSL_LIBRARY WSL_DEVICE library"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return library


@pytest.fixture
def machine(monkeypatch, tmp_path, stand_in):
    """Makes the parts that are named. A part with `=` is an environment variable."""
    tf.config.list_physical_devices()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.delenv("NVIDIA_VISIBLE_DEVICES", raising=False)
    for name in PLACES:
        monkeypatch.setattr(driver, name, str(tmp_path / name))
    monkeypatch.setattr(driver, "_CONTAINER_MARKS", [tmp_path / "container"])

    def make(parts):
        parts = parts.split()
        library = stand_in if "library" in parts else tmp_path / "absent.so"
        monkeypatch.setattr(driver, "LIBRARY", str(library))
        needed = [str(stand_in)] if "libraries" in parts else ["libabsent.so.9"]
        built = wheel.installed()._replace(libraries=needed)
        monkeypatch.setattr(wheel, "installed", lambda: built)
        if "card" in parts:
            write(tmp_path, {"PCI_DEVICES/0/vendor": "0x10de\n", "PCI_DEVICES/0/class": "0x030200"})
        if "cpu_build" in parts:
            monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: False)
        for name, is_setting, value in (part.partition("=") for part in parts):
            if is_setting:
                monkeypatch.setenv(name, value)
            else:
                (tmp_path / name).touch()

    return make


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (LINUX, ["libabsent.so.9", f"pip install 'tensorflow[and-cuda]=={tf.__version__}'"]),
        (f"{LINUX} cpu_build", ["CPUs only", "uninstall -y tensorflow tensorflow-cpu &&"]),
        (f"{LINUX} CUDA=11040", ["only 11.4", "555 or later"]),
        (f"{WSL} CUDA=11040", ["only 11.4", "Windows"]),
        ("KERNEL_MODULE container cpu_build", ["given no GPU", "--gpus all"]),
        ("DEVICE KERNEL_MODULE container", ["NVIDIA_DRIVER_CAPABILITIES"]),
        ("DEVICE KERNEL_MODULE", ["libnvidia-compute"]),
        ("WSL_LIBRARY WSL_DEVICE", ["export LD_LIBRARY_PATH="]),
        ("card library", ["modprobe nvidia"]),
        (f"{LINUX} START=34 CUDA=0", ["stub"]),
        (f"{LINUX} START=803", ["different versions", "reboot"]),
        (f"{LINUX} START=100 CUDA_VISIBLE_DEVICES=3", ["CUDA_VISIBLE_DEVICES is 3"]),
        (f"{LINUX} START=100", ["srun"]),
        (f"{WSL} START=100", ["wsl --shutdown"]),
        (f"{LINUX} START=304", ["error 304"]),
        (f"{LINUX} libraries SM=52", ["capability 5.2", "oldest are for 6.0"]),
        (f"{LINUX} libraries", ["TF_CPP_MIN_LOG_LEVEL=0"]),
    ],
)
def test_the_cause_comes_with_its_cure(machine, parts, words):
    machine(parts)
    text = diagnosis.obstacle()
    assert [word for word in words if word not in text] == [], text


@pytest.mark.parametrize(
    "parts",
    [
        *(f"{LINUX} CUDA_VISIBLE_DEVICES={value}" for value in ("", "-1", "none", "NoDevFiles")),
        "KERNEL_MODULE container NVIDIA_VISIBLE_DEVICES=none",
        # A cluster's node without a GPU, a card without a driver, and WSL with another make of GPU.
        "library",
        "card",
        "WSL_DEVICE",
    ],
)
def test_nothing_is_said_where_no_gpu_is_expected(machine, parts):
    machine(parts)
    assert diagnosis.obstacle() is None


def test_nothing_is_said_of_gpus_that_the_program_hid(machine):
    machine(LINUX)
    with pretended_gpus.pretend(1):
        tf.config.set_visible_devices([], "GPU")
        assert diagnosis.obstacle() is None


def test_a_library_that_pip_installed_is_put_on_the_path(machine, monkeypatch, tmp_path):
    machine(f"{LINUX} LD_LIBRARY_PATH=")
    write(tmp_path, {"site/nvidia/absent/lib/libabsent.so.9": ""})
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert f"`export LD_LIBRARY_PATH={tmp_path}/site/nvidia/absent/lib`" in diagnosis.obstacle()


def test_towers_and_doctor_name_the_cause(machine, warned):
    machine(f"{LINUX} START=803")
    cause = diagnosis.obstacle()
    Towers(1, device="cpu")
    Towers(1)
    assert warned() == [f"No GPU is visible: running 1 tower on the CPU. {cause}"]
    with pytest.raises(UserError, match="different versions"):
        Towers(1, device="gpu")
    assert [finding.fix for finding in installation.devices() if finding.fix] == [cause]


@pytest.mark.parametrize("mode", ["graph", pytest.param("eager", marks=pytest.mark.slow)])
def test_run_says_it_once_and_only_to_a_program_that_wants_a_gpu(stand_in, tmp_path, mode):
    """TensorFlow itself meets the stand-in here."""
    program = """
        import os, sys
        exists = os.path.exists
        os.path.exists = lambda path: path == "/dev/nvidiactl" or exists(path)
        os.environ["CUDA_VISIBLE_DEVICES"] = "3"
        import tensorflow as tf
        if sys.argv[1] == "eager":
            tf.enable_eager_execution()
            print("now", file=sys.stderr)
            print((tf.ones([]) + 1).numpy())
        else:
            tf.Session(config=tf.ConfigProto(device_count={"GPU": 0}))
            print("now", file=sys.stderr)
            print(tf.Session().run(tf.ones([])) + tf.Session().run(tf.ones([])))
    """
    write(tmp_path, {"program.py": program})
    settings = {"LD_LIBRARY_PATH": str(stand_in.parent), "START": "100"}
    result = unmodified.run(tmp_path / "program.py", mode, **settings)
    assert result.stdout == "2.0\n", result.stderr
    before, after = result.stderr.split("now\n")
    assert "cannot use" not in before
    assert after.count("cannot use the GPU. CUDA_VISIBLE_DEVICES is 3,") == 1


def test_the_wheel_is_read_from_the_installed_build():
    """As cuobjdump shows it for 2.20, 2.21 and 2.22."""
    built = wheel.installed()
    assert str(built) == "CUDA 12.5: sm_60 sm_70 sm_80 sm_89, and PTX for 9.0"
    assert {"libcudnn.so.9", "libcublasLt.so.12", "libcusolver.so.11"} < set(built.libraries)


@pytest.mark.parametrize("header", ["", '#define TF_CUDA_COMPUTE_CAPABILITIES ""'])
def test_a_build_that_does_not_tell_is_no_error(monkeypatch, tmp_path, header):
    write(tmp_path, {"cuda_config.h": header})
    monkeypatch.setattr(wheel, "_CONFIG", tmp_path / "cuda_config.h")
    assert wheel.installed() is None


def test_a_builds_own_list_of_architectures_comes_first(monkeypatch):
    told = {"cuda_compute_capabilities": ["sm_80", "sm_120"]}
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: told)
    assert str(wheel.installed()) == "CUDA 12.5: sm_80 sm_120"


@pytest.mark.parametrize(
    ("capability", "supported", "version", "words"),
    [
        ((7, 5), (12, 0), "2.22.1", None),
        ((8, 6), (12, 2), "2.20.0", None),
        ((9, 0), (12, 5), "2.20.0", None),
        ((12, 0), (12, 8), "2.21.0", None),
        ((9, 0), (12, 2), "2.22.1", "Update the driver to version 555 or later"),
        ((12, 0), (13, 0), "2.20.0", "needs TensorFlow 2.21 or later"),
        ((10, 0), (12, 8), "2.20.0", "needs TensorFlow 2.21 or later"),
    ],
)
def test_a_visible_gpu_on_which_the_kernels_cannot_start(
    monkeypatch, warned, capability, supported, version, words
):
    monkeypatch.setattr(tf, "__version__", version)
    with pretended_gpus.pretend(1, capability=capability, driver=supported):
        [gpu] = [finding for finding in installation.devices() if finding.topic == "GPU 0"]
        Towers(1)
    assert gpu.broken == bool(words) and (words or "") in gpu.fix
    assert warned() == ([f"TensorFlow cannot use the GPU. {gpu.fix}"] if words else [])
