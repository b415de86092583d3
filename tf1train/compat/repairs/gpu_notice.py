"""Says why a program does not get the machine's GPUs, at the moment when it would take them."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from tf1train.compat.patches import Patch
from tf1train.cuda import diagnosis, driver

# Set once it has been said, so that the program's workers do not repeat it.
_SAID = "TF1TRAIN_GPU_NOTICE"


def _mention(config: tf.ConfigProto | None) -> None:
    wants_none = config is not None and config.device_count.get("GPU") == 0
    if not wants_none:
        _mention_once()


@functools.cache
def _mention_once() -> None:
    if _SAID in os.environ or not driver.is_installed():
        return
    if obstacle := diagnosis.obstacle():
        os.environ[_SAID] = "said"
        print(f"tf1train: TensorFlow cannot use the GPU. {obstacle}", file=sys.stderr, flush=True)


def _for_sessions(open_session: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(open_session)
    def open_and_mention(
        self: Any, target: Any = "", graph: Any = None, config: Any = None
    ) -> None:
        open_session(self, target, graph, config)
        _mention(config)

    return open_and_mention


def _for_eager_execution(list_devices: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(list_devices)
    def list_and_mention(self: Any) -> None:
        list_devices(self)
        # Building a graph may start the context too, before the program has chosen its GPUs.
        if context.default_execution_mode == context.EAGER_MODE:
            _mention(self._config)

    return list_and_mention


_REASON = "TensorFlow takes the CPU without saying why."
PATCHES = [
    Patch("tensorflow.python.client.session:BaseSession.__init__", _REASON, _for_sessions),
    Patch(
        "tensorflow.python.eager.context:Context._initialize_logical_devices",
        _REASON,
        _for_eager_execution,
    ),
]
