"""Opens the data that a command names, and chooses what is done to its pictures.

Data that is opened for a stored run keeps the split that the run began with.
"""

import contextlib
import dataclasses
import logging
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tf1train.checkpoints.run_config import SPLIT_FILE, RunConfig
from tf1train.data import Dataset, Split, contents
from tf1train.data.augmentation import Augmentation
from tf1train.data.dataset import open_dataset
from tf1train.data.division import Sides
from tf1train.data.examples import UNSPLIT
from tf1train.data.formats.names import split_named, split_within
from tf1train.data.formats.reading import NO_SPLIT_KEY, AmbiguousLayoutError
from tf1train.data.preprocessing import NORMALIZATIONS, Preprocessing
from tf1train.data.split import Survey
from tf1train.errors import OptionError, UserError
from tf1train.models.spec import InputDefaults
from tf1train.recipe.pixel_scale import scaled_as
from tf1train.recipe.settings import Changes, Data, Input
from tf1train.recipe.stored_run import with_its_split

logger = logging.getLogger(__name__)

_PHOTO_SIZE = 224
_PHOTO_CROP = 224 / 256
_UNCUT_SIZE = 256
# Images of one size up to this are taken to be cropped already, and are used as they are.
_LARGEST_THUMBNAIL = 128
_RESAMPLING = ("affine_rotation", "affine_shear", "affine_zoom", "affine_shift")


def open_data(
    data: Data,
    *,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    fingerprint: str | None = None,
) -> Dataset:
    """A run's `fingerprint` settles which of several layouts it was trained on."""

    def read_as(layout: str) -> Dataset:
        return open_dataset(
            data.path,
            class_names=class_names,
            num_classes=num_classes,
            label_offset=data.label_offset,
            validation_share=data.validation_share,
            num_train=data.num_train,
            num_validation=data.num_validation,
            image_key=data.image_key,
            label_key=data.label_key,
            split_key=data.split_key,
            raw_shape=data.raw_shape,
            layout=layout,
        )

    try:
        return read_as(data.layout)
    except AmbiguousLayoutError as ambiguity:
        for layout in ambiguity.layouts if fingerprint else ():
            try:
                if (dataset := read_as(layout)).fingerprint == fingerprint:
                    return dataset
            except UserError:
                continue
        raise


def open_as_in(run: RunConfig, data: Data, *, to_score: bool = False) -> tuple[Dataset, Data]:
    """The data, and the options under which it reads as it did for the run."""

    def read(data: Data) -> Dataset:
        if to_score:
            return open_data(data, class_names=run.class_names, fingerprint=run.data_fingerprint)
        return open_data(data, num_classes=len(run.class_names), fingerprint=run.data_fingerprint)

    # A run without this flag passed over any column of splits, and over today's doubts.
    is_older = "split_key" not in run.flags and data.split_key is None
    readings = [dataclasses.replace(data, split_key=NO_SPLIT_KEY)] if is_older else []
    for reading in readings:
        try:
            if (dataset := read(reading)).fingerprint == run.data_fingerprint:
                return dataset, reading
        except AmbiguousLayoutError as doubt:
            if reading.layout == "auto":
                readings += [dataclasses.replace(reading, layout=name) for name in doubt.layouts]
        except UserError:
            continue
    return read(data), data


def keep_split(run: RunConfig, dataset: Dataset, data: Data) -> bool:
    """Returns whether it is known which pictures the run has trained on."""
    share = Data.of(run.flags).validation_share
    dataset.division = division = dataclasses.replace(dataset.division, compares_splits=True)
    if run.sides:
        sides = Sides.from_json(run.sides)
        division = dataclasses.replace(division, earlier=sides)
        division.share = share if division.keeps_its_share else division.share
    elif _has_its_fingerprint(dataset, run):
        # A run without a checksum of its data was split before copies were looked for.
        traits = contents.COPIES if run.data_checksum else contents.FILES
        division = dataclasses.replace(division, share=share, traits=traits)
        if run.data_checksum not in (None, division.checksum):
            return False
        sides = division.sides()
    else:
        return run.data_fingerprint is None
    dataset.division = division
    if division.holds_out and division.share != data.validation_share:
        logger.warning("--validation_share has no effect: a run keeps the split it began with.")
    if copies := np.isin(sides.scored, sides.trained).sum():
        logger.warning(
            "This run began with copies of %d of its held-out pictures among its training "
            "pictures, so its scores are too high. A new run keeps copies on one side.",
            copies,
        )
    return True


def unknown_split(dataset: Dataset, way_out: str) -> UserError:
    return UserError(
        f"{dataset.path} has changed, and the run has no {SPLIT_FILE} to say which pictures it "
        f"trained on, so none can be held out. Give the data as it was, or {way_out}."
    )


