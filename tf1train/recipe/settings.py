"""Every option of training. A default of None is worked out by `resolve`, or means none."""

import dataclasses
from typing import Any

from tf1train.data.augmentation import Augmentation
from tf1train.data.bad_examples import POLICIES
from tf1train.data.formats.reading import LAYOUTS
from tf1train.data.preprocessing import (
    CHANNEL_ORDERS,
    NORMALIZATIONS,
    RESIZE_METHODS,
    Preprocessing,
)
from tf1train.errors import OptionError
from tf1train.io import limits
from tf1train.models import catalog
from tf1train.models.own import own_name
from tf1train.optimizers.by_name import LEARNING_RATES
from tf1train.recipe.declaring import Bundle, Group, option

_BELOW_ONE = {"minimum": 0, "rule": (lambda value: value < 1, "a number below 1")}
FEED_RULE = (lambda pairs: all("=" in pair for pair in pairs), "pairs of the form name=value")


def _other_model(value: object) -> str | None:
    return catalog.FEATURES_MODEL if value == catalog.FEATURES_MODEL else own_name(value)


def _share(help: str, default: float | None = None) -> Any:
    return option(default, help, minimum=0, maximum=1)


@dataclasses.dataclass(frozen=True)
class Schedule(Group):
    heading = "The run (flags left out at a resume come from its config.json)"
    max_steps: int | None = option(None, "Stop at this step, counted across restarts.", minimum=0)
    max_epochs: float | None = option(
        None,
        "Stop at this epoch. With no limit given: 5 on the sample or with pretrained weights, "
        "50 for a new head without augmentation, 100 with the piecewise schedule, otherwise 30.",
        minimum=0,
    )
    batch_size: int = option(
        32, "Examples for each tower.", minimum=1, maximum=limits.MAX_BATCH_SIZE
    )
    seed: int = option(
        0, "For the weights, the order and the augmentation.", minimum=0, maximum=2**31 - 1
    )
    lr_schedule: str = option(
        "cosine", "How the rate falls.", choices=("cosine", "constant", "piecewise")
    )
    warmup_steps: int = option(
        None, "By default 0, or for cosine a tenth of the run and at most 5 epochs.", minimum=0
    )
    lr_boundaries: tuple[float, ...] = option(
        (30.0, 60.0, 90.0), "Epochs at which piecewise divides by 10.", minimum=0
    )
    patience: int | None = option(
        None, "Stop after this many validations with no new best; 0 never does.", minimum=0
    )


@dataclasses.dataclass(frozen=True)
class Data(Group):
    heading = "Data"
    data_dir: str | None = option(None, "A folder or a file. Its format is detected.")
    tfrecords_dir: str | None = option(None, "Another name for --data_dir.")
    layout: str = option(
        "auto", "Chooses where the data can be read in several ways.", choices=LAYOUTS
    )
    on_bad_example: str = option("error", "What an unreadable example leads to.", choices=POLICIES)
    label_offset: int = option(0, "Subtracted from each label.")
    image_key: str | None = option(
        None, "The image's key in records or an .npz file, or its column."
    )
    label_key: str | None = option(None, "The label's key or column.")
    split_key: str | None = option(
        None, "The column that gives the splits, or none to pass over it."
    )
    raw_shape: tuple[int, ...] = option(
        None,
        "HEIGHT,WIDTH,CHANNELS of raw pixels in records.",
        rule=(
            lambda sides: len(sides) in (0, 2, 3) and all(n > 0 for n in sides),
            "HEIGHT,WIDTH,CHANNELS",
        ),
    )
    validation_share: float = option(
        0.1, "The share held out when the data has no validation split.", minimum=0, maximum=0.99
    )
    num_train: int | None = option(None, "Use at most this many training examples.", minimum=1)
    num_validation: int | None = option(
        None, "Use at most this many validation examples.", minimum=1
    )
    num_preprocess_threads: int | None = option(
        None, "Threads that decode. By default, one a core.", minimum=1
    )
    num_readers: int | None = option(None, "Batches read from disk at once.", minimum=1)
    input_queue_memory_factor: int = option(4, "Batches that the queue holds.", minimum=1)
    synthetic: bool = option(False, "Time the model alone, on random input.")

    @property
    def path(self) -> str | None:
        """That in either option, or None for the bundled sample."""
        paths = {self.data_dir, self.tfrecords_dir} - {None, ""}
        if len(paths) > 1:
            raise OptionError("--data_dir and --tfrecords_dir mean the same. Give only one.")
        if not paths and "" in (self.data_dir, self.tfrecords_dir):
            raise OptionError(
                "The data's path is empty. For the bundled sample, leave the flag out."
            )
        return paths.pop() if paths else None

    @property
    def reading(self) -> dict[str, Any]:
        """Keyword arguments for `training_batches` and `evaluation_batches`."""
        threads, readers = self.num_preprocess_threads, self.num_readers
        return {"on_bad_example": self.on_bad_example, "threads": threads, "readers": readers}


