"""Small data sets on disk, written by Pillow and stock TensorFlow, and a way to draw batches."""

import io

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from tf1train import data


def noise(height=8, width=8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def smooth(height, width, seed=0):
    """Has no symmetry, and survives JPEG and resizing well."""
    return np.asarray(Image.fromarray(noise(4, 5, 3, seed)).resize((width, height), Image.BICUBIC))


def flat(value, size=8):
    return np.full((size, size, 1), value, np.uint8)


def encoded(picture, format="PNG", **options):
    if isinstance(picture, np.ndarray):
        grey = picture.ndim == 3 and picture.shape[2] == 1
        picture = Image.fromarray(picture[..., 0] if grey else picture)
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def oriented(upright, orientation, format="JPEG", **options):
    """A file whose stored pixels the EXIF orientation turns into `upright`."""
    turns = Image.Transpose
    undo = [None, None, turns.FLIP_LEFT_RIGHT, turns.ROTATE_180, turns.FLIP_TOP_BOTTOM]
    undo += [turns.TRANSPOSE, turns.ROTATE_90, turns.TRANSVERSE, turns.ROTATE_270]
    image = Image.fromarray(upright)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = image if orientation == 1 else image.transpose(undo[orientation])
    return encoded(stored, format, exif=exif, **options)


def write(root, files):
    """`files` maps relative paths to bytes, text or pixels, which become a PNG."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = encoded(content) if isinstance(content, np.ndarray) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def numbered(root, count, classes=("cat", "dog")):
    """Class folders in which image i is flat at the level i."""
    return write(root, {f"{classes[i % len(classes)]}/{i:03d}.png": flat(i) for i in range(count)})


def write_records(path, examples, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for values in examples:
            example = tf.train.Example()
            for key, value in values.items():
                items = value if isinstance(value, list) else [value]
                kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(items[0])]
                getattr(example.features.feature[key], kind).value.extend(items)
            writer.write(example.SerializeToString())
    return path


def slim_records(numbers, label=lambda number: number % 3):
    return [{"image/encoded": encoded(flat(i)), "image/class/label": label(i)} for i in numbers]


def draw(make_batches, steps=None):
    """The batches of a data set, built in a graph of its own and joined end to end."""
    with tf.Graph().as_default(), tf.Session() as sess:
        iterator = tf.data.make_initializable_iterator(make_batches())
        batch, batches = iterator.get_next(), []
        sess.run(tf.global_variables_initializer())
        sess.run(iterator.initializer)
        try:
            while len(batches) != steps:
                batches.append(sess.run(batch))
        except tf.errors.OutOfRangeError:
            assert steps is None
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def evaluate(split, shape, *, batch_size=None, preprocessing=None, **options):
    preprocessing = data.Preprocessing(shape=shape, **preprocessing or {})
    size = batch_size or len(split)
    return draw(lambda: data.evaluation_batches(split, preprocessing, batch_size=size, **options))


def train(split, shape, steps=1, *, changes=None, preprocessing=None, seed=0, **options):
    preprocessing = data.Preprocessing(shape=shape, **preprocessing or {})
    changes = data.Augmentation(**changes or {})
    return draw(
        lambda: data.training_batches(split, preprocessing, changes, seed=seed, **options), steps
    )


def levels(batch):
    """Which flat images a batch holds."""
    return np.rint(batch["images"][:, 0, 0, 0]).astype(int).tolist()


def contents(dataset, split=None):
    """Each flat image's level and class name, read without TensorFlow."""
    from tf1train.data.images import decode

    chosen = dataset.split(split) if split else dataset.whole()
    return [
        (int(decode(chosen.read(i))[0, 0, 0]), dataset.class_names[chosen.labels[i]])
        for i in range(len(chosen))
    ]
