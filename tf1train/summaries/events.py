"""TensorBoard event files. Unlike `FileWriter`, a failed write is an error."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf1train.checkpoints.disk import write_error, writing


def scalars(values: Mapping[str, float]) -> tf.Summary:
    return tf.Summary(
        value=[tf.Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
    )


class EventWriter:
    """Starts a new event file in `folder`, for a run that goes on from `step`."""

    def __init__(self, folder: Path, step: int) -> None:
        self._folder = folder
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09d}"
        self._records: tf.io.TFRecordWriter | None = None
        self._write(tf.Event(file_version="brain.Event:2"))
        # This makes TensorBoard drop what an earlier process logged past its last checkpoint.
        restart = tf.SessionLog(status=tf.SessionLog.START)
        self._write(tf.Event(step=step + 1 if step else 0, session_log=restart))

    def add_summary(self, summary: tf.Summary | bytes, global_step: int | None = None) -> None:
        if isinstance(summary, bytes):
            summary = tf.Summary.FromString(summary)
        self._write(tf.Event(step=int(global_step or 0), summary=summary))

    def add_graph(self, graph: tf.Graph) -> None:
        self._write(tf.Event(graph_def=graph.as_graph_def().SerializeToString()))

    def flush(self) -> None:
        """Does nothing: each event is flushed as it is written."""

    def close(self) -> None:
        records, self._records = self._records, None
        if records is not None:
            # All that can be left to flush is what a write has already failed on, and reported.
            with contextlib.suppress(tf.errors.OpError):
                records.close()

    def _write(self, event: tf.Event) -> None:
        event.wall_time = time.time()
        try:
            if self._records is None:
                self._records = tf.io.TFRecordWriter(str(self._path))
            self._records.write(event.SerializeToString())
            self._records.flush()
        except tf.errors.OpError as error:
            raise write_error(self._folder, error.message.rpartition("; ")[2]) from error