@dataclasses.dataclass(frozen=True)
class Model(Group):
    heading = "Model"
    model: str = option(
        None,
        f"By default that of the weights, or {catalog.DEFAULT_MODEL}.",
        choices=tuple(catalog.MODELS),
        besides=(_other_model, "your own as FILE.py:FUNCTION"),
    )
    num_classes: int = option(
        None, "By default it follows the data.", minimum=1, maximum=limits.MAX_CLASSES
    )
    stem: str = option(
        "auto",
        "auto is 3x3_stride2 up to 64 px, and 7x7 above that or with pretrained weights.",
        choices=catalog.STEMS,
    )
    stride_on_1x1: bool = option(False, "Put a bottleneck's stride on its first convolution.")
    data_format: str = option("auto", "The layout inside the model.", choices=catalog.DATA_FORMATS)
    precision: str = option(
        "float32", "Weights stay float32.", choices=("float32", "bfloat16", "float16")
    )
    sync_batch_norm: bool = option(False, "Normalise with the moments of all towers.")

    @property
    def is_on_features(self) -> bool:
        return self.model == catalog.FEATURES_MODEL

    def check(self) -> None:
        catalog.check_options(self.model, self.stem, self.data_format, self.stride_on_1x1)


@dataclasses.dataclass(frozen=True)
class Input(Group):
    heading = "The model's input (by default it follows the data and the model)"
    image_size: int | None = option(
        None, "Its height and width.", minimum=1, maximum=limits.MAX_IMAGE_SIZE
    )
    val_image_size: int | None = option(
        None,
        "The short side before evaluation's centre crop.",
        minimum=1,
        maximum=2 * limits.MAX_IMAGE_SIZE,
    )
    channels: int | None = option(
        None,
        "1 for grey, 3 for colour.",
        rule=(lambda n: n in (1, 3), "1 for grey or 3 for colour"),
    )
    normalization: str | None = option(
        None,
        "ImageNet's mean and deviation, -1 to 1, 0 to 1, or 0 to 255.",
        choices=tuple(NORMALIZATIONS),
    )
    resize_method: str | None = option(
        None, "How evaluation scales a picture.", choices=RESIZE_METHODS
    )
    mean: tuple[float, ...] = option(
        None,
        "In place of --normalization: what is subtracted from pixels of 0 to 255, as one value or "
        "as one for each channel, in --channel_order.",
        rule=(
            lambda values: len(values) in (1, 3) and 0 <= min(values) <= max(values) <= 255,
            "one number from 0 to 255, or one for each of three colours",
        ),
    )
    std: tuple[float, ...] = option(
        None,
        "What the pixels are then divided by, in the same form.",
        rule=(
            lambda values: len(values) in (1, 3) and min(values) > 0,
            "one number above 0, or one for each of three colours",
        ),
    )
    channel_order: str | None = option(
        None, "bgr gives the model blue first, as OpenCV and Caffe do.", choices=CHANNEL_ORDERS
    )

    @property
    def says_the_scale(self) -> bool:
        return bool(self.normalization or self.mean or self.std)


@dataclasses.dataclass(frozen=True)
class Changes(Group):
    heading = "Augmentation (by default photos are cropped and flipped, small images are not)"
    random_flip_prob: float | None = _share("The chance of a flip from left to right.")
    vertical_flip_prob: float | None = _share("The chance of a flip from top to bottom.")
    quarter_turns: bool | None = option(None, "Turn by a random multiple of 90 degrees.")
    crop_prob: float | None = _share("The chance of NOT taking a random resized crop.")
    min_crop_area: float | None = _share("The least share of the picture in such a crop.")
    pad_crop: int | None = option(
        None, "Pad by this many pixels, then crop at random.", minimum=0, maximum=limits.MAX_PAD
    )
    brightness: float | None = _share("Scale the brightness by 1 plus or minus up to this.")
    contrast: float | None = _share("Scale the contrast likewise.")
    affine_rotation: float | None = option(
        None, "Rotate by up to this many degrees.", minimum=0, maximum=180
    )
    affine_shear: float | None = option(
        None, "Shear by up to this many degrees.", minimum=0, maximum=60
    )
    affine_zoom: float | None = _share("Zoom in or out by a factor of up to 1 plus this.")
    affine_shift: float | None = _share("Shift by up to this share of the size.")
    erase_prob: float | None = _share("The chance of painting over a random rectangle.")


