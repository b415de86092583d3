import os

import pytest
from data_files import contents, encoded, flat, numbered, write

from tf1train.data import open_dataset
from tf1train.data.formats.folders import match_pairs
from tf1train.errors import UserError


@pytest.mark.parametrize("other", ["validation", "Val", "VALID", "Test"])
def test_split_folders_in_any_case(tmp_path, other):
    numbered(tmp_path / "Train", 4), write(tmp_path / other, {"dog/a.png": flat(9)})
    dataset = open_dataset(tmp_path)
    assert contents(dataset, "train") == [(0, "cat"), (2, "cat"), (1, "dog"), (3, "dog")]
    assert contents(dataset, "validation") == [(9, "dog")]


def test_clutter_is_ignored_and_content_decides(tmp_path, caplog):
    clutter = [".DS_Store", "cat/Thumbs.db", "cat/._000.png", "__MACOSX/x.jpg", ".git/a/b.png"]
    write(numbered(tmp_path, 2), dict.fromkeys([*clutter, "dog/notes.txt", "mean.npz"], "text"))
    write(tmp_path, {"cat/deep/er/no_suffix": flat(5), "dog/png.JPG": flat(6)})
    (tmp_path / "cat/loop").symlink_to(tmp_path / "cat")
    (tmp_path / "empty").mkdir()
    assert contents(open_dataset(tmp_path)) == [(0, "cat"), (5, "cat"), (1, "dog"), (6, "dog")]
    assert "notes.txt" in caplog.text and "empty" in caplog.text and "Thumbs" not in caplog.text


def test_odd_file_names_are_read(tmp_path):
    write(tmp_path / "run[1]*", {os.fsdecode(b"caf\xe9/a b\n.png"): flat(3), "猫/é.png": flat(4)})
    assert [level for level, _ in contents(open_dataset(tmp_path / "run[1]*"))] == [3, 4]


def test_a_class_may_be_called_train(tmp_path):
    dataset = open_dataset(numbered(tmp_path, 3, ["bus", "car", "train"]))
    assert dataset.class_names == ("bus", "car", "train") and not dataset.has_splits


def test_an_archives_extra_folder_and_an_unlabelled_test_folder_are_passed_over(tmp_path):
    numbered(tmp_path / "pets/train", 4), write(tmp_path, {"pets/test/1.png": flat(0)})
    assert open_dataset(tmp_path).stored_splits == ("train",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is empty"),
        ({"readme.md": "a"}, "Found no images"),
        ({"train/cat/.DS_Store": "a", "val/cat/.DS_Store": "a"}, "no images"),
        ({"train/cat/a.png": flat(0), "val/cat/notes.txt": "a"}, "validation split of .* holds no"),
        ({"a.png": flat(0)}, "have no labels"),
        ({"train/a.png": flat(0), "val/a.png": flat(0)}, "have no labels"),
        ({"photos.zip": "a"}, "unpack it"),
        ({"data_batch_1": "a", "batches.meta": "a"}, "binary version"),
        ({"val/a/a.png": flat(0), "valid/a/a.png": flat(0)}, "Both"),
    ],
)
def test_what_is_no_data_set_is_explained(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        open_dataset(write(tmp_path, files)).whole()


def test_a_mistyped_folder_gets_a_suggestion(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(UserError, match=r"does not exist\. Did you mean .*photos\?"):
        open_dataset(tmp_path / "photo")


def test_pairs_are_matched_by_name_and_held_out_together(tmp_path):
    write(tmp_path, {f"Cover/{i}.pgm": encoded(flat(i), "PPM") for i in range(20)})
    write(tmp_path, {f"Stego/{i}.png": flat(100 + i) for i in range(20)})
    dataset = open_dataset(write(tmp_path, {"previews/1.png": flat(0)}), num_train=7)
    for name, count in (("train", 6), ("validation", 4)):
        found = contents(dataset, name)
        assert len(found) == count and dataset.split(name).group_size == 2
        assert found[1::2] == [(level + 100, "stego") for level, _ in found[::2]]
    (tmp_path / "Stego/7.png").unlink()
    with pytest.raises(UserError, match=r"Cover/7\.pgm has no image of the same name"):
        open_dataset(tmp_path)


def test_match_pairs_takes_other_suffixes(tmp_path):
    write(tmp_path, {"c/1.mat": "a", "s/1.mat": "a", "s/.DS_Store": "a"})
    pairs = match_pairs(tmp_path / "c", tmp_path / "s", also=(".mat",))
    assert pairs == [(f"{tmp_path}/c/1.mat", f"{tmp_path}/s/1.mat")]


def test_public_photos(shared):
    dataset = open_dataset(shared / "photos")
    assert [len(dataset.split(name)) for name in ("train", "validation")] == [500, 341]
    assert dataset.class_names == tuple(sorted(os.listdir(shared / "photos/train")))
