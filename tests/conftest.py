import os
import pathlib
import types

import pytest

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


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


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    os.environ["TF1TRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