def split_to_score(run: RunConfig, folder: Path, data: Data, name: str) -> tuple[Dataset, Split]:
    """A folder without splits is taken whole, unless the run holds a share of it out."""
    dataset, data = open_as_in(run, data, to_score=True)
    name = split_named(name) or name
    is_its_own = dataset.division.holds_out and (
        is_trained_path(dataset.path, run) or _has_its_fingerprint(dataset, run)
    )
    is_whole = not dataset.has_splits and not is_its_own
    is_for_training = split_within(os.path.basename(os.path.abspath(dataset.path))) == "train"
    if name == UNSPLIT or (is_whole and (is_for_training or name == "train")):
        return dataset, dataset.whole()
    is_known = keep_split(with_its_split(run, folder), dataset, data)
    if is_whole:
        return dataset, dataset.division.untrained(dataset.whole())
    if is_its_own and not is_known:
        raise unknown_split(dataset, "score every picture with --split=all")
    return dataset, dataset.split(name)


def is_trained_path(path: str | None, run: RunConfig) -> bool:
    trained = Data.of(run.flags).path
    return bool(path and trained and os.path.realpath(path) == os.path.realpath(trained))


def _has_its_fingerprint(dataset: Dataset, run: RunConfig) -> bool:
    """Other data may have a training split that cannot be read, and need not be."""
    with contextlib.suppress(UserError):
        return dataset.fingerprint == run.data_fingerprint
    return False


def survey_of(dataset: Dataset) -> Survey:
    split = dataset.main_split
    if not split.survey.headers:
        raise UserError(f"None of the images tried can be read. {split.first_problem()}")
    return split.survey


def preprocessing_from(
    wanted: Input, model: InputDefaults, survey: Survey | None, *, pretrained: bool = False
) -> Preprocessing:
    """With no survey, the defaults are those for colour photos."""
    pairs = survey is not None and survey.pairs
    if pairs and wanted.resize_method not in (None, "none"):
        raise OptionError("Cover and stego images are never resized. Leave --resize_method out.")
    resize = wanted.resize_method or ("none" if pairs else model.resize)
    grey = survey is not None and survey.grey and not pretrained
    channels = wanted.channels or model.channels or (1 if grey else 3)
    mean, std = NORMALIZATIONS[model.normalization][channels]
    if resize == "none":
        size = _uncut_size(wanted.image_size, survey)
        usual = Preprocessing(shape=(*size, channels), resize=resize, mean=mean, std=std)
        return scaled_as(wanted, usual)

    # Fine-tuning trains on wider crops, which the whole short side matches better.
    margin = model.as_photos or (not pretrained and _are_photos(survey))
    side = wanted.image_size
    size = (side, side) if side else _size_for(None if model.as_photos else survey)
    short_side = wanted.val_image_size or round(min(size) / (_PHOTO_CROP if margin else 1))
    if short_side < min(size):
        raise OptionError(
            f"--val_image_size={short_side} is too small to crop {min(size)} pixels from. "
            "Raise it, or lower --image_size."
        )
    usual = Preprocessing(
        shape=(*size, channels), short_side=short_side, resize=resize, mean=mean, std=std
    )
    return scaled_as(wanted, usual)


def augmentation_from(
    wanted: Changes,
    preprocessing: Preprocessing,
    survey: Survey | None,
    *,
    pretrained: bool = False,
) -> Augmentation:
    exact = preprocessing.resize == "none"
    photos = not exact and _are_photos(survey)
    given = {name: value for name, value in vars(wanted).items() if value is not None}
    if exact and (name := next(filter(given.get, _RESAMPLING), None)):
        raise OptionError(f"--{name} resamples the images, and these are never resampled.")
    whole_prob = given.pop("crop_prob", 0.0 if photos or "min_crop_area" in given else 1.0)
    usual = Augmentation(
        resized_crop_prob=0.0 if exact else 1 - whole_prob,
        min_crop_area=0.5 if pretrained else 0.35,
        flip_prob=given.pop("random_flip_prob", 0.5 if photos or exact else 0.0),
        quarter_turns=exact,
    )
    return dataclasses.replace(usual, **given)


def _are_photos(survey: Survey | None) -> bool:
    return not survey or not survey.common_size or min(survey.common_size) > _LARGEST_THUMBNAIL


def _size_for(survey: Survey | None) -> tuple[int, int]:
    if survey is None:
        return _PHOTO_SIZE, _PHOTO_SIZE
    if survey.common_size and not _are_photos(survey):
        return survey.common_size
    usual = statistics.median(max(header.height, header.width) for header in survey.headers)
    side = _PHOTO_SIZE if usual > _LARGEST_THUMBNAIL else max(8, 8 * round(usual / 8))
    return side, side


def _uncut_size(image_size: int | None, survey: Survey | None) -> tuple[int, int]:
    """The size for images that may be cropped but not scaled."""
    if survey is None:
        return (image_size or _UNCUT_SIZE,) * 2
    height, width = statistics.mode((header.height, header.width) for header in survey.headers)
    if image_size and image_size > min(height, width):
        raise OptionError(
            f"--image_size={image_size} is larger than these {width}×{height} images, "
            "which are never resized."
        )
    return (image_size, image_size) if image_size else (height, width)
