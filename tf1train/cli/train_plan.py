"""Settles a run from its flags, its stored config and its data, before any graph is built."""

import contextlib
import dataclasses
import logging
import os
from pathlib import Path

from tf1train.checkpoints import disk
from tf1train.checkpoints.files import list_checkpoints
from tf1train.checkpoints.finding import candidates, find_checkpoint
from tf1train.checkpoints.run_config import RunConfig
from tf1train.cli import data_flags, model_flags, runtime, train_flags
from tf1train.cli.flags import FlagError, Options, names_defined_by
from tf1train.cli.train_defaults import fill_defaults
from tf1train.data import Dataset, Preprocessing, Split
from tf1train.errors import UserError
from tf1train.models.pretrained import is_pretrained_source, model_in

logger = logging.getLogger(__name__)

# Flags that belong to one process, and are never taken from a stored run or another host.
LOCAL_FLAGS = {*names_defined_by(train_flags.define_machine_flags), "ckpt_save_path"}
DATA_PATHS = {"data_dir", "tfrecords_dir"}
_ALTERNATIVES = ({"max_steps", "max_epochs"}, {*DATA_PATHS, "synthetic"})
_SOURCE_FLAGS = names_defined_by(data_flags.define_source_flags)
_PREPROCESSING_FLAGS = names_defined_by(data_flags.define_preprocessing_flags)
_SYNTHETIC_CLASSES = 1000
_SYNTHETIC_EPOCH = 1_281_167


@dataclasses.dataclass
class Plan:
    """`options` has every default filled in."""

    options: Options
    folder: Path | None
    # None with synthetic input.
    dataset: Dataset | None
    preprocessing: Preprocessing
    class_names: list[str]

    @property
    def epoch_size(self) -> int:
        if self.dataset is None:
            return self.options.num_train or _SYNTHETIC_EPOCH
        return len(self.dataset.split("train"))

    @property
    def validation(self) -> Split | None:
        """None if the user asked for nothing to be held out, or nothing can be."""
        if self.dataset is None:
            return None
        if set(self.dataset.stored_splits) - {"train"}:
            return self.dataset.split("validation")
        with contextlib.suppress(UserError):
            return self.dataset.split("validation")
        return None

    def config(self) -> RunConfig:
        flags = {k: v for k, v in vars(self.options).items() if k not in ("given", "arguments")}
        fingerprint = self.dataset.fingerprint if self.dataset else None
        return RunConfig(flags, self.preprocessing.to_json(), self.class_names, fingerprint)


def make_plan(options: Options, hosts: int) -> Plan:
    for name in DATA_PATHS:
        if getattr(options, name):
            setattr(options, name, os.path.abspath(os.path.expanduser(getattr(options, name))))
    given_values = dict(vars(options))
    dataset = None
    folder: Path | None
    if options.ckpt_save_path:
        folder = Path(options.ckpt_save_path).expanduser()
    else:
        # A warm start's source may be gone by the time of a resume.
        with contextlib.suppress(UserError):
            _adopt_warm_start(options)
        dataset = None if options.synthetic else data_flags.open_data(options)
        model = options.model or model_flags.DEFAULT_MODEL
        folder = Path("ckpt", f"{model}-{dataset.name}") if dataset else None
    stored = _stored_run(folder)
    if stored:
        vars(options).update(given_values)
        _refill(options, stored)
    elif folder and list_checkpoints(folder):
        _adopt_old_checkpoint(options, folder)
    else:
        _adopt_warm_start(options)
    options.model = options.model or model_flags.DEFAULT_MODEL
    model_flags.check_model(options)

    if options.synthetic:
        dataset = None
    elif (
        dataset is None
        or options.num_classes not in (None, len(dataset.class_names))
        or any(getattr(options, name) != given_values[name] for name in _SOURCE_FLAGS)
    ):
        dataset = _open_data(options, stored)
    count = options.num_classes or _SYNTHETIC_CLASSES
    class_names = list(dataset.class_names) if dataset else [str(i) for i in range(count)]
    plan = Plan(options, folder, dataset, _preprocessing(options, dataset, stored), class_names)
    options.num_classes = len(class_names)
    step_size = options.batch_size * options.num_gpus * hosts
    fill_defaults(options, plan.preprocessing, epoch_size=plan.epoch_size, step_size=step_size)
    if stored:
        _compare(plan.config(), stored, folder)
    if dataset and options.batch_size % dataset.split("train").group_size:
        raise FlagError("Cover and stego pairs stay on one tower, so --batch_size must be even.")
    return plan


