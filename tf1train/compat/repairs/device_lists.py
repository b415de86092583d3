"""Lets a program ask about its GPUs before its session has opened them.

`list_local_devices`, and so `tf.test.is_gpu_available` and `gpu_device_name`, create every device
with default options. Only an open GPU tells its `memory_limit`, so another process opens them.
"""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.device_attributes_pb2 import DeviceAttributes
from tensorflow.python.eager import context

from tf1train.compat import processes
from tf1train.compat.patches import Patch
from tf1train.compat.repairs import devices

_LISTING = """from tensorflow.python.client import device_lib
print("", *(each.SerializeToString().hex() for each in device_lib.list_local_devices()), sep="\\n=")
"""


def _without_opening_gpus(list_here: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    @functools.wraps(list_here)
    def list_local_devices(session_config: Any = None) -> list[Any]:
        if session_config is None and _are_unopened():
            listed = [DeviceAttributes.FromString(each) for each in _listed_elsewhere()]
            gpus = sum(device.device_type == "GPU" for device in listed)
            # The other process may have failed, or may have read a changed CUDA_VISIBLE_DEVICES.
            if gpus == len(tf.config.list_physical_devices("GPU")):
                return listed
        return list_here(session_config)

    return list_local_devices


def _are_unopened() -> bool:
    if context.default_execution_mode == context.EAGER_MODE and context.context()._initialized:
        return False
    return devices.opening_config() is None and devices.has_gpus()


@functools.cache
def _listed_elsewhere() -> list[bytes]:
    done = subprocess.run(
        [sys.executable, "-c", _LISTING],
        cwd=os.sep,  # Where no file of the program's hides a module.
        env={**os.environ, processes.VARIABLE: ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return [bytes.fromhex(each.decode()) for each in re.findall(rb"\n=([0-9a-f]+)", done.stdout)]


PATCHES = [
    Patch(
        "tensorflow.python.client.device_lib:list_local_devices",
        "The program's session opens the GPUs.",
        _without_opening_gpus,
    )
]
