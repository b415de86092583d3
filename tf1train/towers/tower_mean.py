"""A differentiable mean over the towers of all hosts, for batch norm across towers."""

import itertools
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from tf1train.towers.cluster import Cluster, collective_reduce

_TOWERS_GROUP = 2


class TowerMean:
    """Towers are built one after another, so their nth calls meet at run time through a key."""

    def __init__(self, cluster: Cluster, towers_per_host: int) -> None:
        self._cluster = cluster
        self._size = cluster.size * towers_per_host
        self._keys: list[int] = []

    def for_next_tower(self) -> Callable[[tf.Tensor], tf.Tensor]:
        calls = itertools.count()

        def mean(tensor: tf.Tensor) -> tf.Tensor:
            call = next(calls)
            if call == len(self._keys):
                self._keys.append(self._cluster.new_key())
            return self._mean(tensor, self._keys[call])

        return mean

    def _mean(self, tensor: tf.Tensor, key: int) -> tf.Tensor:
        def reduce(value: tf.Tensor, key: int) -> tf.Tensor:
            with tf.device(tensor.device):
                return collective_reduce(value, self._size, _TOWERS_GROUP, key, "Div")

        @tf.custom_gradient
        def mean(value: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return reduce(value, key), lambda g: reduce(tf.convert_to_tensor(g), key + 1)

        return mean(tensor) if self._size > 1 else tensor
