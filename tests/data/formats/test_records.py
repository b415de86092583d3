import os
import struct

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from data_files import contents, encoded, evaluate, flat, levels, noise, slim_records, write_records

from tf1train.data import images, open_dataset
from tf1train.data.formats import record_files
from tf1train.errors import UserError


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("own_cache")
    monkeypatch.setenv("TF1TRAIN_CACHE", str(folder))
    return folder


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ("train-00000-of-00001", "validation-00000-of-00001"),
        ("flowers_train_00000-of-00001.tfrecord", "flowers_validation_00000-of-00001.tfrecord"),
        ("train.record", "val.record"),
        ("test_set-train.tfrecord-00000-of-00001", "test_set-test.tfrecord-00000-of-00001"),
        ("mytrain01", "myvalidation01"),
        ("train/a", "Valid/a"),
    ],
)
def test_splits_come_from_names(tmp_path, train, other):
    write_records(tmp_path / train, slim_records(range(3)))
    write_records(tmp_path / other, slim_records([7]))
    dataset = open_dataset(tmp_path)
    assert contents(dataset, "train") == [(0, "0"), (1, "1"), (2, "2")]
    assert contents(dataset, "validation") == [(7, "1")]


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ({"image": encoded(noise(4, 6)), "label": 1}, {}),
        ({"image_raw": noise(4, 6).tobytes(), "height": 4, "width": 6, "depth": 3, "label": 1}, {}),
        ({"image": noise(4, 6).tobytes(), "shape": [4, 6, 3], "label": 1.0}, {}),
        (
            {
                "image": (noise(4, 6) / 255).astype("<f4").tobytes(),
                "shape": [4, 6, 3],
                "label": b"1",
            },
            {},
        ),
        ({"image": noise(4, 6).ravel().tolist(), "shape": [4, 6, 3], "label": [0, 1, 0]}, {}),
        (
            {"p": noise(4, 6).tobytes(), "q": 1},
            {"image_key": "p", "label_key": "q", "raw_shape": (4, 6, 3)},
        ),
    ],
)
def test_schemas(tmp_path, features, options):
    split = open_dataset(write_records(tmp_path / "a", [features]), **options).whole()
    np.testing.assert_array_equal(evaluate(split, (4, 6, 3))["images"][0], noise(4, 6))
    assert split.labels.tolist() == [1]


def test_labels_that_are_names_agree_across_shards(tmp_path):
    for shard, words in enumerate([[b"dog", b"cat"], [b"cat", b"ant"]]):
        write_records(tmp_path / f"{shard}.tfrec", slim_records(range(2), words.__getitem__))
    assert [name for _, name in contents(open_dataset(tmp_path))] == ["dog", "cat", "cat", "ant"]


def test_class_text_names_the_classes(tmp_path):
    records = slim_records(range(1, 4), int)
    for record, text in zip(records, [b"crane", b"tench", b"crane"], strict=True):
        record["image/class/text"] = text
    path = write_records(tmp_path / "a", records)
    names = open_dataset(path, label_offset=1).class_names
    assert names == ("crane (0)", "tench", "crane (2)")
    assert open_dataset(path, class_names=names, label_offset=1).whole().labels.tolist() == [
        0,
        1,
        2,
    ]


def test_other_keys_are_listed(tmp_path):
    write_records(tmp_path / "train.record", [{"photo": encoded(flat(0)), "kind": 0}])
    with pytest.raises(UserError, match=r"train\.record, record 0.*keys: kind, photo.*--image_key"):
        open_dataset(tmp_path)
    with pytest.raises(UserError, match="--label_key"):
        open_dataset(tmp_path, image_key="photo")


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_packed_shards_are_unpacked_once_outside_their_folder(tmp_path, cache, compression):
    path = write_records(tmp_path / "shard", slim_records(range(3)), compression)
    path.write_bytes(path.read_bytes() * 2)
    assert len(contents(open_dataset(tmp_path))) == 6
    (copy,) = cache.iterdir()
    made = copy.stat().st_ino
    assert len(open_dataset(tmp_path).whole()) == 6
    assert copy.stat().st_ino == made and os.listdir(tmp_path) == ["shard"]
    write_records(path, slim_records([5]), compression)
    assert contents(open_dataset(tmp_path)) == [(5, "2")]


def test_a_truncated_gzip_shard_is_seen(tmp_path):
    path = write_records(tmp_path / "a.gz", slim_records(range(3)), "GZIP")
    path.write_bytes(path.read_bytes()[:-6])
    assert open_dataset(tmp_path).whole().labels.tolist() == [0, 1, 2, -1]


def test_the_index_is_cached_and_survives_damage(tmp_path, cache, monkeypatch):
    records = [{"image": encoded(noise(400, 400)), "label": label} for label in (1, 0, 1)]
    fingerprint = open_dataset(write_records(tmp_path / "a", records)).fingerprint
    with monkeypatch.context() as patch:
        patch.delattr(record_files, "scan")
        assert open_dataset(tmp_path).fingerprint == fingerprint
    (index,) = cache.iterdir()
    index.write_bytes(index.read_bytes()[:100])
    assert open_dataset(tmp_path).fingerprint == fingerprint


@pytest.mark.parametrize(
    ("damage", "number", "reason"),
    [
        ("data", 2, "data does not match"),
        ("length", 2, "length does not match"),
        ("length", 0, "length does not match"),
        ("cut", 4, "truncated"),
    ],
)
def test_a_corrupt_record_is_named_or_skipped(tmp_path, damage, number, reason):
    path = write_records(tmp_path / "train-00000-of-00001", slim_records(range(5)))
    content, start = bytearray(path.read_bytes()), 0
    for _ in range(number):
        start += 16 + struct.unpack_from("<Q", content, start)[0]
    if damage == "cut":
        del content[start + 40 :]
    else:
        content[start + (60 if damage == "data" else 1)] ^= 0x40
    path.write_bytes(content)
    split = open_dataset(tmp_path).whole()
    with pytest.raises(UserError, match=f"train-00000-of-00001, record {number}: .*{reason}"):
        evaluate(split, (8, 8, 1))
    batch = evaluate(split, (8, 8, 1), on_bad_example="skip")
    assert batch["weights"].tolist() == [i != number for i in range(5)]
    assert levels(batch) == [0 if i == number else i for i in range(5)]


def test_damage_after_opening_is_still_caught(tmp_path):
    path = write_records(tmp_path / "a", slim_records(range(2)))
    split = open_dataset(path).whole()
    path.write_bytes(path.read_bytes().replace(b"IDAT", b"IDAX"))
    assert "record 0: the record is corrupt" in split.first_problem()


def test_a_huge_record_is_refused_from_its_header(tmp_path):
    length = struct.pack("<Q", 2**40)
    (tmp_path / "a").write_bytes(length + record_files.frame(length)[-4:] + b"abc")
    with pytest.raises(UserError, match=r"record 0: .* over the limit of 536,870,912"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("file", "image", "label"),
    [
        ("imagenet-schema/validation-00000-of-00002", "image/encoded", "image/class/label"),
        ("tfds-schema/cifar10_test.tfrecord", "image", "label"),
    ],
)
def test_public_records_read_as_in_tensorflow(shared, file, image, label):
    path = shared / "records" / file
    split = open_dataset(path.parent).split("validation")
    records = [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(str(path))]
    assert len(split) == len(records)
    for index, record in enumerate(records):
        assert split.read(index) == record.features.feature[image].bytes_list.value[0]
        assert split.labels[index] == record.features.feature[label].int64_list.value[0]
        assert images.read_header(split.read(index)).format in ("JPEG", "PNG")
