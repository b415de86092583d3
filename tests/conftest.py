import ctypes.util
import fcntl
import gc
import os
import pathlib
import subprocess
import sys
import types
from unittest import mock

import pytest

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# NumPy's idle threads would spin on the cores of the other test files.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tests compare bits, count logical devices and run side by side, so they see no GPU. The
# user's choice is kept, where workers inherit it, for the processes of the tests that need one.
os.environ.setdefault("TF1TRAIN_TEST_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
os.environ["CUDA_VISIBLE_DEVICES"] = ""

# These tests are about files, flags and messages, so in the quick set their sessions skip the graph
# optimiser, and with it the native kernels. Those that are marked `optimised` keep it.
UNOPTIMISED = (
    "tests/checkpoints/",
    "tests/classic/",
    "tests/cli/",
    "tests/data/",
    "tests/examples/",
    "tests/graph_import/",
    "tests/models/",
    "tests/recipe/",
    "tests/serving/",
    "tests/session/",
    "tests/test_manual.py",
    "tests/training/",
)


def pytest_configure(config):
    import one_layer  # noqa: F401

    config.addinivalue_line("markers", "optimised: keeps the graph optimiser in any folder")
    # Imports and graphs make many objects and little garbage, which Python would keep seeking.
    gc.set_threshold(100_000)


def is_quick(config):
    return config.getoption("markexpr") == "not slow"


def pytest_collection_finish(session):
    import haste

    if is_quick(session.config):
        os.environ[haste.SWITCH] = "1"
    haste.begin()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    import grappler

    is_marked = item.get_closest_marker("optimised") is not None
    is_spared = is_quick(item.config) and item.nodeid.startswith(UNOPTIMISED)
    with grappler.switched(is_marked or not is_spared):
        return (yield)


@pytest.fixture
def graph():
    """A fresh default graph."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as fresh:
        yield fresh


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files."""
    folder = os.environ.get("TF1TRAIN_SHARED")
    if not folder:
        pytest.skip("set TF1TRAIN_SHARED to the folder of public test files")
    return pathlib.Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which spares an import of TensorFlow."""
    from tf1train.cli.main import run

    def invoke(*argv):
        capsys.readouterr()
        status = run([str(argument) for argument in argv])
        out, err = capsys.readouterr()
        return types.SimpleNamespace(status=status, out=out, err=err)

    return invoke


@pytest.fixture
def warned(caplog):
    """A function that returns the package's warnings so far, without TensorFlow's."""
    return lambda: [
        record.getMessage()
        for record in caplog.records
        if record.name.startswith("tf1train") and record.levelname == "WARNING"
    ]


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    os.environ["TF1TRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def spawn(tmp_path_factory):
    """Starts a function in a process of its own, and ends it after the test."""
    from processes import Process

    started = []

    def start(function, *arguments, **options):
        log = tmp_path_factory.mktemp("process") / "log"
        started.append(Process(log, function, *arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def forking(is_forked):
    """Those Pythons come from the fork server, with TensorFlow imported."""
    from processes import run_python

    run = subprocess.run

    def choose(line, *arguments, **options):
        return (run_python if is_forked(line) else run)(line, *arguments, **options)

    return mock.patch.object(subprocess, "run", choose)


@pytest.fixture
def forked_python():
    """For every Python that the package starts."""
    with forking(lambda line: line[0] == sys.executable):
        yield


@pytest.fixture(autouse=True, scope="session")
def forked_converters():
    """Every export starts a Python, to check what it wrote."""
    with forking(lambda line: isinstance(line, list) and "tf1train.serving.converters" in line):
        yield


@pytest.fixture(scope="session")
def on_gpus():
    """Runs Python with the machine's GPUs visible, and skips the test if there is none."""
    chosen = os.environ["TF1TRAIN_TEST_GPUS"]
    support = pathlib.Path(__file__).with_name("support")
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": chosen, "PYTHONPATH": str(support)}
    if chosen == "all":
        del environment["CUDA_VISIBLE_DEVICES"]

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    count = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
    if not ctypes.util.find_library("cuda") or python("-c", count).stdout.strip() == "0":
        pytest.skip("needs a GPU")
    return python


@pytest.fixture(scope="session")
def keras_project(tmp_path_factory):
    """A folder in which `tf1train install` has put the real Keras 2.2.4, once for all workers."""
    from unmodified import INSTALL, run

    base = tmp_path_factory.getbasetemp()
    project = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "keras_project"
    project.mkdir(exist_ok=True)
    with open(project / "requirements.txt", "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (project / ".tf1train").exists():
            print("tensorflow-gpu==1.12.0\nKeras>=2.0.8\nnumpy==1.14.5", file=file, flush=True)
            done = run(launcher=INSTALL, cwd=project)
            assert done.returncode == 0, done.stderr
    return project


@pytest.fixture(scope="session")
def tiny_folders(tmp_path_factory):
    """33 training and 21 validation pictures in 3 classes."""
    from tiny_data import write_folders

    return write_folders(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_arrays(tiny_folders, tmp_path_factory):
    """The same pictures as arrays. With no decoder in its graph, a run takes a third as long."""
    from tiny_data import pack_folders

    return pack_folders(tiny_folders, tmp_path_factory.mktemp("arrays") / "tiny.npz")


@pytest.fixture(scope="session")
def sample_run(tmp_path_factory):
    """A run of 40 steps on the sample data, to read or to copy."""
    import tf1train

    folder = tmp_path_factory.mktemp("sample_run")
    options = {"batch_size": 16, "max_steps": 40, "log_steps": 10, "num_validation": 50}
    tf1train.train(model="one_layer", ckpt_save_path=folder, device="cpu", **options)
    return folder
