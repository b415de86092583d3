"""The flags that say where the data is and what is done to it, with defaults that follow it."""

import logging
import statistics
from collections.abc import Sequence
from typing import Any

from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.data.augmentation import Augmentation
from tf1train.data.bad_examples import POLICIES
from tf1train.data.dataset import Dataset, open_dataset
from tf1train.data.preprocessing import NORMALIZATIONS, RESIZE_METHODS, Preprocessing
from tf1train.data.split import Split, Survey
from tf1train.errors import UserError

logger = logging.getLogger(__name__)

_PHOTO_SIZE = 224
_PHOTO_CROP = 224 / 256
# Images of one size up to this are taken to be cropped already, and are used as they are.
_LARGEST_THUMBNAIL = 128
# Flags that `open_dataset` takes under their own names. Not every command has all of them.
_DATASET_OPTIONS = (
    *("num_classes", "label_offset", "image_key", "label_key"),
    *("validation_share", "num_train", "num_validation"),
)
_RESAMPLING = ("affine_rotation", "affine_shear", "affine_zoom", "affine_shift")


def define_source_flags(flags: Flags) -> None:
    """For the commands that feed a model."""
    define_format_flags(flags)
    define_subset_flags(flags)
    flags.integer("num_readers", None, "Batches read from disk at once.", minimum=1)


def define_format_flags(flags: Flags) -> None:
    flags.group("Data")
    flags.string("data_dir", None, "A folder or a file. Its format is detected.")
    flags.string("tfrecords_dir", None, "Another name for --data_dir.")
    flags.choice("on_bad_example", "error", POLICIES, "What an unreadable example leads to.")
    flags.integer("label_offset", 0, "Subtracted from each label.")
    flags.string("image_key", None, "The image's key in records or an .npz file.")
    flags.string("label_key", None, "The label's key there, or its column in a list file.")
    flags.strings("raw_shape", None, "HEIGHT,WIDTH,CHANNELS of raw pixels in records.")
    flags.integer(
        "num_preprocess_threads", None, "Threads that decode. By default, one a core.", minimum=1
    )


def define_subset_flags(flags: Flags) -> None:
    flags.group("Data")
    flags.number(
        "validation_share",
        0.1,
        "The share held out when the data has no validation split.",
        minimum=0,
        maximum=0.99,
    )
    flags.integer("num_train", None, "Use at most this many training examples.", minimum=1)
    flags.integer("num_validation", None, "Use at most this many validation examples.", minimum=1)


def define_preprocessing_flags(flags: Flags) -> None:
    flags.group("The model's input (by default it follows the data and the model)")
    flags.integer("image_size", None, "Its height and width.", minimum=1, maximum=16384)
    flags.integer(
        "val_image_size", None, "The short side before evaluation's centre crop.", minimum=1
    )
    flags.integer("channels", None, "1 for grey, 3 for colour.", minimum=1, maximum=3)
    flags.choice(
        "normalization",
        None,
        list(NORMALIZATIONS),
        "ImageNet's mean and deviation, -1 to 1, 0 to 1, or 0 to 255.",
    )
    flags.choice("resize_method", None, RESIZE_METHODS, "How evaluation scales a picture.")


def define_augmentation_flags(flags: Flags) -> None:
    def amount(name: str, help: str, maximum: float = 1) -> None:
        flags.number(name, None, help, minimum=0, maximum=maximum)

    flags.group("Augmentation (by default photos are cropped and flipped, small images are not)")
    amount("random_flip_prob", "The chance of a flip from left to right.")
    amount("vertical_flip_prob", "The chance of a flip from top to bottom.")
    flags.boolean("quarter_turns", None, "Turn by a random multiple of 90 degrees.")
    amount("crop_prob", "The chance of NOT taking a random resized crop.")
    amount("min_crop_area", "The least share of the picture in such a crop.")
    flags.integer("pad_crop", None, "Pad by this many pixels, then crop at random.", minimum=0)
    amount("brightness", "Scale the brightness by 1 plus or minus up to this.")
    amount("contrast", "Scale the contrast likewise.")
    amount("affine_rotation", "Rotate by up to this many degrees.", 180)
    amount("affine_shear", "Shear by up to this many degrees.", 60)
    amount("affine_zoom", "Zoom in or out by a factor of up to 1 plus this.")
    amount("affine_shift", "Shift by up to this share of the size.")


def data_path(options: Options) -> str | None:
    """The path in either flag, or None for the bundled sample."""
    paths = {options.data_dir, options.tfrecords_dir} - {None, ""}
    if len(paths) > 1:
        raise FlagError("--data_dir and --tfrecords_dir mean the same. Give only one.")
    if not paths and "" in (options.data_dir, options.tfrecords_dir):
        raise FlagError("The data's path is empty. For the bundled sample, leave the flag out.")
    return paths.pop() if paths else None


