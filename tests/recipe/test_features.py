"""A new head on a stored graph's features, against the same training in NumPy."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from data_files import encoded
from other_runtimes import run_onnx, run_tflite
from processes import command, loopback_hosts
from stored_models import MODELS
from tiny_graphs import PICTURES, SHAPE, assert_predicts, dense, images, save, with_loss

import tf1train
from tf1train.errors import UserError

RANDOM = np.random.RandomState(0)
DATA, LABELS = RANDOM.randint(0, 256, (12, *SHAPE), np.uint8), np.arange(12) % 3
KERNEL = np.float32(RANDOM.normal(size=[1, 1, 3, 5]))
STEPS, RATE = 4, 0.5
DESCENT = {"optimizer": "sgd", "learning_rate": RATE, "lr_schedule": "constant", "max_steps": STEPS}


def maps(x):
    kernel = tf.get_variable("kernel", initializer=KERNEL)
    return tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME"), "maps")


def expected_head(features):
    """Gradient descent on the whole data, whose order then does not matter."""
    weights, biases = np.zeros([features.shape[1], 3]), np.zeros(3)
    for _ in range(STEPS):
        errors = (softmax(features @ weights + biases) - np.eye(3)[LABELS]) / len(LABELS)
        weights, biases = weights - RATE * features.T @ errors, biases - RATE * errors.sum(0)
    return weights, biases


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def features_of(pictures):
    return np.maximum((pictures / 127.5 - 1) @ KERNEL[0, 0], 0).mean((1, 2))


def assert_is_right(run, features=features_of):
    weights, biases = expected_head(features(DATA))
    found = tf.train.load_variable(str(run.path), "logits/weights")
    np.testing.assert_allclose(found, weights, atol=1e-5)
    expected = softmax(features(PICTURES) @ weights + biases)
    assert_predicts(run.path, expected, None)
    return expected


def training_graph():
    pooled = tf.reduce_mean(maps(images()), [1, 2])
    dropped = tf.nn.dropout(pooled, rate=1 - tf.placeholder(tf.float32, [], "keep"))
    with_loss(dense(tf.identity(dropped, "out")))


def batch_of_one():
    flat = tf.reshape(tf.reduce_mean(maps(images(1)), [1, 2], keepdims=True), [1, 5], "out")
    tf.nn.softmax(dense(flat), name="scores")


def only_the_first():
    tf.identity(maps(images(1)[0][None]), "out")


def channels_first():
    tf.identity(tf.tanh(tf.transpose(maps(images()), [0, 3, 1, 2])), "out")


def decoding():
    picture = tf.image.decode_png(tf.placeholder(tf.string, [], "file"), 3)
    resized = tf.image.resize_bilinear(tf.expand_dims(tf.cast(picture, tf.float32), 0), SHAPE[:2])
    tf.identity(maps((resized - 127.5) / 127.5), "out")


@pytest.fixture
def train(tmp_path):
    np.savez(
        tmp_path / "data.npz", x_train=DATA, y_train=LABELS, x_test=DATA[:5] // 2, y_test=LABELS[:5]
    )
    (tmp_path / "old").mkdir()
    usual = {"data_dir": tmp_path / "data.npz", "batch_size": 12, "device": "cpu", **DESCENT}
    usual |= {"pretrained_ckpt_path": tmp_path / "old", "ckpt_save_path": tmp_path / "run"}
    usual |= {"feature_tensor": "out", "normalization": "symmetric"}

    def start(**options):
        return tf1train.train(**usual | options)

    def flags(**options):
        given = (usual | options).items()
        return ["train", *(f"--{name}={value}" for name, value in given if value is not None)]

    start.flags, start.old = flags, tmp_path / "old"
    return start


@pytest.mark.parametrize(
    ("job", "frozen", "options"),
    [
        (training_graph, None, {"num_gpus": 2, "batch_size": 6}),
        (training_graph, None, {"feature_tensor": "maps:0", "contrast": 1e-9}),
        (batch_of_one, "scores", {}),
        (decoding, "out", {"normalization": None}),
    ],
)
def test_the_head_is_that_of_numpy(job, frozen, options, train):
    save(train.old, job, frozen=frozen)
    run = train(**options)
    shutil.rmtree(train.old)
    assert_is_right(run)


def like_the_first_inception():
    """Its picture is a constant, its batch is 1, and its ops have since been replaced."""
    picture = tf.image.decode_jpeg(tf.constant(encoded(DATA[0], "JPEG"), name="contents"), 3)
    resized = tf.image.resize_bilinear(tf.expand_dims(tf.cast(picture, tf.float32), 0), SHAPE[:2])
    sums = tf.nn.conv2d((resized - 127.5) * (1 / 127.5), KERNEL, 1, "SAME")
    zeros, ones = np.zeros(5, "f"), np.ones(5, "f")
    normalised = tf.raw_ops.BatchNormWithGlobalNormalization(
        t=sums, m=zeros, v=3 * ones, beta=zeros, gamma=2 * ones,
        variance_epsilon=1, scale_after_normalization=True,
    )  # fmt: skip
    parts = tf.split(tf.nn.relu(tf.check_numerics(normalised, "")), [2, 3], 3)
    pooled = tf.nn.avg_pool(tf.raw_ops.Concat(concat_dim=3, values=parts), SHAPE[0], 1, "VALID")
    tf.nn.softmax(tf.matmul(tf.reshape(pooled, [1, 5], "out"), KERNEL[0, 0].T))


@pytest.mark.slow
def test_a_graph_of_2015_is_retrained_and_exported(train, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(
            tf.GraphDef(versions={"producer": 0}, node=[{"name": "n", "op": "NoOp"}])
        )
        like_the_first_inception()
    graph_def = graph.as_graph_def()
    graph_def.ClearField("versions")
    (train.old / "inception.pb").write_bytes(graph_def.SerializeToString())
    run = train(normalization=None)
    expected = assert_is_right(run)
    found = run_onnx(run.export(tmp_path / "onnx", "onnx"), np.float32(PICTURES))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_channels_that_come_first_are_found(train):
    def features(pictures):
        return np.tanh(np.maximum((pictures / 127.5 - 1) @ KERNEL[0, 0], 0)).mean((1, 2))

    save(train.old, channels_first)
    assert_is_right(train(), features)


@pytest.mark.slow
def test_a_run_goes_through_every_command(train, tmp_path, cli):
    """Its graph takes one picture at a time, whatever is done to it."""
    save(train.old, only_the_first, frozen="out")
    run = train()
    shutil.rmtree(train.old)
    expected = assert_is_right(run)
    scores = json.loads(
        cli("test", f"--ckpt_path={run.path}", "--json", f"--report_dir={tmp_path}/report").out
    )
    assert scores["loss"] == pytest.approx(run.metrics[-1]["loss"], 1e-5)
    assert "feature_tensor" in (tmp_path / "report/index.html").read_text()
    assert "logits/weights" in cli("inspect", run.path).out

    served = tf2.saved_model.load(run.export(tmp_path / "saved")).signatures["pixels"]
    np.testing.assert_allclose(served(pixels=PICTURES)["probabilities"], expected, atol=1e-5)
    for format, execute in (("tflite", run_tflite), ("onnx", run_onnx)):
        found = execute(run.export(tmp_path / format, format), np.float32(PICTURES / 127.5 - 1))
        np.testing.assert_allclose(found, expected, atol=1e-5)

    others = {"pretrained_ckpt_path": run.path, "feature_tensor": None, "normalization": None}
    assert_predicts(
        train(**others, ckpt_save_path=tmp_path / "same", max_steps=0).path, expected, None
    )
    assert_is_right(train(**others, ckpt_save_path=tmp_path / "anew", exclude_scopes="logits"))
    assert "already complete" in cli(*train.flags()).out


@pytest.mark.optimised
@pytest.mark.parametrize("flips", [0, pytest.param(0.5, marks=pytest.mark.slow)])
def test_a_killed_run_resumes_to_the_same_bits(flips, train, tmp_path, spawn):
    save(train.old, batch_of_one, frozen="scores")
    options = {"optimizer": "adamw", "learning_rate": 0.01, "batch_size": 5, "num_gpus": 2}
    options |= {"max_steps": 300, "save_steps": 7, "eval_steps": 0, "random_flip_prob": flips}
    whole = spawn(command, *train.flags(**options, ckpt_save_path=tmp_path / "whole"))
    assert whole.status() == 0, whole.output
    killed = spawn(command, *train.flags(**options))
    killed.wait_until((tmp_path / "run/model.ckpt-14.index").exists)
    assert killed.kill() == -9
    shutil.rmtree(train.old)
    assert spawn(command, *train.flags(**options)).status() == 0
    heads = [tf.train.load_variable(str(tmp_path / n), "logits/weights") for n in ("whole", "run")]
    assert heads[0].any() and heads[0].tobytes() == heads[1].tobytes()


@pytest.mark.slow
def test_only_the_first_host_needs_the_old_file(train, tmp_path, spawn):
    save(train.old, batch_of_one, frozen="scores")
    shared = {"worker_hosts": ",".join(loopback_hosts(2)), "batch_size": 6}
    hosts = [
        spawn(command, *train.flags(**shared, task_index=0)),
        spawn(command, *train.flags(**shared, task_index=1, pretrained_ckpt_path="elsewhere")),
    ]
    assert [host.status() for host in hosts] == [0, 0], hosts[1].output
    assert_is_right(tf1train.load_run(tmp_path / "run"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_tensor": None}, r"name its features with --feature_tensor.*\n.*Reshape"),
        (
            {"feature_tensor": "pool_3"},
            r"no tensor 'pool_3' for --feature_tensor.*\n  .*\n  Mean:0",
        ),
        ({"feature_tensor": "kernel"}, "has no input that leads to"),
        ({"normalization": None}, "do not show how pictures were scaled"),
        ({"pretrained_ckpt_path": None}, "needs the stored model"),
        ({"model": "resnet18"}, "Leave --model out"),
        ({"image_size": 8}, "takes 4×4×3 pictures"),
        ({"exclude_scopes": "weights"}, "keeps all its weights"),
    ],
)
def test_mistakes_are_named(options, message, train, tmp_path):
    save(train.old, batch_of_one, frozen="scores")
    with pytest.raises(UserError, match=message):
        train(**options)
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_that_fits_no_model_suggests_its_features(train):
    save(train.old, training_graph)
    with pytest.raises(
        UserError, match=r"with --feature_tensor. Likely ones are:\n(.*\n)?  Mean:0"
    ):
        train(feature_tensor=None, model="one_layer")


@pytest.mark.slow
@pytest.mark.parametrize("path", ["embedder", "keras_segmenter.h5"])
def test_the_tensor_that_is_suggested_gives_the_features_of_load_graph(path, train):
    options = {"pretrained_ckpt_path": MODELS / path, "normalization": "unit"}
    with pytest.raises(UserError, match="Likely ones") as refusal:
        train(**options, feature_tensor=None)
    tensor = str(refusal.value).splitlines()[1].split()[0]
    model = tf1train.load_graph(MODELS / path, outputs=tensor)
    [spec] = model.inputs.values()
    side = spec.shape[1] or 8
    pictures = RANDOM.randint(0, 256, (12, side, side, spec.shape[3]), np.uint8)
    np.savez(train.old / "data.npz", x=pictures, y=LABELS)
    options |= {"data_dir": train.old / "data.npz", "validation_share": 0, "image_size": side}
    run = train(**options, feature_tensor=tensor)
    [values] = model(np.float32(pictures / 255)).values()
    weights, _ = expected_head(values.reshape(12, -1, values.shape[-1]).mean(1))
    found = tf.train.load_variable(str(run.path), "logits/weights")
    np.testing.assert_allclose(found, weights, atol=1e-5)


def test_a_run_keeps_its_features(train, tmp_path):
    save(train.old, batch_of_one, frozen="scores")
    run = train(max_steps=1)
    for change in ({"feature_tensor": "maps"}, {"normalization": "unit"}, {"image_size": 8}):
        with pytest.raises(UserError, match=f"--{next(iter(change))}"):
            train(**change)
    with pytest.raises(UserError, match="Leave --mean out"):
        run.predict(PICTURES[0], mean=100)

    # A run folder may come from anybody.
    file = run.path / "graph-0.meta"
    meta = tf.MetaGraphDef.FromString(file.read_bytes())
    meta.graph_def.node.add(name="read", op="ReadFile", input=["tf1train_images"])
    file.write_bytes(meta.SerializeToString())
    with pytest.raises(UserError, match="ReadFile"):
        tf1train.load_run(run.path)
