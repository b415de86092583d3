"""What the options for the pixels' scale, order and view make of a model's usual input."""

import dataclasses
from collections.abc import Sequence

from tf1train.checkpoints.run_config import RunConfig
from tf1train.data.preprocessing import NORMALIZATIONS, Preprocessing
from tf1train.errors import OptionError
from tf1train.recipe.settings import Input


def scaled_as(wanted: Input, usual: Preprocessing) -> Preprocessing:
    """With only one of --mean and --std, the other does nothing."""
    if wanted.mean or wanted.std:
        usual = usual.scaled_by([0.0], [1.0])
    return rescaled_as(wanted, usual)


def rescaled_as(wanted: Input, trained: Preprocessing) -> Preprocessing:
    """For the input of a run, which keeps all that `wanted` leaves out."""
    channels = trained.shape[2]
    _refuse_mistakes(wanted, channels)
    ordered = trained.in_order(wanted.channel_order or trained.channel_order)
    if wanted.normalization:
        return ordered.scaled_by(*NORMALIZATIONS[wanted.normalization][channels])
    mean, std = (
        values * channels if len(values) == 1 else values for values in (wanted.mean, wanted.std)
    )
    return dataclasses.replace(ordered, mean=mean or ordered.mean, std=std or ordered.std)


def scaled_like(trained: Preprocessing, other: Preprocessing) -> Preprocessing:
    """`other`, with the colours' order and statistics of `trained`."""
    return other.in_order(trained.channel_order).scaled_by(*trained.statistics)


def input_of_features(wanted: Input, run: RunConfig) -> Preprocessing:
    """A stored graph's features take one size and one scale. Only the view may change."""
    trained = Preprocessing.from_json(run.preprocessing)
    for name in ("image_size", "channels", "normalization", "mean", "std", "channel_order"):
        if (value := getattr(wanted, name)) and value != run.flags.get(name):
            raise OptionError(
                f"This run's features are those of a stored graph, which takes {trained}. "
                f"Leave --{name} out."
            )
    return viewed_as(wanted, trained)


def viewed_as(wanted: Input, usual: Preprocessing) -> Preprocessing:
    """For an input whose size is fixed."""
    side = min(usual.shape[:2])
    if (wanted.val_image_size or side) < side:
        raise OptionError(
            f"--val_image_size={wanted.val_image_size} is too small to crop {side} pixels from."
        )
    return dataclasses.replace(
        usual,
        short_side=wanted.val_image_size or usual.short_side,
        resize=wanted.resize_method or usual.resize,
    )


def superseded(wanted: Input, channel_order: str | None) -> set[str]:
    """The options of a run with this order of colours that `wanted` takes the place of."""
    names = set()
    if wanted.mean or wanted.std:
        names.add("normalization")
    if wanted.normalization or wanted.channel_order not in (None, channel_order or "rgb"):
        names |= {"mean", "std"}
    return names


def _refuse_mistakes(wanted: Input, channels: int) -> None:
    given = {
        name: values for name, values in (("mean", wanted.mean), ("std", wanted.std)) if values
    }
    if given and wanted.normalization:
        raise OptionError(
            "--mean and --std stand in for --normalization. Give them or it, not both."
        )
    if channels == 1 and wanted.channel_order == "bgr":
        raise OptionError("This model takes grey pictures. Leave --channel_order out.")
    for name, values in given.items():
        if len(values) > channels:
            raise OptionError(f"This model takes grey pictures, so --{name} takes one number.")
    mean, std = wanted.mean or (0.0,), wanted.std or (1.0,)
    is_small = 0 < max(mean) <= 1
    if min(std) < 1 or (is_small and max(std) in (1, 255)):
        right_mean = [255 * value for value in mean]
        right_std = [255 * value if max(std) <= 1 else value for value in std]
        if not is_small:
            advice = f"If the program multiplied by it, give --std={_listed([1 / s for s in std])}."
        else:
            advice = f"Give --mean={_listed(right_mean)} --std={_listed(right_std)}."
        raise OptionError(
            f"A mean of {_listed(mean)} and a deviation of {_listed(std)} look like values for "
            f"pixels from 0 to 1. --mean and --std are for pixels from 0 to 255, which are divided "
            f"by --std. {advice}"
        )


def _listed(values: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