def open_data(options: Options, *, class_names: Sequence[str] | None = None) -> Dataset:
    sides = [str(side).strip() for side in options.raw_shape or ()]
    if sides and (len(sides) not in (2, 3) or not all(s.isdecimal() and int(s) for s in sides)):
        raise FlagError(f"--raw_shape is HEIGHT,WIDTH,CHANNELS, not {','.join(sides)}.")
    return open_dataset(
        data_path(options),
        class_names=class_names,
        raw_shape=[int(side) for side in sides],
        **{name: value for name, value in vars(options).items() if name in _DATASET_OPTIONS},
    )


def input_options(options: Options) -> dict[str, Any]:
    """Keyword arguments for `training_batches` and `evaluation_batches`."""
    return {
        "on_bad_example": options.on_bad_example,
        "threads": options.num_preprocess_threads,
        "readers": getattr(options, "num_readers", None),
    }


def preprocessing_from(
    options: Options, dataset: Dataset | None, *, model: str, pretrained: bool
) -> Preprocessing:
    """With no data set, the defaults are those for colour photos."""
    split = dataset.main_split if dataset else None
    survey = _survey(split) if split else None
    slim, srnet = model == "resnet18_slim", model == "srnet"
    pairs = split is not None and split.group_size > 1
    if pairs and options.resize_method not in (None, "none"):
        raise FlagError("Cover and stego images are never resized. Leave --resize_method out.")
    resize = options.resize_method or (
        "none" if pairs or srnet else "tf1_bilinear" if slim else "antialias"
    )

    if options.channels == 2:
        raise FlagError("--channels is 1 for grey or 3 for colour.")
    grey = srnet or (survey is not None and survey.grey and not pretrained and not slim)
    channels = options.channels or (1 if grey else 3)
    normalization = options.normalization or ("raw" if srnet else "imagenet")
    mean, std = NORMALIZATIONS[normalization][channels]

    if resize == "none":
        size = _uncut_size(options.image_size, survey)
        if options.val_image_size:
            logger.warning("--val_image_size has no effect: these images are never resized.")
        return Preprocessing(shape=(*size, channels), resize=resize, mean=mean, std=std)

    # Fine-tuning trains on wider crops, which the whole short side matches better.
    margin = slim or (not pretrained and (survey is None or _are_photos(survey)))
    size = (options.image_size,) * 2 if options.image_size else _size_for(None if slim else survey)
    short_side = options.val_image_size or round(min(size) / (_PHOTO_CROP if margin else 1))
    if short_side < min(size):
        raise FlagError(
            f"--val_image_size={short_side} is too small to crop {min(size)} pixels from. "
            "Raise it, or lower --image_size."
        )
    return Preprocessing(
        shape=(*size, channels), short_side=short_side, resize=resize, mean=mean, std=std
    )


def augmentation_from(
    options: Options, dataset: Dataset | None, preprocessing: Preprocessing, *, pretrained: bool
) -> Augmentation:
    exact = preprocessing.resize == "none"
    photos = not exact and (dataset is None or _are_photos(_survey(dataset.main_split)))
    if exact:
        for name in _RESAMPLING:
            if getattr(options, name):
                raise FlagError(f"--{name} resamples the images, and these are never resampled.")
        for name in ("crop_prob", "min_crop_area"):
            if getattr(options, name) is not None:
                logger.warning("--%s has no effect: these images are never resized.", name)

    crops = photos or options.min_crop_area is not None
    crop_chance = float(crops) if options.crop_prob is None else 1 - options.crop_prob
    chosen: dict[str, Any] = {
        "resized_crop_prob": 0.0 if exact else crop_chance,
        "min_crop_area": 0.5 if pretrained else 0.35,
        "flip_prob": 0.5 if photos or exact else 0.0,
        "quarter_turns": exact,
    }
    same_name = ("min_crop_area", "vertical_flip_prob", "quarter_turns", "pad_crop")
    given = {n: getattr(options, n) for n in (*same_name, "brightness", "contrast", *_RESAMPLING)}
    given["flip_prob"] = options.random_flip_prob
    return Augmentation(**(chosen | {name: v for name, v in given.items() if v is not None}))


def _survey(split: Split) -> Survey:
    if not split.survey.headers:
        raise UserError(f"None of the images tried can be read. {split.first_problem()}")
    return split.survey


def _are_photos(survey: Survey) -> bool:
    return survey.common_size is None or min(survey.common_size) > _LARGEST_THUMBNAIL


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
        return (image_size or 256,) * 2
    height, width = statistics.mode((header.height, header.width) for header in survey.headers)
    if image_size and image_size > min(height, width):
        raise FlagError(
            f"--image_size={image_size} is larger than these {width}×{height} images, "
            "which are never resized."
        )
    return (image_size, image_size) if image_size else (height, width)
