"""The training and evaluation streams, as `tf.data` data sets."""

from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.data import transforms
from tf1train.data.augmentation import Augmentation, Draws
from tf1train.data.bad_examples import POLICIES, BadExampleError, unreadable
from tf1train.data.loading import ArrayLoader, EncodedLoader, Tensors, call_python, no_autograph
from tf1train.data.order import EpochOrder
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Split
from tf1train.data.types import Array
from tf1train.errors import UserError
from tf1train.io import limits
from tf1train.runtime import usable_cores

_ENDLESS = 2**62


def training_batches(
    split: Split,
    preprocessing: Preprocessing,
    augmentation: Augmentation | None = None,
    *,
    batch_size: int,
    seed: int,
    start: int | tf.Tensor = 0,
    host_index: int = 0,
    num_hosts: int = 1,
    on_bad_example: str = "error",
    threads: int | None = None,
    readers: int | None = None,
) -> tf.data.Dataset:
    """Endless shuffled batches: dicts of `images`, `labels`, `weights` and `positions`.

    What stands at a position depends on `seed` alone, so `start` resumes a stream exactly. Step k
    of host h begins at start + (k * num_hosts + h) * batch_size. A skipped example has weight 0.
    `threads` decode, and `readers` batches are read from disk at once.
    """
    if batch_size % split.group_size:
        raise UserError(f"Cover and stego pairs need an even batch size, not {batch_size}.")
    limits.check_batch(
        batch_size, preprocessing.shape, pad=augmentation.pad_crop if augmentation else 0
    )
    order = EpochOrder(len(split), group_size=split.group_size, seed=seed)
    changes = augmentation or Augmentation()

    def choose(first: int) -> tuple[Array, Array, Draws]:
        positions = first + np.arange(batch_size, dtype=np.int64)
        draws = Draws(changes, positions // split.group_size, seed=seed)
        return positions, order.indices(positions), draws

    first = tf.cast(start, tf.int64) if tf.is_tensor(start) else int(start)
    firsts = _firsts(first, _ENDLESS, batch_size, host_index, num_hosts)
    return _batches(firsts, choose, split, preprocessing, changes, on_bad_example, threads, readers)


def evaluation_batches(
    split: Split,
    preprocessing: Preprocessing,
    *,
    batch_size: int,
    host_index: int = 0,
    num_hosts: int = 1,
    on_bad_example: str = "error",
    threads: int | None = None,
    readers: int | None = None,
) -> tf.data.Dataset:
    """Each example once, in order, with its index as its position.

    Padding of weight 0 and position -1 gives every host equally many full batches.
    """

    def choose(first: int) -> tuple[Array, Array, None]:
        indices = first + np.arange(batch_size, dtype=np.int64)
        indices[indices >= len(split)] = -1
        return indices, indices, None

    limits.check_batch(batch_size, preprocessing.shape)
    firsts = _one_pass(split, batch_size, host_index, num_hosts)
    return _batches(
        firsts, choose, split, preprocessing, Augmentation(), on_bad_example, threads, readers
    )


def training_indices(
    split: Split, *, batch_size: int, seed: int, start: tf.Tensor, host_index: int, num_hosts: int
) -> tf.data.Dataset:
    """The batches of `training_batches`, with the examples' `indices` for images and weights."""
    order = EpochOrder(len(split), group_size=split.group_size, seed=seed)
    firsts = _firsts(start, _ENDLESS, batch_size, host_index, num_hosts)
    return _indices(firsts, split, batch_size, lambda at: (at, order.indices(at)))


def evaluation_indices(
    split: Split, *, batch_size: int, host_index: int, num_hosts: int
) -> tf.data.Dataset:
    """The same for `evaluation_batches`."""
    firsts = _one_pass(split, batch_size, host_index, num_hosts)
    return _indices(firsts, split, batch_size, lambda at: (np.where(at < len(split), at, -1),) * 2)


def _indices(
    firsts: tf.data.Dataset,
    split: Split,
    batch_size: int,
    choose: Callable[[Array], tuple[Array, Array]],
) -> tf.data.Dataset:
    def plan(first: Array | int) -> dict[str, Array]:
        positions, indices = choose(int(first) + np.arange(batch_size, dtype=np.int64))
        labels = np.maximum(split.labels[indices], 0)
        return {"indices": indices, "labels": labels, "positions": positions}

    return firsts.map(no_autograph(lambda first: call_python(plan, [first], plan(0))))


def _one_pass(split: Split, batch_size: int, host_index: int, num_hosts: int) -> tf.data.Dataset:
    end = len(split) + -len(split) % max(batch_size * num_hosts, 1)
    return _firsts(0, end, batch_size, host_index, num_hosts)


def _firsts(
    start: int | tf.Tensor, end: int, batch_size: int, host_index: int, num_hosts: int
) -> tf.data.Dataset:
    """The first position of each of this host's batches."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    if not 0 <= host_index < num_hosts:
        raise ValueError(f"host_index must be from 0 to {num_hosts - 1}, not {host_index}.")
    return tf.data.Dataset.range(start + host_index * batch_size, end, num_hosts * batch_size)


def _batches(
    firsts: tf.data.Dataset,
    choose: Callable[[int], tuple[Array, Array, Draws | None]],
    split: Split,
    preprocessing: Preprocessing,
    augmentation: Augmentation,
    on_bad_example: str,
    threads: int | None,
    readers: int | None,
) -> tf.data.Dataset:
    if on_bad_example not in POLICIES:
        raise ValueError(f"on_bad_example must be one of {POLICIES}, not {on_bad_example!r}.")
    if on_bad_example == "error":
        _refuse_known_damage(split)
    split.mention_blanks()
    threads = threads or usable_cores()
    readers = readers or max(2, threads // 4)
    loader = _loader(split, preprocessing, skip=on_bad_example == "skip", threads=threads)

    def plan(first: Array | None) -> dict[str, Array]:
        positions, indices, draws = choose(int(first or 0))
        if first is None:  # Only the shapes are wanted, so nothing is read.
            indices = np.full_like(indices, -1)
        changes = draws.for_batch(*preprocessing.shape[:2]) if draws else {}
        labels = np.maximum(split.labels[indices], 0)
        return {**loader.plan(indices, draws), **changes, "labels": labels, "positions": positions}

    def finish(planned: Tensors, loaded: Tensors) -> Tensors:
        shape = [planned["labels"].shape[0], *preprocessing.shape]
        images = tf.ensure_shape(loaded["images"], shape)
        images = transforms.augment(images, planned, pad=augmentation.pad_crop)
        return {
            "images": tf.ensure_shape(transforms.normalize(images, preprocessing), shape),
            "labels": planned["labels"],
            "weights": tf.cast(loaded["good"], tf.float32),
            "positions": planned["positions"],
        }

    def planning(first: tf.Tensor) -> Tensors:
        return call_python(plan, [first], plan(None))

    if isinstance(loader, ArrayLoader):
        crops = augmentation.resized_crop_prob > 0
        batches = firsts.map(no_autograph(planning)).map(
            no_autograph(lambda planned: finish(planned, loader.load(planned, crops=crops))),
            num_parallel_calls=min(threads, readers),
        )
    else:
        batches = (
            firsts.map(no_autograph(planning), num_parallel_calls=readers)
            .interleave(
                no_autograph(
                    lambda planned: tf.data.Dataset.zip(
                        (tf.data.Dataset.from_tensors(planned), loader.batch_of(planned))
                    )
                ),
                cycle_length=2,
                num_parallel_calls=2,
            )
            .map(
                no_autograph(
                    lambda planned, decoded: finish(planned, loader.complete(planned, decoded))
                ),
                num_parallel_calls=readers,
            )
        )
    return batches.with_options(_options(threads + readers))


def _loader(
    split: Split, preprocessing: Preprocessing, *, skip: bool, threads: int
) -> ArrayLoader | EncodedLoader:
    pixels = split.examples.pixels
    if pixels is not None:
        shrinking = np.divide(pixels.shape[1:3], preprocessing.shape[:2])
        # The batched resize neither antialiases nor leaves pixels exactly as they are.
        if (shrinking == 1).all() or (preprocessing.resize != "none" and shrinking.max() <= 2):
            return ArrayLoader(split, preprocessing, pixels)
    return EncodedLoader(split, preprocessing, skip=skip, threads=threads)


def _refuse_known_damage(split: Split) -> None:
    """What opening the data has found need not wait until its turn, hours into a run."""
    for index in np.flatnonzero(split.labels < 0)[:1].tolist():
        try:
            split.read(index)
        except BadExampleError as error:
            raise unreadable(split.describe(index), error) from None


def _options(threads: int) -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    # The session's own threads are counted out for the towers.
    options.threading.private_threadpool_size = threads
    options.threading.max_intra_op_parallelism = 1
    options.experimental_optimization.apply_default_optimizations = False
    return options


def mixed(batches: tf.data.Dataset, alpha: float, *, seed: int) -> tf.data.Dataset:
    """Blends each image with the one before it in its batch, and the first with the last.

    Adds `shares`, each example's own part of its image, and `partners`, the other part's label.
    """

    def draw(positions: Array) -> dict[str, Array]:
        # RandomState's streams are frozen across NumPy releases.
        random = np.random.RandomState([seed, *divmod(int(positions[0]), 2**32)])
        return {"shares": random.beta(alpha, alpha, len(positions)).astype(np.float32)}

    def mix(batch: Tensors) -> Tensors:
        images, partners, real = (tf.roll(batch[k], 1, 0) for k in ("images", "labels", "weights"))
        example = {"shares": np.zeros(partners.shape, np.float32)}
        drawn = call_python(draw, [batch["positions"]], example)["shares"]
        # An example that was skipped lends nothing.
        shares = 1 - (1 - drawn) * real
        own = shares[:, None, None, None]
        blend = own * batch["images"] + (1 - own) * images
        return {**batch, "images": blend, "shares": shares, "partners": partners}

    return batches.map(no_autograph(mix))
