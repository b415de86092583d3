"""The recipe: a value for each option that was left out. Nothing here reads a file or logs."""

import dataclasses
import math
from collections.abc import Collection, Iterator
from typing import Any

from tf1train.checkpoints.run_config import RunConfig
from tf1train.data.augmentation import Augmentation
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Survey
from tf1train.errors import OptionError, UserError
from tf1train.io import limits
from tf1train.models import catalog
from tf1train.models.own import is_own
from tf1train.optimizers.by_name import ADAPTIVE, LEARNING_RATES
from tf1train.recipe.datasets import augmentation_from, preprocessing_from
from tf1train.recipe.pixel_scale import (
    input_of_features,
    rescaled_as,
    scaled_as,
    scaled_like,
    superseded,
)
from tf1train.recipe.settings import (
    ARCHITECTURE,
    DATA_PATHS,
    LOCAL_OPTIONS,
    Changes,
    Compression,
    Data,
    Features,
    Input,
    Model,
    Retired,
    Settings,
    TrainOptions,
    Weights,
)
from tf1train.recipe.stored_run import Origin, needs_the_function

_BROUGHT = ("stem", "stride_on_1x1", "channels", "normalization", "feature_tensor")
_ALTERNATIVES = ({"max_steps", "max_epochs"}, {*DATA_PATHS, "synthetic"})
_NEED_A_FOLDER = {"profile_steps", "histogram_steps", "save_steps", "save_secs", "permanent_steps"}
_SYNTHETIC_STEPS = 100
# Fine-tuning rates are for a step of 128 examples, like LEARNING_RATES.
_HEAD_RATE = 0.01
# Adam's steps are absolute, and the size of kernels depends on how they were trained. So the
# rate is a share of their size: a larger one where batch norm absorbs the changes.
_KERNEL_SHARE = {"frozen": 0.008, "live": 0.024}
_LEAST_KERNEL_SCALE = 1e-3


@dataclasses.dataclass(frozen=True)
class Facts:
    """What had to be looked up."""

    num_classes: int
    epoch_size: int
    # None with synthetic input.
    survey: Survey | None
    origin: Origin


def carried_over(asked: TrainOptions, stored: RunConfig | None, origin: Origin) -> TrainOptions:
    """`asked`, over what a resumed run stored or what a new run's weights bring."""
    if stored is None:
        _refuse_other_models(asked, origin)
        brought = {name: origin.run.flags.get(name) for name in _BROUGHT} if origin.run else {}
        kept = TrainOptions.of(brought).without(superseded(asked.input, None))
        return asked.over(kept).filled(model=origin.model)
    before = TrainOptions.of(stored.flags)
    if asked.model.stem == "auto":
        asked = asked.without({"stem"})
    fixed = asked.given & {*ARCHITECTURE, "optimizer", *Features.options()}
    if is_own(before.model.model):
        if not asked.model.model:
            raise OptionError(needs_the_function(stored))
        # The user's function may have moved. Its variables show whether it is still the same model.
        if is_own(asked.model.model):
            fixed -= {"model"}
    changed = sorted(name for name in fixed if asked[name] != before[name])
    refuse_changes([f"--{name}: {before[name]} in the run, {asked[name]} now" for name in changed])
    dropped = {*LOCAL_OPTIONS, "profile_steps"}
    dropped |= superseded(asked.input, stored.preprocessing.get("channel_order"))
    dropped.update(*(names for names in _ALTERNATIVES if names & asked.given))
    if asked.input.image_size not in (None, before.input.image_size):
        dropped.add("val_image_size")
    if asked.data.path not in (None, before.data.path):
        dropped.add("layout")
    return asked.over(before.without(dropped))


def resolve(asked: TrainOptions, stored: RunConfig | None, facts: Facts) -> Settings:
    options = carried_over(asked, stored, facts.origin)
    model, devices = options.model, options.devices
    warm = bool(options.weights.pretrained_ckpt_path)
    preprocessing = _preprocessing(options, stored, facts)
    changes = _off_unless_given(options.changes) if model.is_on_features else options.changes
    augmentation = augmentation_from(changes, preprocessing, facts.survey, pretrained=warm)
    height, width, channels = preprocessing.shape
    spec = catalog.model_spec(model.model)
    host_batch = options.schedule.batch_size * devices.num_gpus
    step_size = host_batch * max(len(devices.worker_hosts), 1)
    limits.check_batch(host_batch, preprocessing.shape, pad=augmentation.pad_crop)
    limits.check_logits(host_batch, facts.num_classes)

    stem = catalog.resolve_stem(model.model, model.stem, max(height, width), warm)
    options = options.replace(num_classes=facts.num_classes, channels=channels, stem=stem)
    optimizer = options.optimizer.optimizer or spec.optimizer or ("adamw" if warm else "momentum")
    options = options.filled(
        image_size=height if height == width else None,
        val_image_size=preprocessing.short_side,
        optimizer=optimizer,
        weight_decay=0.01 if optimizer == "adamw" else spec.weight_decay,
    )
    options = _with_rates(options, facts.origin, step_size * options.optimizer.accumulate)
    is_fixed = has_fixed_features(options, augmentation)
    options = _with_lengths(options, facts.epoch_size / step_size, has_fixed_features=is_fixed)
    settings = Settings(**vars(options), preprocessing=preprocessing, augmentation=augmentation)
    _refuse_clashes(settings, pairs=bool(facts.survey and facts.survey.pairs))
    return settings