@dataclasses.dataclass(frozen=True)
class Optimizer(Group):
    heading = "Optimizer"
    optimizer: str = option(
        None,
        "By default the model's own, or else momentum, or adamw with pretrained weights.",
        choices=tuple(LEARNING_RATES),
    )
    learning_rate: float = option(
        None,
        "The peak rate. By default it suits the optimizer, the batch and any pretrained weights.",
        minimum=0,
    )
    weight_decay: float = option(
        None,
        "Replaces the model's L2 factor, or adds to the regularisers of your own function. "
        "For adamw it is the decoupled decay, by default 0.01.",
        minimum=0,
    )
    clip_norm: float | None = option(
        None, "The limit of the gradients' global norm; 0 is none.", minimum=0
    )
    accumulate: int = option(
        1, "Change the weights once in this many steps, by the mean gradient.", minimum=1
    )
    average_decay: float | None = option(
        None,
        "Keep a moving average of the weights, and evaluate with it; 0 keeps none.",
        **_BELOW_ONE,
    )


@dataclasses.dataclass(frozen=True)
class Loss(Group):
    heading = "The training loss"
    label_smoothing: float = _share(
        "The share of each target that is spread over all classes.", 0.0
    )
    mixup_alpha: float = option(
        0.0, "Mix pairs of examples by a Beta(alpha, alpha) share.", minimum=0
    )
    balance_classes: bool = option(False, "Weight the examples so that each class counts equally.")


@dataclasses.dataclass(frozen=True)
class Compression(Group):
    heading = "Deep Gradient Compression (--optimizer=dgc_momentum)"
    rampup_begin_step: int | None = option(
        None, "Its first step. By default, the end of the warm-up.", minimum=0
    )
    rampup_steps: int | None = option(
        None,
        "Steps until the last sparsity. By default a fifth of the run and at most 4 epochs.",
        minimum=0,
    )
    dgc_sparsity: tuple[float, ...] = option(
        (0.75, 0.9375, 0.984375, 0.996, 0.999),
        "The ramp's stages.",
        minimum=0,
        rule=(lambda values: max(values, default=1) < 1, "one or more values from 0 to below 1"),
    )
    dgc_clip_norm: float | None = option(
        None, "Clip each host's gradient before it accumulates.", minimum=0
    )


@dataclasses.dataclass(frozen=True)
class Weights(Group):
    heading = "Starting from other weights"
    pretrained_ckpt_path: str | None = option(
        None,
        "A TensorFlow checkpoint, a .safetensors file, or hf:timm/resnet18.a1_in1k. "
        "With --feature_tensor, also a frozen .pb, a SavedModel or a Keras .h5 file. "
        "Used only while the run folder has no checkpoint.",
    )
    head_lr_multiplier: float = option(
        None,
        "Scales the head's steps. By default 1, or more when adamw fine-tunes at its default rate.",
        minimum=0,
    )
    freeze_batch_norm: bool = option(
        None,
        "Normalise with the stored statistics, and keep them. On by default when adamw fine-tunes "
        "hf: or .safetensors weights at its default rate; --freeze_batch_norm=false turns it off.",
    )
    freeze_scopes: tuple[str, ...] = option(
        None, "Scopes whose weights are not trained, as in stem,stage1."
    )
    scope_map: tuple[str, ...] = option(
        None,
        "Renames a checkpoint's scopes, as in old=new,net/old=net/new.",
        rule=(
            lambda pairs: all(pair.count("=") == 1 for pair in pairs),
            "pairs of the form old=new",
        ),
    )
    exclude_scopes: tuple[str, ...] = option(
        None, "Scopes that start afresh instead of being loaded."
    )

    @property
    def renames(self) -> dict[str, str]:
        return dict(pair.split("=") for pair in self.scope_map)


