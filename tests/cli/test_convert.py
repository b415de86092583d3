import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from data_files import contents, encoded, flat, noise, numbered, write

from tf1train.data import open_dataset
from tf1train.errors import UserError

# Written by the first release. It stands for what users have stored, so it is never regenerated.
VERSION_1 = pathlib.Path(__file__).parents[1] / "fixtures" / "records-v1"


def stock_read(folder, pattern):
    features = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/text": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }
    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob(pattern))))
    return [
        {
            key.rpartition("/")[2]: value.numpy()
            for key, value in tf.io.parse_single_example(r, features).items()
        }
        for r in records
    ]


def test_shards_are_shuffled_and_stock_tensorflow_reads_them(tmp_path, cli):
    source, output = tmp_path / "in", tmp_path / "out"
    numbered(source / "train", 20, ["chat", "émeu"])
    jpeg = encoded(noise(), "JPEG")
    write(source / "val", {"émeu/a.jpg": jpeg, "émeu/b.tif": encoded(noise(), "TIFF")})
    result = cli("convert", f"--data_dir={source}", f"--output_dir={output}", "--num_shards=3")
    assert result.status == 0 and "train: 20 examples in 3 shards" in result.out

    train = stock_read(output, "train-*-of-00003")
    levels = [int(tf.io.decode_image(record["encoded"])[0, 0, 0]) for record in train]
    assert sorted(levels) == list(range(20))
    assert [record["label"] for record in train] == [level % 2 for level in levels]
    assert len({record["label"] for record in train[:6]}) == 2
    kept, made = sorted((r["encoded"] for r in stock_read(output, "validation-*")), reverse=True)
    assert kept == jpeg
    np.testing.assert_array_equal(tf.io.decode_image(made), noise())
    assert sorted(contents(open_dataset(output), "validation"))[0][1] == "émeu"

    (output / "train-00001-of-00003").unlink()
    with pytest.raises(UserError, match="train-00001-of-00003 is missing"):
        open_dataset(output)


def test_version_1_shards_open_and_a_newer_version_is_refused(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "shards")
    dataset = open_dataset(folder)
    assert dataset.class_names == ("chat", "émeu")
    assert sorted(contents(dataset, "train")) == [(i, dataset.class_names[i % 2]) for i in range(6)]
    assert sorted(contents(dataset, "validation")) == [(0, "chat"), (1, "émeu")]
    (folder / "tf1train_dataset.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="format version 2"):
        open_dataset(folder)


def test_arrays_convert_with_their_class_names(tmp_path, cli):
    assert (
        cli("convert", f"--output_dir={tmp_path}", "--num_train=30", "--num_validation=10").status
        == 0
    )
    original, converted = open_dataset(num_train=30), open_dataset(tmp_path)
    assert converted.class_names == original.class_names
    assert sorted(contents(converted, "train")) == sorted(contents(original, "train"))


def test_pairs_stay_pairs_and_a_share_is_held_out_on_request(tmp_path, cli):
    write(tmp_path / "in", {f"cover/{i}.png": flat(i) for i in range(10)})
    write(tmp_path / "in", {f"stego/{i}.png": flat(100 + i) for i in range(10)})
    cli("convert", tmp_path / "in", tmp_path / "out", "--num_shards=3", "--validation_share=0.2")
    dataset = open_dataset(tmp_path / "out")
    found = contents(dataset, "train")
    assert len(found) == 16 and dataset.split("train").group_size == 2
    assert found[1::2] == [(level + 100, "stego") for level, _ in found[::2]]


def test_a_bad_image_stops_it_or_is_skipped(tmp_path, cli):
    source = write(numbered(tmp_path / "in", 4), {"cat/cut.png": encoded(noise())[:80]})
    result = cli("convert", source, tmp_path / "out")
    assert result.status == 1 and "cut.png" in result.err
    result = cli("convert", source, tmp_path / "out", "--on_bad_example=skip")
    assert "4 examples in 1 shard, 1 skipped" in result.out
    assert len(open_dataset(tmp_path / "out").whole()) == 4


def test_only_a_conversion_is_ever_replaced(tmp_path, cli):
    source, output = numbered(tmp_path / "in", 4), tmp_path / "out"
    write(tmp_path, {"theirs/train-00000-of-00001": "precious"})
    assert "other files" in cli("convert", source, tmp_path / "theirs", "--overwrite").err
    cli("convert", source, output, "--num_shards=2")
    assert "--overwrite" in cli("convert", source, output).err
    assert "own folder" in cli("convert", output, output, "--overwrite").err
    assert cli("convert", source, output, "--overwrite").status == 0
    assert [path.name for path in output.glob("*-of-*")] == ["data-00000-of-00001"]


def test_a_killed_conversion_is_not_taken_for_a_whole_one(tmp_path, cli):
    command = [sys.executable, "-m", "tf1train", "convert", f"--output_dir={tmp_path}"]
    with subprocess.Popen([*command, "--num_shards=200"]) as process:
        while process.poll() is None and len(os.listdir(tmp_path)) < 4:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("train-*"))
    with pytest.raises(UserError, match="did not finish"):
        open_dataset(tmp_path)
    assert cli(*command[3:], "--num_train=10", "--num_validation=10").status == 0
    assert len(open_dataset(tmp_path).whole()) == 20 and not list(tmp_path.glob(".*"))
