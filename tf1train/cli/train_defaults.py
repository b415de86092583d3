"""Values for the train command's flags that were left out, from the data and the weights."""

import math
from typing import Any

from tf1train.cli import data_flags
from tf1train.cli.flags import Options
from tf1train.data import Preprocessing
from tf1train.models import catalog, pretrained
from tf1train.optimizers.by_name import ADAPTIVE, LEARNING_RATES

_SYNTHETIC_STEPS = 100
# The two TF1 models keep the optimizers of the programs that they come from.
_OWN_OPTIMIZERS = {"srnet": "adamax", "resnet18_slim": "momentum"}
# Fine-tuning rates are for a step of 128 examples, like LEARNING_RATES.
_HEAD_RATE = 0.01
# Adam's steps are absolute, and the size of kernels depends on how they were trained. So the
# rate is a share of their size: a larger one where batch norm absorbs the changes.
_KERNEL_SHARE = {"frozen": 0.008, "live": 0.024}
_LEAST_KERNEL_SCALE = 1e-3


def fill_defaults(
    options: Options, preprocessing: Preprocessing, *, epoch_size: int, step_size: int
) -> None:
    warm = bool(options.pretrained_ckpt_path)
    height, width, options.channels = preprocessing.shape
    _default(options, "image_size", height if height == width else None)
    _default(options, "val_image_size", preprocessing.short_side)
    options.stem = catalog.resolve_stem(options.model, options.stem, max(height, width), warm)
    _default(
        options, "optimizer", _OWN_OPTIMIZERS.get(options.model, "adamw" if warm else "momentum")
    )
    _fill_rates(options, step_size)
    own_decay = catalog.MODELS[options.model].weight_decay
    _default(options, "weight_decay", 0.01 if options.optimizer == "adamw" else own_decay)
    _fill_lengths(options, epoch_size / step_size)


def _default(options: Options, name: str, value: Any) -> None:
    if getattr(options, name) is None:
        setattr(options, name, value)


def _fill_rates(options: Options, step_size: int) -> None:
    rate, source = LEARNING_RATES[options.optimizer], options.pretrained_ckpt_path
    if source and options.optimizer == "adamw" and options.learning_rate is None:
        if pretrained.is_pretrained_source(source):
            _default(options, "freeze_batch_norm", _statistics_fit(options))
            share = _KERNEL_SHARE["frozen" if options.freeze_batch_norm else "live"]
            values = pretrained.load_pretrained(source, options.model)
            rate = share * max(_LEAST_KERNEL_SCALE, pretrained.kernel_scale(values))
        # A new head has far to go in the few dozen steps that a few hundred photos give.
        _default(options, "head_lr_multiplier", _rounded(_HEAD_RATE / rate))
    _default(options, "freeze_batch_norm", False)
    _default(options, "head_lr_multiplier", 1.0)
    ratio = min(step_size / 128, 16)
    factor = math.sqrt(ratio) if options.optimizer in ADAPTIVE else ratio
    _default(options, "learning_rate", _rounded(rate * factor))


def _statistics_fit(options: Options) -> bool:
    """Whether all layers below the head are loaded, and see what they were trained on."""
    head = catalog.MODELS[options.model].head_scope
    return (
        (options.stem, options.channels) == ("7x7", 3)
        and options.normalization in (None, "imagenet")
        and {scope.strip("/") for scope in options.exclude_scopes or ()} <= {head}
        and not (options.stride_on_1x1 or options.scope_map or options.sync_batch_norm)
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _fill_lengths(options: Options, epoch_steps: float) -> None:
    if options.max_steps is None and options.max_epochs is None:
        if options.synthetic:
            options.max_steps = _SYNTHETIC_STEPS
        elif options.lr_schedule == "piecewise":
            options.max_epochs = 100
        else:
            short = options.pretrained_ckpt_path or not data_flags.data_path(options)
            options.max_epochs = 5 if short else 30
    limits = [options.max_steps, options.max_epochs and options.max_epochs * epoch_steps]
    steps = min(limit for limit in limits if limit is not None)
    cosine = options.lr_schedule == "cosine"
    _default(options, "warmup_steps", int(min(steps / 10, 5 * epoch_steps)) if cosine else 0)
    if options.optimizer == "dgc_momentum":
        _default(options, "rampup_begin_step", options.warmup_steps)
        _default(options, "rampup_steps", int(min(steps / 5, 4 * epoch_steps)))
