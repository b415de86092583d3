"""The `.h5` files of Keras 2.2.4 and of 1.15's `tf.keras`."""

import json
import shutil
import sys

import h5py
import numpy as np
import pytest
import unmodified
from stored_models import MODELS, assert_same, recorded

import tf1train
from tf1train.errors import UserError


@pytest.mark.parametrize(
    "name",
    [
        "keras_segmenter",
        "keras_lstm",
        "tf_keras_embedder",
        "keras_elsewhere",
        pytest.param("keras_layers", marks=pytest.mark.slow),
    ],
)
def test_it_computes_what_keras_did(name):
    inputs, outputs = recorded(name)
    assert_same(tf1train.load_graph(MODELS / f"{name}.h5")(inputs), outputs)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_a_file_of_tensorflow_2_opens_and_the_callers_model_lives_on(tmp_path):
    import tf_keras

    layers, pictures = tf_keras.layers, recorded("segmenter")[0]["images"]
    images = layers.Input((8, 8, 3))
    net = layers.Conv2D(2, 3, activation="swish")(layers.RandomFlip()(images))
    net = layers.UpSampling2D(interpolation="bilinear")(net[:, 1:] * 2.0 + 1)
    model = tf_keras.Model(images, layers.Dense(2, name="last")(net))
    model.save(tmp_path / "model.h5")
    found = tf1train.load_graph(tmp_path / "model.h5")(pictures)
    assert_same(found, {"last": model(pictures, training=False).numpy()})


def with_layer(folder, kind, **config):
    """A model whose middle layer is this one."""
    file = shutil.copy(MODELS / "keras_lambda.h5", folder / "best.model")
    with h5py.File(file, "r+") as root:
        model = json.loads(root.attrs["model_config"])
        extra = config.pop("beside", {})
        layer = {"class_name": kind, "config": {"name": "middle", **config}, **extra}
        model["config"]["layers"][1] = layer
        root.attrs["model_config"] = json.dumps(model)
    return file


def test_a_layers_name_is_a_name_for_its_output(tmp_path):
    inputs, outputs = recorded("keras_lambda")
    file = with_layer(tmp_path, "Rescaling", scale=2)
    assert_same(tf1train.load_graph(file, outputs=["first", "last"])(inputs), outputs)
    rest = tf1train.load_graph(file, inputs="first")
    assert_same(rest(outputs["first"]), {"last": outputs["last"]})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("keras_lambda", "the Lambda layer twice"),
        ("keras_custom", "doubling_1, of the custom or unsupported class Doubling"),
        ("keras_weights", "only weights"),
    ],
)
def test_a_file_that_needs_its_program_says_so(name, cause, cli):
    result = cli("inspect", MODELS / f"{name}.h5")
    assert result.status == 1 and cause in result.err and "model.load_weights" in result.err


