"""Lets a program ask about its GPUs before its session has opened them.

`list_local_devices`, and so `tf.test.is_gpu_available` and `gpu_device_name`, create every device
with default options. Only an open GPU tells its `memory_limit`, so another process opens them.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from tensorflow.core.framework.device_attributes_pb2 import DeviceAttributes

from tf1train.compat import processes
from tf1train.compat.patches import Patch
from tf1train.compat.repairs import devices

_LISTING = """from tensorflow.python.client import device_lib
print("", *(each.SerializeToString().hex() for each in device_lib.list_local_devices()), sep="\\n=")
"""


def _without_opening_gpus(list_here: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    @functools.wraps(list_here)
    def list_local_devices(session_config: Any = None) -> list[Any]:
        is_early = session_config is None and devices.opening_config() is None
        if is_early and devices.has_gpus() and (listed := _listed_elsewhere()):
            return [DeviceAttributes.FromString(bytes.fromhex(each)) for each in listed]
        return list_here(session_config)

    return list_local_devices


@functools.cache
def _listed_elsewhere() -> list[str]:
    """Empty if that fails. Listing them here then raises TensorFlow's own error."""
    done = subprocess.run(
        [sys.executable, "-c", _LISTING],
        cwd=os.sep,  # Where no file of the program's hides a module.
        env={**os.environ, processes.VARIABLE: ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return [] if done.returncode else done.stdout.decode(errors="replace").split("\n=")[1:]


PATCHES = [
    Patch(
        "tensorflow.python.client.device_lib:list_local_devices",
        "The program's session opens the GPUs.",
        _without_opening_gpus,
    )
]
