"""The features of a split's pictures, computed once by each process that trains on them.

They are computed in the split's own order, so that a resumed run gets the same bits.
"""

import contextlib
from collections.abc import Mapping

import tensorflow.compat.v1 as tf
from tqdm import tqdm

from tf1train.data import Split
from tf1train.data.pipeline import evaluation_batches
from tf1train.io import console
from tf1train.recipe.model.backbone import Backbone
from tf1train.recipe.settings import Settings
from tf1train.session.every import Every
from tf1train.session.manager import SessionManager
from tf1train.towers.prefetcher import Prefetcher
from tf1train.towers.towers import Towers
from tf1train.training.counters import Course
from tf1train.training.loop import Hook, LoopState
from tf1train.training.run_epoch import one_pass

_MOST_BYTES = 2**32


def fits_in_memory(split: Split, backbone: Backbone) -> bool:
    return len(split) * backbone.width * tf.float32.size <= _MOST_BYTES


class FeatureTable:
    def __init__(
        self, towers: Towers, backbone: Backbone, split: Split, settings: Settings
    ) -> None:
        host_batch = min(settings.schedule.batch_size, len(split)) * len(towers.devices)
        self._steps, self._is_filled = -(-len(split) // host_batch), False
        local = {"trainable": False, "collections": [tf.GraphKeys.LOCAL_VARIABLES]}
        with tf.name_scope("feature_table"):
            batches = evaluation_batches(
                split, settings.preprocessing, batch_size=host_batch, **settings.data.reading
            )
            self._input = Prefetcher(batches, towers=towers, capacity=2, autostart=False)
            rows = towers.build(lambda batch, _: backbone(batch["images"]), self._input.batches)
            with tf.device("/cpu:0"):
                # The first row takes the padding, whose index is -1.
                self._features, self._weights = (
                    tf.Variable(tf.zeros([1 + len(split), *shape]), use_resource=True, **local)
                    for shape in ([backbone.width], [])
                )
                places, weights = (
                    tf.concat([batch[key] for batch in self._input.batches], 0)
                    for key in ("positions", "weights")
                )
                self._store = tf.group(
                    tf.scatter_update(self._features, 1 + places, tf.concat(rows, 0)),
                    tf.scatter_update(self._weights, 1 + places, weights),
                )

    def fill(self, sess: tf.Session, manager: SessionManager) -> bool:
        """False if a stop was requested before the end."""
        if self._is_filled:
            return True
        steps = one_pass(sess, lambda: sess.run(self._store), [self._input])
        hidden = not console.shows_bars()
        bar = tqdm(steps, "computing features", self._steps, leave=False, disable=hidden, delay=1)
        with contextlib.closing(steps), bar:
            self._is_filled = not any(manager.stop_requested() for _ in bar)
        return self._is_filled

    def looked_up(self, batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """A batch of `indices`, with their features in the place of `images`."""
        with tf.device("/cpu:0"):
            places = 1 + batch["indices"]
            features, weights = (tf.gather(v, places) for v in (self._features, self._weights))
        return {**batch, "images": features, "weights": weights}


class Filling(Hook):
    """Fills the table before the first step. A stop that interrupts it also prevents that step."""

    def __init__(self, table: FeatureTable, course: Course) -> None:
        super().__init__(Every())
        self._table, self._course = table, course

    def begin(self, state: LoopState) -> None:
        if self._course.steps_left:
            self._table.fill(state.sess, state.manager)
