"""Lets Keras 2's `multi_gpu_model` name GPUs that are missing, since a session moves their ops."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf1train.compat.patches import Patch

_REASON = "A program for more GPUs runs on those that are there."
_asked_for = contextvars.ContextVar[Sequence[int]]("asked_for", default=())


def _noting_the_gpus(replicate: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(replicate)
    def multi_gpu_model(model: Any, gpus: Any = None, *args: Any, **options: Any) -> Any:
        token = _asked_for.set(gpus if isinstance(gpus, Sequence) else range(gpus or 0))
        try:
            return replicate(model, gpus, *args, **options)
        finally:
            _asked_for.reset(token)

    return multi_gpu_model


def _with_those_asked_for(list_names: Callable[[], list[str]]) -> Callable[[], list[str]]:
    return lambda: [*list_names(), *(f"/gpu:{number}" for number in _asked_for.get())]


_CHANGES: dict[str, Callable[[Any], Any]] = {
    "multi_gpu_model": _noting_the_gpus,
    "_get_available_devices": _with_those_asked_for,
}
PATCHES = [
    Patch(f"keras.utils.{module}:{name}", _REASON, change)
    for module in ("multi_gpu_utils", "training_utils")  # The second is its name up to 2.1.5.
    for name, change in _CHANGES.items()
]
