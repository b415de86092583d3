"""The towers' devices, and the session options that suit them on this machine."""

import logging
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from tf1train.cuda import diagnosis
from tf1train.errors import UserError
from tf1train.native.kernels import use_native_kernels
from tf1train.runtime import usable_cores
from tf1train.towers.gpus import gpu_options, virtual_gpus

logger = logging.getLogger(__name__)


def visible_gpus() -> int:
    """Each part of a GPU that is cut into virtual ones counts."""
    virtual = sum(len(parts) or 1 for parts in virtual_gpus())
    return virtual or len(tf.config.get_visible_devices("GPU"))


def choose_devices(count: int, device: str) -> list[str]:
    """`count` GPUs, or logical CPU devices if `device` is "cpu" or there is no GPU at all."""
    if device not in ("auto", "gpu", "cpu"):
        raise ValueError(f"device must be 'auto', 'gpu' or 'cpu', not {device!r}.")
    if count < 1:
        raise ValueError(f"num_gpus must be at least 1, not {count}.")
    gpus = 0 if device == "cpu" else visible_gpus()
    obstacle = None if device == "cpu" else diagnosis.obstacle()
    if gpus >= count:
        if obstacle:
            logger.warning("TensorFlow cannot use the GPU. %s", obstacle)
        return [f"/gpu:{index}" for index in range(count)]
    cause = f" {obstacle}" if obstacle else ""
    if gpus or device == "gpu":
        advice = f"Use --num_gpus={gpus}" if gpus else "Run `tf1train doctor` to see why"
        way_out = cause or f" {advice}, or use --device=cpu."
        raise UserError(
            f"--num_gpus={count} needs as many GPUs, but TensorFlow sees {gpus}.{way_out}"
        )
    if device == "auto":
        towers = f"{count} towers on logical CPU devices" if count > 1 else "1 tower on the CPU"
        logger.warning("No GPU is visible: running %s.%s", towers, cause)
    return [f"/cpu:{index}" for index in range(count)]


def is_gpu(device: str) -> bool:
    return tf.DeviceSpec.from_string(device).device_type == "GPU"


def session_config(
    devices: Sequence[str], gpu_memory_fraction: float | None, stock_kernels: bool = False
) -> tf.ConfigProto:
    config = tf.ConfigProto(allow_soft_placement=True)
    # In a large graph this pass makes sums add their terms as they arrive: slower, and in an
    # order, and so with a rounding, that changes from run to run.
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    if is_gpu(devices[0]):
        config.gpu_options.CopyFrom(gpu_options(gpu_memory_fraction))
        return config
    config.device_count["CPU"] = len(devices)
    config.device_count["GPU"] = 0
    # Towers side by side keep the cores busier than one op spread over all of them.
    cores = usable_cores()
    side_by_side = min(len(devices), cores)
    config.inter_op_parallelism_threads = side_by_side
    config.intra_op_parallelism_threads = 1 if side_by_side == cores else cores
    # The shared pool would keep the size that the process's first session gave it.
    config.use_per_session_threads = True
    return config if stock_kernels else use_native_kernels(config)