@pytest.mark.slow
def test_the_way_round_works(tmp_path):
    program = """
        import sys, tensorflow as tf
        from tensorflow import keras
        model = keras.Sequential([
            keras.layers.Dense(2, input_shape=(3,)),
            keras.layers.Lambda(lambda x: 2 * x),
            keras.layers.Dense(1),
        ])
        model.load_weights(sys.argv[1])
        session = keras.backend.get_session()
        tf.saved_model.simple_save(session, "saved", {"x": model.input}, {"last": model.output})
    """
    unmodified.write(tmp_path, {"save.py": program})
    done = unmodified.run("save.py", MODELS / "keras_lambda.h5", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    inputs, outputs = recorded("keras_lambda")
    found = tf1train.load_graph(tmp_path / "saved")(inputs["first_input"])
    assert_same(found, {"last": outputs["last"]})


NAMED = {"module": "planted", "class_name": "function", "config": "f", "registered_name": "f"}


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("Lambda", {"function": "f", "function_type": "function", "module": "planted"}),
        ("TimeDistributed", {"layer": {"class_name": "Lambda", "config": {"module": "planted"}}}),
        ("f", {"beside": {"module": "planted"}}),
        ("Activation", {"activation": NAMED}),
        ("Activation", {"activation": "planted.f"}),
        ("TFOpLambda", {"function": "load_library"}),
        ("TensorFlowOpLayer", {"node_def": {"name": "read", "op": "ReadFile"}}),
        ("StringLookup", {"vocabulary": "words.txt"}),
    ],
)
def test_nothing_that_a_file_names_is_run(kind, config, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def f(x): return x")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=r"Lambda layer|custom|is refused"):
        tf1train.load_graph(with_layer(tmp_path, kind, **config))
    assert "planted" not in sys.modules


def test_what_only_training_needs_may_be_a_projects_own(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("Rescaling = None")
    monkeypatch.syspath_prepend(tmp_path)
    beside = {"module": "planted"}
    file = with_layer(tmp_path, "Rescaling", scale=2, activity_regularizer=NAMED, beside=beside)
    inputs, outputs = recorded("keras_lambda")
    assert_same(tf1train.load_graph(file)(inputs), {"last": outputs["last"]})
    assert "planted" not in sys.modules


@pytest.mark.parametrize("way", ["link", "storage", "virtual", "huge"])
def test_no_other_file_is_read_and_no_huge_array(way, tmp_path):
    file, other = with_layer(tmp_path, "Rescaling", scale=2), str(tmp_path / "other.h5")
    with h5py.File(other, "w") as root:
        root["bias"] = np.float32([1])
    with h5py.File(file, "r+") as root:
        group = root["model_weights/last/last"]
        del group["bias:0"]
        if way == "link":
            group["bias:0"] = h5py.ExternalLink(other, "bias")
        elif way == "storage":
            group.create_dataset("bias:0", (1,), "f4", external=[(other, 0, 4)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((1,), "f4")
            layout[:] = h5py.VirtualSource(other, "bias", (1,))
            group.create_virtual_dataset("bias:0", layout)
        else:
            group.create_dataset("bias:0", (10**11,), "f4", chunks=True)
    with pytest.raises(UserError, match="over the limit" if way == "huge" else "kept elsewhere"):
        tf1train.load_graph(file)


def test_a_truncated_file_is_called_damaged(tmp_path):
    (tmp_path / "cut.h5").write_bytes((MODELS / "keras_lstm.h5").read_bytes()[:5000])
    with pytest.raises(UserError, match=r"cut.h5 is damaged"):
        tf1train.load_graph(tmp_path / "cut.h5")


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_the_ends_keep_their_order_and_batch_norm_its_forced_mode(tmp_path):
    import tf_keras

    layers, rows = tf_keras.layers, np.float32([[1, 8], [3, 2]])
    ends = [layers.Input((2,), name=name) for name in ("right", "left")]
    forced = layers.BatchNormalization(epsilon=0, name="own")(ends[0], training=True)
    usual = layers.BatchNormalization(epsilon=0, name="moving")(ends[1])
    tf_keras.Model(ends, [forced, usual]).save(tmp_path / "model.h5")
    model = tf1train.load_graph(tmp_path / "model.h5")
    assert [*model.inputs, *model.outputs] == ["right", "left", "own", "moving"]
    expected = {"own": np.float32([[-1, 1], [1, -1]]), "moving": rows}
    assert_same(model({"right": rows, "left": rows}), expected)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_an_output_of_a_shared_layer_can_be_named_for_pictures(tmp_path, cli):
    import tf_keras

    layers = tf_keras.layers
    pair = [layers.Input((4, 4, 1), name=name) for name in ("left", "right")]
    shared = layers.Dense(3, "softmax", name="shared")
    tf_keras.Model(pair, [shared(layers.Flatten()(one)) for one in pair]).save(tmp_path / "m.h5")
    facts = json.loads(cli("inspect", tmp_path / "m.h5", "--output_tensor=shared_1", "--json").out)
    assert facts["graph"]["input"] == "right:0"
