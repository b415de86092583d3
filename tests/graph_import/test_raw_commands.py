"""`inspect` and `predict --raw`, and graphs that TensorFlow 1.15 wrote with odd ops or names."""

import json
import shlex
import shutil

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from stored_models import MODELS, assert_same, recorded, written

import tf1train

ODD = MODELS.parent / "odd_graphs"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("path", "name", "flags"),
    [
        ("detector.pb", "detector", []),
        ("tagger", "tagger", ["--output_tensor=probabilities:0"]),
        ("text", "text", []),
        ("text", "text_sparse", ["--tags=bags"]),
        ("keras_segmenter.h5", "keras_segmenter", []),
    ],
)
def test_the_command_that_inspect_prints_works(path, name, flags, tmp_path, cli):
    inputs, outputs = recorded(name)
    odd = tmp_path / 'it\'s $(odd); "x"'
    odd.mkdir()
    (shutil.copytree if (MODELS / path).is_dir() else shutil.copy)(MODELS / path, odd / path)
    text = cli("inspect", odd / path, *flags).out
    for key, array in (inputs | outputs).items():
        assert f"  {key}: {'string' if array.dtype.kind == 'S' else array.dtype}" in text
    np.savez("inputs.npz", **inputs)
    result = cli(*shlex.split(text.splitlines()[-1])[1:])
    assert result.status == 0, result.err
    with np.load("outputs.npz") as found:
        assert_same(dict(found), outputs)


def test_inspect_gives_types_and_shapes_as_json(cli):
    facts = json.loads(cli("inspect", MODELS / "embedder", "--json").out)
    assert facts["inputs"] == {"input": {"dtype": "float32", "shape": [None, 8, 8, 3]}}
    assert facts["outputs"] == {"embeddings": {"dtype": "float32", "shape": [None, 6]}}
    assert facts["changes"] == ["phase_train is False"]


def test_inspect_lists_the_ends_of_a_graph_that_cannot_run(tmp_path, cli):
    shutil.copy(MODELS / "tagger/model.meta", tmp_path)
    text = cli("inspect", "model.meta").out
    assert "words: int32 [?, ?]" in text and "probabilities: float32 [?, ?, 3]" in text
    assert "is not frozen" in text and "try next" not in text


def test_names_from_a_file_stay_plain_text(cli):
    name = "\x1b[2J\nfile"
    with tf.Graph().as_default(), tf.Session() as sess:
        x = tf.placeholder(tf.float32, [], "x")
        served = tf.saved_model.predict_signature_def({name: x}, {name: -x, "file": x})
        builder = tf.saved_model.Builder("model")
        builder.add_meta_graph_and_variables(sess, ["serve"], {name: served, "z": served})
        builder.save()
    np.save("x.npy", 2)
    words = ["predict", "--raw", "model", "x.npy", "--output=y.npz"]
    for result in (cli("inspect", "model"), cli(*words), cli(*words, f"--signature={name}")):
        shown = result.out + result.err
        assert "\\x1b[2J\\nfile" in shown and "\x1b" not in shown
    assert dict(np.load("y.npz")) == {name: -2, "file": 2}


def test_a_failure_replaces_nothing(tmp_path, cli):
    def build():
        tf.io.decode_base64(tf.placeholder(tf.string, [], "text"), name="decoded")

    def error(*words):
        result = cli("predict", "--raw", "graph.pb", *words)
        assert result.status and (tmp_path / "out.npy").read_bytes() == before
        return result.err

    written(tmp_path, build)
    np.save("in.npy", "aGk")
    assert cli("predict", "--raw", "graph.pb", "in.npy", "--output=out.npy").status == 0
    assert np.load("out.npy") == b"hi"
    before = (tmp_path / "out.npy").read_bytes()
    np.savez("objects.npz", text=np.array("aGk", object))
    np.save("objects.npy", np.array("aGk", object))
    np.save("zero.npy", "aAA")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "objects.npz").read_bytes()[:90])
    assert "never unpickled" in error("objects.npz", "--output=out.npy")
    assert "never unpickled" in error("objects.npy", "--output=out.npy")
    assert "cut.npz is damaged" in error("cut.npz", "--output=out.npy")
    assert "end in a zero byte" in error("zero.npy", "--output=out.npy")
    assert "one of this command's inputs" in error("out.npy", "--output=out.npy")
    assert "one of this command's inputs" in error("in.npy", "--output=graph.pb")
    assert "--output=outputs.npz" in error("in.npy")
    assert "--top_k is for image classifiers" in error("in.npy", "--output=out.npy", "--top_k=1")
    assert "--output needs --raw" in cli("predict", "graph.pb", "in.npy", "--output=out.npy").err


@pytest.mark.parametrize("path", ["resampler.pb", "rotate.pb", "nameless", "nameless/.meta"])
def test_contribs_ops_and_a_checkpoint_without_a_name_predict(path, cli):
    expected = json.loads((ODD / "expected.json").read_text())[path.partition("/")[0]]
    result = cli("predict", ODD / path, ODD / "picture.png", "--normalization=raw", "--json")
    tops = sorted(json.loads(result.out)[0]["predictions"], key=lambda top: top["index"])
    np.testing.assert_allclose([top["confidence"] for top in tops], expected, atol=1e-4)
    assert list(tf1train.load_graph(ODD / path).outputs) == ["scores"]


def test_a_checkpoint_with_our_own_sampler_opens():
    pictures = np.float32(np.random.RandomState(0).uniform(size=(1, 4, 4, 1)))
    with tf.Graph().as_default(), tf.Session() as sess:
        x = tf.placeholder(tf.float32, pictures.shape, "x")
        theta = tf.Variable([[0.9, 0.1, 0, 0.2, 1, 0]])
        y = tf.identity(tf1train.spatial_transformer(x, theta, (3, 3)), "y")
        sess.run(theta.initializer)
        tf.train.Saver().save(sess, "./model")
        expected = {"y": sess.run(y, {x: pictures})}
    assert_same(tf1train.load_graph("model")(pictures), expected)


def words_to_classes():
    words = tf.gather(np.eye(256, 2, dtype=np.float32), tf.placeholder(tf.int32, [None, 16]))
    tf.nn.softmax(tf.matmul(tf.reduce_mean(words, 1), tf.ones([2, 3])))


def pictures_to_boxes():
    pixels = tf.cast(tf.placeholder(tf.uint8, [1, 4, 4, 1]), tf.float32)
    scores = tf.sigmoid(tf.matmul(tf.reshape(pixels, [1, 16]), tf.ones([16, 3])))
    tf.image.non_max_suppression(tf.ones([3, 4]), scores[0], 2)


@pytest.mark.parametrize("build", [words_to_classes, pictures_to_boxes])
def test_a_text_model_or_a_detector_does_not_pass_for_an_image_classifier(build, tmp_path, cli):
    file = written(tmp_path, build)
    [command] = json.loads(cli("inspect", file, "--json").out)["next"]
    assert "--raw" in command
    assert cli("predict", file, ODD / "picture.png").status == 1
