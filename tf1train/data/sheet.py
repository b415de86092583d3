"""A picture of what training sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image, ImageDraw

from tf1train.data.augmentation import Augmentation
from tf1train.data.images import to_pillow
from tf1train.data.pipeline import training_batches
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Split

_COLUMNS, _ROWS = 8, 4
_CELL, _CAPTION, _GAP = 168, 18, 6


def sample_sheet(
    split: Split,
    class_names: Sequence[str],
    preprocessing: Preprocessing,
    augmentation: Augmentation,
    *,
    seed: int,
    **input_options: Any,
) -> Image.Image:
    """Augmented examples drawn at random, each with its class."""
    unnormalized = preprocessing.in_order("rgb").scaled_by([0.0], [1.0])
    with (
        tf.Graph().as_default(),
        tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess,
    ):
        batches = training_batches(
            split,
            unnormalized,
            augmentation,
            batch_size=_COLUMNS * _ROWS,
            seed=seed,
            **input_options,
        )
        iterator = tf.data.make_initializable_iterator(batches)
        sess.run(iterator.initializer)
        batch = sess.run(iterator.get_next())

    height, width = (
        side * _CELL // max(preprocessing.shape[:2]) for side in preprocessing.shape[:2]
    )
    step_x, step_y = _CELL + _GAP, height + _CAPTION + _GAP
    sheet = Image.new("RGB", (_COLUMNS * step_x + _GAP, _ROWS * step_y + _GAP), "white")
    # Small images are shown as the pixels they are.
    method = Image.Resampling.NEAREST if height > preprocessing.shape[0] else Image.Resampling.BOX
    for number, pixels in enumerate(np.rint(batch["images"]).astype(np.uint8)):
        left, top = _GAP + number % _COLUMNS * step_x, _GAP + number // _COLUMNS * step_y
        sheet.paste(to_pillow(pixels).resize((max(width, 1), max(height, 1)), method), (left, top))
        name = class_names[batch["labels"][number]] if batch["weights"][number] else "(skipped)"
        caption = " ".join(name.encode(errors="replace").decode().split())[:26]
        ImageDraw.Draw(sheet).text((left, top + height + 2), caption, fill="black", font_size=12)
    return sheet
