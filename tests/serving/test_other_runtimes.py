"""Exports are run in LiteRT and ONNX Runtime, on pictures that NumPy has preprocessed."""

import json
import pathlib
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from other_runtimes import run_onnx, run_tflite

import tf1train
from tf1train import layers
from tf1train.errors import UserError
from tf1train.models.networks import resnet

TESTS = pathlib.Path(__file__).parents[1]
OWN = f"{TESTS}/recipe/own_models/net.py:build"
SRNET = pytest.param("srnet", marks=pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def narrow_blocks():
    """ResNet's ops, with a sixty-fourth of its weights, which a converter copies many times."""
    block = resnet._block

    def narrow(*arguments, width, **options):
        return block(*arguments, width=width // 8, **options)

    with mock.patch.object(resnet, "_block", narrow):
        yield


@pytest.fixture(scope="module", params=["resnet18", "stn_classifier", "old graph", OWN, SRNET])
def run(request, tiny_arrays, tmp_path_factory):
    if request.param == "old graph":
        return tf1train.load_run(TESTS / "golden/tf1/graphs/towers", normalization="unit")
    options = {"batch_size": 4, "max_steps": 8, "eval_steps": 0, "num_validation": 2}
    options |= {"learning_rate": 0.05} if request.param == "resnet18" else {}
    folder = tmp_path_factory.mktemp("run")
    return tf1train.train(
        model=request.param, data_dir=tiny_arrays, ckpt_save_path=folder, **options
    )


def predicted(run, pictures):
    rows = (result["predictions"] for result in run.predict(list(pictures)))
    return [
        [top["confidence"] for top in sorted(row, key=lambda top: top["index"])] for row in rows
    ]


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_probabilities_equal_those_of_predict(run, format, tmp_path):
    folder = run.export(tmp_path, format)
    described = json.loads((folder / "preprocessing.json").read_text())
    levels = np.reshape([60, 150, 255], [3, 1, 1, 1])
    pictures = np.uint8(np.random.RandomState(1).uniform(0, levels, [3, *described["shape"]]))
    images = np.float32((pictures - np.array(described["mean"])) / described["std"])
    expected = predicted(run, pictures)
    assert np.ptp(expected, axis=0).max() > 0.005
    found = {"tflite": run_tflite, "onnx": run_onnx}[format](folder, images)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert (folder / "labels.txt").read_text().splitlines() == list(run.class_names)


def test_the_plain_signature_and_what_an_export_may_replace(sample_run, tmp_path, cli):
    source, folder = sample_run, tmp_path / "model"
    assert "model.onnx(images)" in cli("export", source, folder, "--format=onnx").out
    described = json.loads((folder / "preprocessing.json").read_text())
    assert "--overwrite" in cli("export", source, folder).err
    labels = (folder / "labels.txt").read_text()
    (folder / "labels.txt").write_text("my own translation")
    assert "it holds labels.txt" in cli("export", source, folder, "--overwrite").err
    (folder / "labels.txt").write_text(labels)
    assert cli("export", source, folder, "--overwrite").status == 0
    assert not (folder / "model.onnx").exists()

    picture = np.uint8(np.random.RandomState(0).uniform(0, 255, described["shape"]))
    images = np.float32((picture[None] - np.array(described["mean"])) / described["std"])
    served = tf2.saved_model.load(folder).signatures["preprocessed"](images=images)
    expected = tf1train.load_run(source).predict(picture, top_k=1)[0]["predictions"][0]
    assert served["probabilities"].numpy()[0, expected["index"]] == pytest.approx(
        expected["confidence"], 1e-4
    )
    converter = tf2.lite.TFLiteConverter.from_saved_model(str(folder), ["preprocessed"])
    (tmp_path / "model.tflite").write_bytes(converter.convert())
    np.testing.assert_allclose(run_tflite(tmp_path, images), served["probabilities"], atol=1e-3)


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_an_op_that_cannot_be_converted_is_named(format, tiny_arrays, tmp_path):
    def model(images, num_classes, is_training):
        features = tf.math.digamma(2 + tf.abs(layers.flatten(images)))
        return layers.fully_connected(features, num_classes, activation_fn=None)

    run = tf1train.train(
        model=model, data_dir=tiny_arrays, ckpt_save_path=tmp_path / "run", max_steps=1
    )
    with pytest.raises(UserError, match="lacks the op Digamma"):
        run.export(tmp_path / "model", format)
    assert not (tmp_path / "model").exists()
