"""--mean, --std and --channel_order, against pictures that NumPy has preprocessed."""

import json

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
import tiny_graphs
from tiny_graphs import PICTURES, assert_predicts, dense, images, save, softmax_of

import tf1train
from tf1train.errors import OptionError, UserError

MEAN, STD = [104.0, 117.0, 123.0], [50.0, 60.0, 70.0]
CAFFE = {"mean": MEAN, "std": STD, "channel_order": "bgr"}
BLUE_FIRST = PICTURES[..., ::-1]


def small(x):
    return dense(x) / 50


@pytest.mark.parametrize(
    ("options", "fed"),
    [
        (CAFFE, (BLUE_FIRST - MEAN) / STD),
        ({"mean": "104,117,123"}, PICTURES - MEAN),
        ({"mean": 128, "std": 64}, (PICTURES - 128.0) / 64),
        ({"std": 256}, PICTURES / 256),
        (
            {"normalization": "imagenet", "channel_order": "bgr"},
            (BLUE_FIRST / 255 - [0.406, 0.456, 0.485]) / [0.225, 0.224, 0.229],
        ),
    ],
)
def test_an_old_graph_gets_what_its_program_fed(options, fed, tmp_path):
    expected = save(tmp_path, lambda: tf.nn.softmax(small(images())), softmax_of(small, fed))
    assert_predicts(tmp_path, expected, **{"normalization": None, **options})


@pytest.mark.parametrize("dtype", [tf.uint8, tf.float32])
def test_a_graph_that_scales_itself_may_still_want_blue_first(dtype, tmp_path):
    def net(x):
        return dense(tf.cast(x, tf.float32) / 255)

    expected = save(
        tmp_path, lambda: tf.nn.softmax(net(images(dtype=dtype))), softmax_of(net, BLUE_FIRST)
    )
    assert_predicts(tmp_path, expected, None, channel_order="bgr")
    with pytest.raises(OptionError, match="Leave --mean and --std out"):
        tf1train.load_run(tmp_path, mean=MEAN)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mean=104,117", "one for each of three colours"),
        ("--mean=-104", "from 0 to 255"),
        ("--std=58,0,58", "above 0"),
        ("--mean=0.5 --std=0.25", "Give --mean=127.5 --std=63.75."),
        ("--mean=0.5", "Give --mean=127.5 --std=255."),
        ("--mean=104 --std=0.02", "give --std=50."),
        ("--mean=104 --normalization=unit", "not both"),
        ("--mean=104,117,123", "--mean takes one number"),
        ("--channel_order=bgr", "takes grey pictures"),
        ("--channel_order=grb", "rgb, bgr"),
    ],
)
def test_mistakes_are_named(flags, message, cli, sample_run, tmp_path):
    for command in (
        ["train", f"--ckpt_save_path={tmp_path}"],
        ["test", f"--ckpt_path={sample_run}"],
    ):
        done = cli(*command, *flags.split())
        assert done.status and message in done.err


def linear(images, num_classes, is_training):
    return dense(images, num_classes)


@pytest.fixture
def train(tmp_path):
    pictures = np.random.RandomState(0).randint(0, 256, (12, *tiny_graphs.SHAPE), np.uint8)
    np.savez(tmp_path / "data.npz", x=pictures, y=np.arange(12) % 3)
    usual = {"model": linear, "data_dir": tmp_path / "data.npz", "batch_size": 4}
    usual |= {"validation_share": 0, "ckpt_save_path": tmp_path / "run"}
    return lambda **options: tf1train.train(**usual | options)


def assert_is_fed(checkpoint, fed):
    logits = fed.reshape(3, -1) @ tf.train.load_variable(str(checkpoint), "dense/kernel")
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert_predicts(checkpoint, expected, None)
    return expected


def test_a_run_keeps_them_and_its_exports_have_them(train, tmp_path):
    run = train(max_steps=2, **CAFFE)
    expected = assert_is_fed(run.path, (BLUE_FIRST - MEAN) / STD)
    served = tf2.saved_model.load(run.export(tmp_path / "saved")).signatures["pixels"]
    np.testing.assert_allclose(served(pixels=PICTURES)["probabilities"], expected, atol=1e-5)
    assert_predicts(tmp_path / "saved", expected, None)
    described = json.loads(
        (run.export(tmp_path / "onnx", "onnx") / "preprocessing.json").read_text()
    )
    assert {name: described[name] for name in CAFFE} == CAFFE

    tuned = train(max_steps=1, pretrained_ckpt_path=run.path, ckpt_save_path=tmp_path / "tuned")
    assert_is_fed(tuned.path, (BLUE_FIRST - MEAN) / STD)


def test_a_resume_changes_only_what_it_names(train):
    folder = train(max_steps=1, **CAFFE).path
    with pytest.raises(UserError, match=r"--std: .* in the run"):
        train(std=30)
    train(max_steps=2)
    train(max_steps=3, channel_order="rgb")
    train(max_steps=4, normalization="unit")
    train(max_steps=5, mean=100)
    assert_is_fed(folder / "model.ckpt-2", (BLUE_FIRST - MEAN) / STD)
    assert_is_fed(folder / "model.ckpt-3", (PICTURES - MEAN[::-1]) / STD[::-1])
    assert_is_fed(folder / "model.ckpt-4", PICTURES / 255)
    assert_is_fed(folder / "model.ckpt-5", (PICTURES - 100.0) / 255)