@dataclasses.dataclass(frozen=True)
class Features(Group):
    heading = "A new head on the features of any stored model, which --pretrained_ckpt_path names"
    feature_tensor: str | None = option(
        None, "The tensor, or the Keras layer, that gives them. Only the head is trained."
    )
    input_tensor: str | None = option(None, "The tensor that takes the images, if in doubt.")
    feed: tuple[str, ...] = option(
        None,
        "Values for its flags and other single inputs, as in mode=eval,temperature=1.",
        rule=FEED_RULE,
    )
    moving_averages: bool | None = option(None, "Use its checkpoint's averages of the weights.")
    initial_statistics: bool | None = option(
        None, "Accept batch norm's first statistics, because its job trained with them."
    )


@dataclasses.dataclass(frozen=True)
class Saving(Group):
    heading = "The run folder, logs and checkpoints (0 turns an interval off)"
    ckpt_save_path: str | None = option(None, "The folder. By default, ckpt/<model>-<data name>.")
    log_steps: int = option(10, "Steps between lines of the log.", minimum=0)
    eval_steps: int | None = option(
        None, "Steps between validations. By default, an epoch.", minimum=0
    )
    save_steps: int | None = option(None, "Steps between checkpoints.", minimum=0)
    save_secs: float = option(600.0, "Seconds between checkpoints.", minimum=0)
    max_to_keep: int = option(20, "The newest checkpoints to keep; 0 keeps all.", minimum=0)
    permanent_steps: tuple[int, ...] = option(
        None, "Steps to save at, and keep for good.", minimum=0
    )
    histogram_steps: int = option(0, "Steps between weight and gradient histograms.", minimum=0)
    profile_steps: tuple[int, ...] = option(
        None, "Steps to write a trace of, as in 10,11.", minimum=0
    )


@dataclasses.dataclass(frozen=True)
class Devices(Group):
    """These describe one process, so they never come from config.json or from another host."""

    heading = "Devices and hosts (hosts have no authentication: for private networks only)"
    num_gpus: int = option(1, "Towers in this process.", minimum=1, maximum=256)
    device: str = option(
        "auto", "With no GPU, auto uses logical CPU devices.", choices=("auto", "gpu", "cpu")
    )
    gpu_memory_fraction: float | None = option(
        None, "The most of each GPU's memory to use.", minimum=0.001, maximum=1
    )
    variable_update: str = option(
        "parameter_server",
        "One set of variables, or a copy for each tower.",
        choices=("parameter_server", "replicated"),
    )
    all_reduce: str = option(
        "auto",
        "How replicated towers sum their gradients.",
        choices=("auto", "nccl", "hierarchical", "cpu"),
    )
    xla: bool = option(False, "Compile the towers with XLA.")
    stock_kernels: bool = option(False, "On the CPU, use TensorFlow's kernels instead of ours.")
    worker_hosts: tuple[str, ...] = option(None, "Every host as host:port. TF_CONFIG works too.")
    task_index: int = option(None, "This host's place in that list, from 0.", minimum=0)
    host_timeout: float = option(120.0, "Seconds that a host may be silent.", minimum=1)


@dataclasses.dataclass(frozen=True)
class Retired(Group):
    heading = "Accepted for old command lines, without effect"
    mode: str | None = option(None, "The command says what to do.")
    random_pad_prob: float | None = option(None, "--pad_crop pads and crops.")


@dataclasses.dataclass(frozen=True)
class TrainOptions(Bundle):
    """What the train command was asked for, or what a run stored."""

    schedule: Schedule
    data: Data
    model: Model
    input: Input
    changes: Changes
    optimizer: Optimizer
    loss: Loss
    compression: Compression
    weights: Weights
    features: Features
    saving: Saving
    devices: Devices
    retired: Retired


@dataclasses.dataclass(frozen=True)
class Settings(TrainOptions):
    """All that a training run is, settled. `resolve` makes it."""

    preprocessing: Preprocessing
    augmentation: Augmentation

    def flags(self) -> dict[str, Any]:
        """As `config.json` has them."""
        flags = {name: option.plain(self[name]) for name, option in TRAIN_OPTIONS.items()}
        return flags | {"worker_hosts": list(self.devices.worker_hosts)}


TRAIN_OPTIONS = TrainOptions.options()
# Those that say how the data is read, for any command that feeds a model.
SOURCE_OPTIONS = Data.options(without=("input_queue_memory_factor", "synthetic"))
DATA_PATHS = frozenset({"data_dir", "tfrecords_dir"})
# These decide which variables a model has and what they mean.
ARCHITECTURE = ("model", "stem", "stride_on_1x1", "num_classes", "channels")
LOCAL_OPTIONS = frozenset({*Devices.options(), "ckpt_save_path"})