def _stored_run(folder: Path | None) -> RunConfig | None:
    """A folder without a checkpoint has nothing to resume, so its old flags do not bind."""
    if folder is None or not folder.exists():
        return None
    if not folder.is_dir():
        raise UserError(f"--ckpt_save_path must be a folder, and {folder} is a file.")
    stored = RunConfig.read(folder)
    # The session takes the lock for good; this only refuses a second process sooner.
    with disk.locked(folder):
        return stored if list_checkpoints(folder) else None


def _refill(options: Options, stored: RunConfig) -> None:
    own = LOCAL_FLAGS | options.given | {"profile_steps"}
    for alternatives in _ALTERNATIVES:
        if alternatives & options.given:
            own |= alternatives
    if "image_size" in options.given and options.image_size != stored.flags.get("image_size"):
        own.add("val_image_size")
    if options.stem == "auto":
        own.discard("stem")
    # Checked now, since another model or optimizer would not even take the stored flags.
    _refuse_changes(
        [
            f"--{name}: {stored.flags[name]} in the run, {getattr(options, name)} now"
            for name in (*model_flags.ARCHITECTURE, "optimizer")
            if name in own and getattr(options, name) != stored.flags[name]
        ]
    )
    vars(options).update(
        {k: v for k, v in stored.flags.items() if k not in own and k in vars(options)}
    )


def _adopt_old_checkpoint(options: Options, path: str | Path) -> None:
    if options.model is None:
        candidates(path)
        runtime.load_tensorflow()
        options.model = model_flags.model_of(find_checkpoint(path).variables())


def _adopt_warm_start(options: Options) -> None:
    """A warm start brings its architecture, and a run's input scaling, unless flags say others."""
    source = options.pretrained_ckpt_path
    if not source:
        return
    if is_pretrained_source(source):
        options.model = options.model or model_in(source)
        return
    origin = RunConfig.read(candidates(source)[0].prefix.parent)
    if origin is None:
        _adopt_old_checkpoint(options, source)
    elif options.model in (None, origin.flags["model"]):
        for name in {"model", "stem", "stride_on_1x1", "channels", "normalization"} - options.given:
            setattr(options, name, origin.flags[name])


def _open_data(options: Options, stored: RunConfig | None) -> Dataset:
    if stored is None or "num_classes" in options.given:
        return data_flags.open_data(options)
    with contextlib.suppress(UserError):
        dataset = data_flags.open_data(options)
        if list(dataset.class_names) == stored.class_names:
            return dataset
    # The stored count does not fit. The data's own classes show the difference best.
    options.num_classes = None
    return data_flags.open_data(options)


def _preprocessing(
    options: Options, dataset: Dataset | None, stored: RunConfig | None
) -> Preprocessing:
    if stored and all(getattr(options, n) == stored.flags.get(n) for n in _PREPROCESSING_FLAGS):
        return Preprocessing.from_json(stored.preprocessing)
    pretrained = bool(options.pretrained_ckpt_path)
    return data_flags.preprocessing_from(
        options, dataset, model=options.model, pretrained=pretrained
    )


def _compare(now: RunConfig, stored: RunConfig, folder: Path | None) -> None:
    if now.class_names != stored.class_names:
        changes = [
            f"classes only in the {place}: {', '.join(names[:10])}"
            for place, ours, theirs in (("run", stored, now), ("data", now, stored))
            if (names := sorted(set(ours.class_names) - set(theirs.class_names)))
        ]
        _refuse_changes(changes or ["the same classes are in another order"])
    if now.data_fingerprint != stored.data_fingerprint:
        logger.warning("The data is not what %s was trained on so far.", folder)
    for name, value in now.flags.items():
        if name not in LOCAL_FLAGS and stored.flags.get(name, value) != value:
            logger.info("Changed --%s from %s to %s.", name, stored.flags[name], value)


def _refuse_changes(differences: list[str]) -> None:
    if differences:
        listed = "".join(f"\n  {difference}" for difference in differences)
        raise UserError(
            f"The run in this folder cannot be resumed with these changes:{listed}\nTrain in "
            "another --ckpt_save_path; --pretrained_ckpt_path can start it from these weights."
        )
