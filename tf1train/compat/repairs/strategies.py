"""Makes the distribution strategies work as on 1.15, also where their GPUs are missing."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.compat.patches import Patch, renamed
from tf1train.compat.repairs.devices import has_gpus


def _plain_sums_without_gpus(choose: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def choose_reduction(extended: Any) -> Any:
        chosen = choose(extended)
        specs = map(tf.DeviceSpec.from_string, extended._devices)
        needed = max((s.device_index or 0 for s in specs if s.device_type == "GPU"), default=0) + 1
        has_them = has_gpus() and needed <= len(tf.config.list_logical_devices("GPU"))
        return chosen if has_them else tf.distribute.ReductionToOneDevice()

    return choose_reduction


_PACKAGE = "tensorflow.python.distribute"
PATCHES = [
    Patch(
        f"{_PACKAGE}.mirrored_strategy:MirroredExtended._make_collective_ops_with_fallbacks",
        "Collective ops need the devices that they name.",
        _plain_sums_without_gpus,
    ),
    renamed(f"{_PACKAGE}.distribute_lib:StrategyBase.experimental_run_v2", "run"),
]
