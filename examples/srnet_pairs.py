"""Trains SRNet through `tf1train.classic` to tell photos from the same with a hidden payload.

    python examples/srnet_pairs.py PHOTOS

PHOTOS is any folder of a few hundred photos. Grey patches of them become the covers, and a stego
image is a cover with a fifth of its pixels changed by +1 or -1. No photo serves two splits.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from tf1train import classic, models

SPLITS = ["train"] * 7 + ["valid"] + ["test"] * 2


class SRNet(classic.Model):
    def _build_model(self, inputs: tf.Tensor) -> None:
        tf.set_random_seed(0)
        images = tf.cast(inputs, tf.float32)
        self.outputs = models.build("srnet", images, num_classes=2, is_training=self.is_training)


def embed(cover: np.ndarray, rate: float, draws: np.random.RandomState) -> np.ndarray:
    changes = draws.choice([-1, 0, 1], cover.shape, p=[rate / 2, 1 - rate, rate / 2])
    # Black and white can move only one way.
    outside = (cover + changes < 0) | (cover + changes > 255)
    return (cover + np.where(outside, -changes, changes)).astype(np.uint8)


def write_pairs(photos: list[Path], folder: Path, size: int, rate: float, patches: int) -> None:
    """Fills <split>/cover and <split>/stego. Evaluation takes fewer patches of each photo."""
    draws = np.random.RandomState(0)
    for index, photo in enumerate(photos):
        split = SPLITS[index % len(SPLITS)]
        with Image.open(photo) as image:
            grey = np.asarray(image.convert("L"))
        if min(grey.shape) < size:
            continue
        for patch in range({"train": patches, "valid": 1, "test": max(1, patches // 2)}[split]):
            top, left = draws.randint(np.array(grey.shape) - size + 1)
            cover = grey[top : top + size, left : left + size]
            for kind, pixels in (("cover", cover), ("stego", embed(cover, rate, draws))):
                (folder / split / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / split / kind / f"{index}_{patch}.pgm")


def easy_pairs(
    cover_dir: Path, stego_dir: Path, fading: float, thread_idx: int, n_threads: int
) -> Iterator[list[np.ndarray]]:
    """Quarters of the patches, whose changes start at 16 levels and are 1 after `fading` pairs."""
    pairs = classic.gen_flip_and_rot(cover_dir, stego_dir, thread_idx, n_threads)
    for index, (images, labels) in enumerate(pairs):
        half = images.shape[1] // 2
        cover, stego = images[:, :half, :half].astype(np.float32)
        gain = 16 ** max(0, 1 - index / fading)
        yield [np.stack([cover, np.clip(cover + gain * (stego - cover), 0, 255)]), labels]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--logdir", type=Path, default=Path("ckpt/srnet_pairs"))
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--rate", type=float, default=0.2, help="the share of pixels changed")
    parser.add_argument("--patches", type=int, default=8, help="of each training photo")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--easy_steps", type=int, default=500, help="on a fading, louder payload")
    parser.add_argument("--steps", type=int, default=210, help="on the real pairs, after those")
    options = parser.parse_args(argv)

    data = options.logdir / "generated_pairs"
    shutil.rmtree(data, ignore_errors=True)
    readable = Image.registered_extensions()
    photos = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in readable)
    write_pairs(photos, data, options.size, options.rate, options.patches)
    folders = {split: [data / split / "cover", data / split / "stego"] for split in SPLITS}
    sizes = {split: 2 * len(list(cover.glob("*"))) for split, (cover, _) in folders.items()}
    if not all(sizes.values()):
        parser.error(f"{options.photos} needs 10 or more photos of at least {options.size} px.")

    random.seed(0)
    first, last = options.easy_steps, options.easy_steps + options.steps
    train = partial(
        classic.train,
        SRNet,
        valid_gen=partial(classic.gen_valid, *folders["valid"]),
        train_batch_size=options.batch_size,
        valid_batch_size=options.batch_size,
        valid_ds_size=sizes["valid"],
        optimizer=classic.AdamaxOptimizer,
        boundaries=[first + options.steps * 2 // 3],
        values=[1e-3, 1e-4],
        train_interval=50,
        valid_interval=last,
        save_interval=last,
        log_path=options.logdir,
    )
    # From scratch, SRNet can stay at chance for a thousand steps. A louder payload shows it where
    # to look, and since it takes any size, those steps can be cheap ones.
    if first:
        fading = 0.6 * first * options.batch_size / 2
        cover_dir, stego_dir = folders["train"]
        train(train_gen=partial(easy_pairs, cover_dir, stego_dir, fading), max_iter=first)
    train(
        train_gen=partial(classic.gen_flip_and_rot, *folders["train"]),
        max_iter=last,
        load_path=options.logdir / f"Model_{first}.ckpt" if first else None,
    )
    test_gen = partial(classic.gen_valid, *folders["test"])
    final = options.logdir / f"Model_{last}.ckpt"
    classic.test_dataset(SRNet, test_gen, options.batch_size, sizes["test"], final)


if __name__ == "__main__":
    main()
