"""Learns landmarks without labels: they must follow an image through a thin-plate-spline warp.

    python examples/landmarks.py

The losses are the equivariance, separation and concentration of Zhang et al. (2018),
"Unsupervised Discovery of Object Landmarks as Structural Representations". The images are the
bundled sample of Fashion-MNIST, and the result is drawn to landmarks.png in --logdir.
"""

import argparse
import colorsys
import gzip
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image, ImageDraw

from tf1train import (
    Prefetcher,
    SessionManager,
    Trainer,
    grid_sample,
    layers,
    run_epoch,
    thin_plate_spline,
)
from tf1train.optimizers import cosine_decay

SIZE = 40
LANDMARKS = 6
KNOTS = np.array([(x, y) for y in (-0.7, 0, 0.7) for x in (-0.7, 0, 0.7)], np.float32)


def read_sample(split: str) -> np.ndarray:
    """[N, SIZE, SIZE, 1] in [0, 1], with a margin for the warps."""
    file = resources.files("tf1train") / f"data/sample/{split}-images-idx3-ubyte.gz"
    pixels = np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=16)
    margin = [(SIZE - 28) // 2] * 2
    return np.pad(pixels.reshape(-1, 28, 28, 1), [(0, 0), margin, margin, (0, 0)]) / np.float32(255)


def with_warps(images: np.ndarray, random: np.random.RandomState) -> dict[str, np.ndarray]:
    """Draws where each image's knots go: a rotation, a zoom, a shift and some bending."""
    count = len(images)
    turn = random.uniform(0.85, 1.15, (count, 1)) * np.exp(
        1j * random.uniform(-0.3, 0.3, (count, 1))
    )
    turned = turn * (KNOTS @ [1, 1j])
    moved = np.stack([turned.real, turned.imag], axis=-1)
    moved += random.uniform(-0.15, 0.15, (count, 1, 2)) + random.normal(0, 0.05, moved.shape)
    return {"images": images, "knots": moved.astype(np.float32)}


def pixel_centres(size: int) -> np.ndarray:
    line = (2 * np.arange(size, dtype=np.float32) + 1) / size - 1
    return np.stack(np.meshgrid(line, line), axis=-1)


def detect(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean (x, y) of each landmark's heat map, and its variance."""
    # Without biases the padding looks like the background, so no landmark can sit still.
    with (
        tf.variable_scope("detector", reuse=tf.AUTO_REUSE),
        layers.arg_scope([layers.conv2d], biases_initializer=None),
    ):
        features = layers.conv2d(images, 16, 4, stride=2)
        features = layers.conv2d(features, 32, 4, stride=2)
        for size in (5, 5):
            features = layers.conv2d(features, 32, size)
        scores = layers.conv2d(features, LANDMARKS, 3, activation_fn=None)
    heat = tf.nn.softmax(tf.reshape(scores, [-1, (SIZE // 4) ** 2, LANDMARKS]), axis=1)
    places = pixel_centres(SIZE // 4).reshape(-1, 2)
    points = tf.einsum("npk,pc->nkc", heat, places)
    squares = tf.einsum("npk,p->nk", heat, (places**2).sum(axis=1))
    return points, squares - tf.reduce_sum(points**2, axis=-1)


def tower(batch: dict[str, tf.Tensor], is_training: bool) -> dict[str, Any]:
    images, count = batch["images"], tf.shape(batch["images"])[0]
    # Two channels of coordinates go through the warp, and then say where each pixel came from.
    coordinates = tf.tile(pixel_centres(SIZE)[None], [count, 1, 1, 1])
    both = thin_plate_spline(
        tf.concat([images, coordinates], axis=-1),
        tf.tile(KNOTS[None], [count, 1, 1]),
        batch["knots"],
        (SIZE, SIZE),
        padding="border",
    )
    warped, origins = tf.split(both, [1, 2], axis=-1)
    points, variances = detect(tf.concat([images, warped], axis=0))
    plain_points, warped_points = tf.split(points, 2)
    returned = grid_sample(origins, warped_points[:, None], padding="border")[:, 0]
    misses = tf.reduce_sum((returned - plain_points) ** 2, axis=-1)

    gaps = tf.reduce_sum((points[:, :, None] - points[:, None]) ** 2, axis=-1)
    gaps += 100 * tf.eye(LANDMARKS)
    terms = {
        "equivariance": 3 * tf.reduce_mean(tf.sqrt(misses + 1e-6)),
        "separation": tf.reduce_mean(tf.reduce_sum(tf.exp(-gaps / 0.04), axis=-1)),
        "concentration": tf.reduce_mean(variances),
    }
    return {
        "loss": tf.add_n(list(terms.values())),
        "terms": terms,
        "pixels": {
            "error": tf.sqrt(misses) * SIZE / 2,
            "spacing": tf.sqrt(tf.reduce_min(gaps[:count], axis=-1)) * SIZE / 2,
        },
        "views": [(images, plain_points), (warped, warped_points)],
    }


def draw(views: list[tuple[np.ndarray, np.ndarray]], path: Path, zoom: int = 4) -> None:
    """A row of images above a row of their warps, with a colour for each landmark."""
    side = SIZE * zoom
    sheet = Image.new("RGB", (side * len(views[0][0]), side * len(views)))
    for row, (images, points) in enumerate(views):
        for column, image in enumerate(images):
            tile = (
                Image.fromarray(np.uint8(image[..., 0] * 255)).resize((side, side)).convert("RGB")
            )
            for index, (x, y) in enumerate((points[column] + 1) * side / 2):
                colour = tuple(int(255 * c) for c in colorsys.hsv_to_rgb(index / LANDMARKS, 1, 1))
                ImageDraw.Draw(tile).ellipse([x - 5, y - 5, x + 5, y + 5], colour, "black")
            sheet.paste(tile, (column * side, row * side))
    sheet.save(path)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--max_steps", type=int, default=1500)
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--num_validation", type=int, default=500)
    parser.add_argument("--logdir", type=Path, default=Path("ckpt/landmarks"))
    options = parser.parse_args(argv)
    random, seen = np.random.RandomState(0), read_sample("train")
    unseen = with_warps(read_sample("validation")[: options.num_validation], random)

    def batches() -> Any:
        while True:
            yield with_warps(seen[random.randint(len(seen), size=options.batch_size)], random)

    def test(state: Any) -> dict[str, float]:
        pixels = run_epoch(state.sess, validation["pixels"])
        return {name: values.mean() for name, values in pixels.items()}

    with tf.Graph().as_default():
        tf.set_random_seed(0)
        step = tf.train.get_or_create_global_step()
        trainer = Trainer(
            tower,
            "adam",
            learning_rate=cosine_decay(2e-3, step, options.max_steps, warmup_steps=20),
            inputs=Prefetcher(batches),
            clip_norm=5,
            display_every=250,
            test_fn=test,
            test_every=250,
            max_steps=options.max_steps,
        )
        held_out = tf.data.Dataset.from_tensor_slices(unseen).batch(50)
        validation = tower(Prefetcher(held_out, autostart=False).batches[0], False)
        manager = SessionManager(options.logdir)
        with manager.managed_session() as sess:
            print(describe("before", run_epoch(sess, validation["pixels"])))
            trainer.run(sess, manager)
            print(describe("after", run_epoch(sess, validation["pixels"])))
            views = run_epoch(sess, validation["views"], num_samples=10)
            draw(views, options.logdir / "landmarks.png")


def describe(when: str, pixels: dict[str, np.ndarray]) -> str:
    return (
        f"{when}: equivariance error {pixels['error'].mean():.2f} px, "
        f"nearest other landmark {pixels['spacing'].mean():.2f} px"
    )


if __name__ == "__main__":
    main()