def has_fixed_features(options: TrainOptions, augmentation: Augmentation) -> bool:
    """Whether a stored graph gives a training picture the same features every time."""
    is_plain = not augmentation.changes_pictures and not options.loss.mixup_alpha
    return options.model.is_on_features and is_plain


def idle_options(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    """The options that would have no effect on this run, with the reason as a sentence's end."""
    yield Retired.options(), ""
    if settings.schedule.lr_schedule != "piecewise":
        yield {"lr_boundaries"}, " without --lr_schedule=piecewise"
    if is_own(settings.model.model):
        yield {"sync_batch_norm"}, " on any batch norm but that of tf1train.layers"
    if settings.model.is_on_features:
        yield {"precision", "sync_batch_norm", "freeze_batch_norm"}, " on a stored graph's features"
    else:
        yield Features.options(), " without --feature_tensor"
    if settings.weights.freeze_batch_norm:
        yield {"sync_batch_norm"}, " with --freeze_batch_norm"
    if settings.devices.variable_update != "replicated":
        yield {"all_reduce"}, " without --variable_update=replicated"
    if settings.optimizer.optimizer != "dgc_momentum":
        yield Compression.options(), " without --optimizer=dgc_momentum"
    if settings.preprocessing.resize == "none":
        yield {"val_image_size", "crop_prob", "min_crop_area"}, ": these images are never resized"
    if settings.data.synthetic:
        of_data = {*Data.options(without=("num_train", "synthetic")), *Changes.options()}
        yield {*of_data, "eval_steps", "mixup_alpha", "balance_classes"}, " with --synthetic"
        if not settings.saving.ckpt_save_path and not settings.devices.task_index:
            yield _NEED_A_FOLDER, " with --synthetic, unless --ckpt_save_path gives it a folder"


def refuse_changes(differences: list[str]) -> None:
    if differences:
        listed = "".join(f"\n  {difference}" for difference in differences)
        raise UserError(
            f"The run in this folder cannot be resumed with these changes:{listed}\nTrain in "
            "another --ckpt_save_path; --pretrained_ckpt_path can start it from these weights."
        )


def _refuse_other_models(asked: TrainOptions, origin: Origin) -> None:
    """For a new run."""
    is_on_features = origin.model == catalog.FEATURES_MODEL
    if asked.features.feature_tensor and not is_on_features and not asked.model.model:
        raise OptionError("--feature_tensor needs the stored model: --pretrained_ckpt_path=old.pb.")
    if asked.model.is_on_features and not is_on_features:
        raise OptionError("For a stored graph, give --pretrained_ckpt_path and --feature_tensor.")
    if asked.features.feature_tensor and asked.model.model not in (None, catalog.FEATURES_MODEL):
        raise OptionError(
            "With --feature_tensor, the stored graph is the model. Leave --model out."
        )


def _off_unless_given(changes: Changes) -> Changes:
    """Without augmentation, a picture's features need to be computed only once."""
    off: dict[str, Any] = {"random_flip_prob": 0.0, "quarter_turns": False}
    if changes.min_crop_area is None:
        off["crop_prob"] = 1.0
    return dataclasses.replace(
        changes, **{n: v for n, v in off.items() if vars(changes)[n] is None}
    )


def _refuse_clashes(settings: Settings, *, pairs: bool) -> None:
    batch, mixes = settings.schedule.batch_size, settings.loss.mixup_alpha > 0
    optimizer, hosts = settings.optimizer, len(settings.devices.worker_hosts)
    if pairs and batch % 2:
        raise OptionError("Cover and stego pairs stay on one tower, so --batch_size must be even.")
    if settings.weights.freeze_batch_norm and is_own(settings.model.model):
        raise OptionError(
            "--freeze_batch_norm cannot reach into your function: give its batch norm "
            "is_training=False."
        )
    weights = settings.weights
    if settings.model.is_on_features and (
        weights.scope_map or {*weights.exclude_scopes} - {"logits"}
    ):
        raise OptionError(
            "A stored graph keeps all its weights. Leave --scope_map and --exclude_scopes out."
        )
    if mixes and pairs:
        raise OptionError("--mixup_alpha would wipe out what tells a stego image from its cover.")
    if mixes and batch * settings.devices.num_gpus < 2:
        raise OptionError("--mixup_alpha needs a --batch_size above 1.")
    if optimizer.optimizer == "dgc_momentum" and hosts > 1 and optimizer.accumulate > 1:
        raise OptionError(
            "--accumulate does not work with dgc_momentum on several hosts. Raise --batch_size."
        )


def _preprocessing(options: TrainOptions, stored: RunConfig | None, facts: Facts) -> Preprocessing:
    wanted, warm = options.input, bool(options.weights.pretrained_ckpt_path)
    run = stored or facts.origin.run
    if run and options.model.is_on_features:
        return input_of_features(wanted, run)
    if facts.origin.preprocessing:
        return facts.origin.preprocessing
    if stored and wanted == Input.of(stored.flags):
        return Preprocessing.from_json(stored.preprocessing)
    usual = catalog.model_spec(options.model.model).inputs
    preprocessing = preprocessing_from(wanted, usual, facts.survey, pretrained=warm)
    if run:
        trained = Preprocessing.from_json(run.preprocessing)
        return rescaled_as(wanted, scaled_like(trained, preprocessing))
    known = facts.origin.statistics
    return scaled_as(wanted, preprocessing.scaled_by(*known)) if known else preprocessing


def _with_rates(options: TrainOptions, origin: Origin, step_size: int) -> TrainOptions:
    optimizer = options.optimizer
    rate = LEARNING_RATES[optimizer.optimizer]
    fine_tunes = options.weights.pretrained_ckpt_path and optimizer.optimizer == "adamw"
    if fine_tunes and options.model.is_on_features:
        rate = _HEAD_RATE
    elif fine_tunes and optimizer.learning_rate is None:
        if origin.kernel_scale is not None:
            fit = _statistics_fit(options.model, options.input, options.weights)
            options = options.filled(freeze_batch_norm=fit)
            share = _KERNEL_SHARE["frozen" if options.weights.freeze_batch_norm else "live"]
            rate = share * max(_LEAST_KERNEL_SCALE, origin.kernel_scale)
        # A new head has far to go in the few dozen steps that a few hundred photos give.
        options = options.filled(head_lr_multiplier=_rounded(_HEAD_RATE / rate))
    ratio = min(step_size / 128, 16)
    rate = _rounded(rate * (math.sqrt(ratio) if optimizer.optimizer in ADAPTIVE else ratio))
    return options.filled(freeze_batch_norm=False, head_lr_multiplier=1.0, learning_rate=rate)


def _statistics_fit(model: Model, wanted: Input, weights: Weights) -> bool:
    """Whether all layers below the head are loaded, and see what they were trained on."""
    head = catalog.model_spec(model.model).head_scope
    return (
        not is_own(model.model)
        and (model.stem, wanted.channels)
        == (catalog.resolve_stem(model.model, "auto", None, True), 3)
        and wanted.normalization in (None, "imagenet")
        and not (wanted.mean or wanted.std or wanted.channel_order == "bgr")
        and {scope.strip("/") for scope in weights.exclude_scopes} <= {head}
        and not (model.stride_on_1x1 or weights.scope_map or model.sync_batch_norm)
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _with_lengths(
    options: TrainOptions, epoch_steps: float, *, has_fixed_features: bool
) -> TrainOptions:
    schedule, data = options.schedule, options.data
    max_steps, max_epochs = schedule.max_steps, schedule.max_epochs
    if max_steps is None and max_epochs is None:
        if data.synthetic:
            max_steps = _SYNTHETIC_STEPS
        elif schedule.lr_schedule == "piecewise":
            max_epochs = 100
        elif has_fixed_features:
            max_epochs = 50
        else:
            max_epochs = 5 if options.weights.pretrained_ckpt_path or not data.path else 30
    steps = min(n for n in (max_steps, max_epochs and max_epochs * epoch_steps) if n is not None)
    warmup = int(min(steps / 10, 5 * epoch_steps)) if schedule.lr_schedule == "cosine" else 0
    options = options.filled(max_steps=max_steps, max_epochs=max_epochs, warmup_steps=warmup)
    if options.optimizer.optimizer != "dgc_momentum":
        return options
    rampup = int(min(steps / 5, 4 * epoch_steps))
    return options.filled(rampup_begin_step=options.schedule.warmup_steps, rampup_steps=rampup)
