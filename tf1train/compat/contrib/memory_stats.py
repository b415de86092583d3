"""Bytes of memory on the current GPU or, with no GPU, the process's and the machine's."""

import mmap
import os
import pathlib
import resource
import sys
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import device_lib

from tf1train.compat.repairs.devices import has_gpus, opening_config


def BytesInUse() -> tf.Tensor:
    return _measured("BytesInUse", lambda gpu: _usage(gpu)["current"], _resident)


def MaxBytesInUse() -> tf.Tensor:
    return _measured("MaxBytesInUse", lambda gpu: _usage(gpu)["peak"], _most_resident)


def BytesLimit() -> tf.Tensor:
    return _measured("BytesLimit", _limit, lambda: os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE)


def _measured(name: str, on_gpu: Callable[[int], int], on_cpu: Callable[[], int]) -> tf.Tensor:
    device = tf.DeviceSpec.from_string(tf.zeros([], name="device").device)

    def measure() -> np.int64:
        if device.device_type != "CPU" and has_gpus():
            return np.int64(on_gpu(device.device_index or 0))
        return np.int64(on_cpu())

    with tf.device("/cpu:0"):
        result = tf.numpy_function(measure, [], tf.int64, name=name)
    result.set_shape([])
    return result


def _usage(gpu: int) -> dict[str, int]:
    return tf.config.experimental.get_memory_info(f"GPU:{gpu}")


def _limit(gpu: int) -> int:
    listed = device_lib.list_local_devices(opening_config())
    gpus = [device for device in listed if device.device_type == "GPU"]
    return gpus[gpu].memory_limit


def _resident() -> int:
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def _most_resident() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
