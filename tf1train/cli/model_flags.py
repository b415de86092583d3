"""Flags that the commands share for a model, its stored weights and its devices."""

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.models import catalog

if TYPE_CHECKING:
    from tf1train.towers.towers import Towers

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "resnet18"
# These decide which variables a model has and what they mean.
ARCHITECTURE = ("model", "stem", "stride_on_1x1", "num_classes", "channels")
_MODEL_BY_SCOPE = {"Resnet_18/": "resnet18_slim", "Layer12/": "srnet"}


def define_model_flags(flags: Flags) -> None:
    flags.group("Model")
    flags.choice(
        "model", None, list(catalog.MODELS), f"By default that of the weights, or {DEFAULT_MODEL}."
    )
    flags.integer("num_classes", None, "By default it follows the data.", minimum=1)
    flags.choice(
        "stem",
        "auto",
        catalog.STEMS,
        "auto is 3x3_stride2 up to 64 px, and 7x7 above that or with pretrained weights.",
    )
    flags.boolean("stride_on_1x1", False, "Put a bottleneck's stride on its first convolution.")


def define_layout_flag(flags: Flags) -> None:
    flags.group("Model")
    flags.choice("data_format", "auto", catalog.DATA_FORMATS, "The layout inside the model.")


def define_scope_flags(flags: Flags) -> None:
    flags.strings(
        "scope_map", None, "Renames a checkpoint's scopes, as in old=new,net/old=net/new."
    )


def define_device_flags(flags: Flags) -> None:
    flags.group("Devices")
    flags.integer("num_gpus", 1, "Towers in this process.", minimum=1, maximum=256)
    flags.choice(
        "device", "auto", ["auto", "gpu", "cpu"], "With no GPU, auto uses logical CPU devices."
    )
    flags.number(
        "gpu_memory_fraction",
        None,
        "The most of each GPU's memory to use.",
        minimum=0.001,
        maximum=1,
    )


def scope_map(options: Options) -> dict[str, str]:
    for entry in options.scope_map or ():
        if entry.count("=") != 1:
            raise FlagError(f"--scope_map takes pairs of the form old=new, not {entry!r}.")
    return dict(entry.split("=") for entry in options.scope_map or ())


def model_of(variable_names: Collection[str]) -> str | None:
    """The model that an old checkpoint's scopes give away."""
    for scope, model in _MODEL_BY_SCOPE.items():
        if any(name.startswith(scope) for name in variable_names):
            logger.info("The checkpoint has %s variables: using --model=%s.", scope, model)
            return model
    return None


def check_model(options: Options) -> None:
    catalog.check_options(
        options.model,
        stem=options.stem,
        data_format=options.data_format,
        stride_on_1x1=options.stride_on_1x1,
    )


def towers_from(options: Options, **arguments: Any) -> "Towers":
    from tf1train.towers.devices import is_gpu
    from tf1train.towers.towers import Towers

    towers = Towers(
        options.num_gpus,
        device=options.device,
        gpu_memory_fraction=options.gpu_memory_fraction,
        **arguments,
    )
    if options.gpu_memory_fraction and not is_gpu(towers.devices[0]):
        logger.warning("--gpu_memory_fraction has no effect on the CPU.")
    return towers
