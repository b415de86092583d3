import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from data_files import encoded, evaluate, noise, oriented, smooth, train, write
from PIL import Image, ImageOps

from tf1train import data
from tf1train.data import images
from tf1train.data.bad_examples import BadExampleError
from tf1train.errors import UserError


def lossless_forms(pixels):
    """One picture of few colours, in every form that holds it exactly."""
    grey = pixels.shape[2] == 1
    image = Image.fromarray(pixels[..., 0] if grey else pixels)
    palette, deep = image.convert("RGB").quantize(), pixels.astype(np.uint16) * 257
    height, width = pixels.shape[:2]
    forms = [encoded(image, format) for format in ("PNG", "BMP", "TIFF", "PPM")]
    forms += [encoded(palette, format) for format in ("PNG", "BMP", "GIF", "TIFF")]
    forms += [
        encoded(image, "WEBP", lossless=True),
        encoded(image, "TIFF", compression="tiff_lzw"),
        encoded(image.convert("RGB")),
        encoded(image.convert("RGBA")),
        encoded(image.convert("RGBA"), "BMP"),
        encoded(palette, transparency=bytes(range(256))),
        tf.io.encode_png(deep).numpy(),
        b"P%d\n# a note\n%d %d\n65535\n" % (5 if grey else 6, width, height) + deep.tobytes(),
    ]
    if grey:
        forms += [encoded(image.convert("LA")), encoded(deep, "TIFF")]
    return forms


def split_of(folder, files):
    write(folder, {f"a/{number:02d}.img": content for number, content in enumerate(files)})
    return data.open_dataset(folder).whole()


@pytest.mark.parametrize(("stored", "wanted"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_every_lossless_form_gives_the_same_tensor(tmp_path, stored, wanted):
    pixels = noise(9, 11, stored)
    forms = lossless_forms(pixels)
    batch = evaluate(split_of(tmp_path, forms), (9, 11, wanted))
    expected = Image.open(io.BytesIO(forms[0])).convert("L" if wanted == 1 else "RGB")
    assert len(batch["images"]) == len(forms)
    for image in batch["images"]:
        np.testing.assert_array_equal(image, np.atleast_3d(expected))


def test_jpegs_decode_as_in_pillow(tmp_path):
    image = Image.fromarray(smooth(24, 40))
    files = [encoded(image.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")]
    files += [encoded(image, "JPEG", progressive=True), files[0] + b"a phone's trailer"]
    for result, file in zip(
        evaluate(split_of(tmp_path, files), (24, 40, 3))["images"], files, strict=True
    ):
        np.testing.assert_array_equal(result, Image.open(io.BytesIO(file)).convert("RGB"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientations_are_applied(format):
    upright = smooth(24, 40)
    for orientation in range(1, 9):
        file = oriented(
            upright,
            orientation,
            format,
            **{"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}.get(format, {}),
        )
        assert images.read_header(file)[1:3] == (24, 40)
        assert np.abs(images.decode(file).astype(int) - upright).mean() < 4


def test_crops_of_turned_jpegs_are_those_of_the_upright_picture(tmp_path):
    upright = smooth(150, 230)
    changes = {"resized_crop_prob": 1, "min_crop_area": 0.02}
    turned = split_of(tmp_path / "a", [oriented(upright, o, quality=95) for o in range(1, 9)])
    crops, expected = (
        train(split, (12, 16, 3), batch_size=96, changes=changes)["images"]
        for split in (turned, split_of(tmp_path / "b", [upright]))
    )
    # A JPEG that is decoded at a smaller size may be half an output pixel off.
    errors = np.abs(crops - expected).mean(axis=(1, 2, 3))
    assert errors.max() < 13 and errors.mean() < 5
    assert np.abs(expected - expected[::-1]).mean() > 25
    views = evaluate(turned, (12, 16, 3))["images"]
    assert np.abs(views - views[0]).max() < 5


def test_public_exif_samples(shared, tmp_path):
    paths = sorted((shared / "images/exif").iterdir())
    views = evaluate(split_of(tmp_path, [path.read_bytes() for path in paths]), (40, 60, 3))
    for path, view in zip(paths, views["images"], strict=True):
        expected = ImageOps.exif_transpose(Image.open(path)).resize((60, 40), Image.BILINEAR)
        assert np.abs(view - expected).max() < 1.5


def test_pngsuite_decodes_as_in_libpng(shared):
    for path in (shared / "images/png").iterdir():
        expected = tf.io.decode_png(path.read_bytes(), channels=3).numpy()
        decoded = np.broadcast_to(images.decode(path.read_bytes()), expected.shape)
        np.testing.assert_array_equal(decoded, expected, path.name)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM"])
def test_a_truncated_image_is_bad(format):
    file = encoded(noise(32, 32), format)
    for length in (0, 3, 21, len(file) // 2):
        with pytest.raises(BadExampleError):
            images.decode(file[:length])


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, recwarn):
    png, jpeg = bytearray(encoded(noise())), bytearray(encoded(noise(), "JPEG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", side, side)
    for file in (png, jpeg, b"P5 %d %d 255 " % (side, side)):
        for read in (images.read_header, images.decode):
            with pytest.raises(BadExampleError, match="limit of 175,000,000 pixels"):
                read(bytes(file))


def test_read_image_gives_the_stored_pixels(tmp_path):
    deep = np.arange(12, dtype=np.uint16).reshape(3, 4) * 5000
    write(tmp_path, {"a.pgm": encoded(noise(3, 4, 1), "PPM"), "b.png": deep, "c.png": b"no"})
    np.testing.assert_array_equal(data.read_image(tmp_path / "a.pgm"), noise(3, 4, 1)[..., 0])
    np.testing.assert_array_equal(data.read_image(tmp_path / "b.png"), deep)
    with pytest.raises(UserError, match=r"c\.png: it is not a JPEG"):
        data.read_image(tmp_path / "c.png")
