import itertools

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from tf1train.classic import gen_flip_and_rot, gen_valid
from tf1train.errors import UserError


def write_pairs(folder, suffix="pgm", shape=(4, 4), count=3):
    covers = np.random.RandomState(0).randint(0, 250, (count, *shape)).astype(np.uint8)
    for kind, images in (("cover", covers), ("stego", covers + 1)):
        (folder / kind).mkdir()
        for index, image in enumerate(images):
            path = folder / kind / f"{index}.{suffix}"
            if suffix == "mat":
                savemat(path, {"im": image + 0.25})
            else:
                Image.fromarray(image).save(path)
    return (str(folder / "cover"), str(folder / "stego")), covers


@pytest.mark.parametrize("suffix", ["pgm", "png", "mat"])
def test_gen_valid_cycles_through_the_stored_pixels(tmp_path, suffix):
    folders, covers = write_pairs(tmp_path, suffix)
    expected = covers + np.float32(0.25) if suffix == "mat" else covers
    for index, (images, labels) in zip([0, 1, 2, 0], gen_valid(*folders, 0, 1), strict=False):
        wanted = np.stack([expected[index], expected[index] + 1])[..., None]
        np.testing.assert_array_equal(images, wanted, strict=True)
        np.testing.assert_array_equal(labels, np.uint8([0, 1]), strict=True)
    np.testing.assert_array_equal(next(gen_valid(*folders, 1, 2))[0][0, ..., 0], expected[1])


@pytest.mark.parametrize(("shape", "views"), [((4, 4), 8), ((3, 5), 4)])
def test_both_images_get_the_same_one_of_all_flips_and_rotations(tmp_path, shape, views):
    folders, covers = write_pairs(tmp_path, shape=shape, count=2)
    known = {
        np.rot90(side, turns).tobytes(): index
        for index, cover in enumerate(covers)
        for side in (cover, cover[::-1])
        for turns in range(4)
    }
    seen = []
    for images, _ in itertools.islice(gen_flip_and_rot(*folders, 0, 1), 400):
        assert images.shape == (2, *shape, 1)
        np.testing.assert_array_equal(images[1], images[0] + 1)
        seen.append(images[0].tobytes())
    assert len(set(seen)) == 2 * views
    epochs = np.reshape([known[view] for view in seen], (-1, 2))
    assert set(map(tuple, epochs)) == {(0, 1), (1, 0)}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no image of the same name"),
        (lambda path: path.write_bytes(b"text"), "Cannot read .*1.png"),
        (lambda path: Image.new("L", (5, 4)).save(path), "1.png has the size"),
        (lambda path: Image.new("RGB", (4, 4)).save(path), "1.png is not a grey image"),
    ],
)
def test_a_bad_file_is_named(tmp_path, spoil, message):
    folders, _ = write_pairs(tmp_path, "png")
    spoil(tmp_path / "stego/1.png")
    with pytest.raises(UserError, match=message):
        list(itertools.islice(gen_valid(*folders, 0, 1), 3))


def test_a_mat_file_needs_its_key(tmp_path):
    folders, _ = write_pairs(tmp_path, "mat")
    savemat(tmp_path / "cover/0.mat", {"picture": np.eye(4)})
    with pytest.raises(UserError, match=r"no array named 'im', only \['picture'\]"):
        next(gen_valid(*folders, 0, 1))
