"""Lookup tables of any types, as a search for the key's place and a gather of the value."""

import dataclasses

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.serving.function import Function


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    name: str
    # Sorted.
    keys: np.ndarray
    values: np.ndarray

    @property
    def has_text_keys(self) -> bool:
        return self.keys.dtype.kind == "O"

    def find(self, keys: tf.Tensor, default: tf.Tensor) -> tf.Tensor:
        values = tf.concat([self.values, tf.reshape(default, [1])], 0)
        found = tf.gather(values, self._places(tf.reshape(keys, [-1])))
        return tf.reshape(found, tf.shape(keys))

    def initializer(self) -> tf.Operation:
        """Only text needs a real table: both formats have one from text to integers."""
        places = np.arange(len(self.keys))
        return tf.raw_ops.LookupTableImportV2(
            table_handle=self._handle(), keys=self.keys, values=places
        )

    def _handle(self) -> tf.Tensor:
        return tf.raw_ops.HashTableV2(
            key_dtype=tf.string, value_dtype=tf.int64, shared_name=self.name
        )

    def _places(self, keys: tf.Tensor) -> tf.Tensor:
        """Of a key that is missing, the place after the last."""
        count = len(self.keys)
        if self.has_text_keys:
            return tf.raw_ops.LookupTableFindV2(
                table_handle=self._handle(), keys=keys, default_value=np.int64(count)
            )
        # A binary search, which neither format has as an op.
        places = tf.zeros_like(keys, tf.int32)
        for bit in reversed(range((count - 1).bit_length())):
            further = tf.minimum(places + 2**bit, count - 1)
            places = tf.where_v2(tf.gather(self.keys, further) <= keys, further, places)
        return tf.where_v2(tf.equal(tf.gather(self.keys, places), keys), places, count)


def tables_of(function: Function) -> dict[str, Table]:
    """By the names of their nodes."""
    nodes = [node for node in function.graph_def.node if node.op in ("HashTable", "HashTableV2")]
    if not nodes:
        return {}
    tables = {}
    with function.session() as sess:
        for node in nodes:
            is_old = node.op == "HashTable"
            export = tf.raw_ops.LookupTableExport if is_old else tf.raw_ops.LookupTableExportV2
            content = export(
                table_handle=sess.graph.get_tensor_by_name(f"{node.name}:0"),
                Tkeys=node.attr["key_dtype"].type,
                Tvalues=node.attr["value_dtype"].type,
            )
            keys, values = sess.run(content)
            order = np.argsort(keys)
            tables[node.name] = Table(node.name, keys[order], values[order])
    return tables
