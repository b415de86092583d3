"""Works out which run a command asks for, before any graph is built.

That is a new run, or the one that its folder holds. A command that is neither is refused.
"""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train.checkpoints import disk, ownership
from tf1train.checkpoints.files import list_checkpoints
from tf1train.checkpoints.retention import Retention
from tf1train.checkpoints.run_config import CONFIG_FILE, METRICS_FILE, SPLIT_FILE, RunConfig
from tf1train.checkpoints.stored_graphs import graph_for
from tf1train.data import Dataset, Split
from tf1train.data.dataset import dataset_name
from tf1train.data.division import Sides
from tf1train.errors import UserError
from tf1train.io.text import some_of
from tf1train.models.own import is_own, short_name, source_file
from tf1train.recipe.datasets import (
    is_trained_path,
    keep_split,
    open_as_in,
    open_data,
    survey_of,
    unknown_split,
)
from tf1train.recipe.settings import (
    DATA_PATHS,
    LOCAL_OPTIONS,
    TRAIN_OPTIONS,
    Data,
    Retired,
    Saving,
    Settings,
    TrainOptions,
    Weights,
)
from tf1train.recipe.stored_run import (
    DEFAULT_RUNS,
    Origin,
    Source,
    backbone_of_run,
    read_config,
    with_its_split,
)
from tf1train.recipe.train.feature_source import source_of
from tf1train.recipe.train.resolve import Facts, carried_over, refuse_changes, resolve

if TYPE_CHECKING:
    from tf1train.recipe.model.backbone import Backbone
    from tf1train.recipe.model.user_model import OwnModel

logger = logging.getLogger(__name__)

_WEIGHTS = "pretrained_ckpt_path"
# These say where a run ends or how it is watched, or name what is compared by its content.
_NOT_OF_THE_RESULT = {
    *("max_steps", "max_epochs", "patience", "on_bad_example", "layout", "split_key"),
    *("num_readers", "num_preprocess_threads", "input_queue_memory_factor", "model", _WEIGHTS),
    *(*DATA_PATHS, *Saving.options(), *Retired.options()),
}

_SYNTHETIC_CLASSES, _SYNTHETIC_EPOCH = 1000, 1_281_167


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: Settings
    # None with synthetic input.
    dataset: Dataset | None
    class_names: list[str]
    epoch_size: int
    # What the user's function draws its constants with.
    function_seed: int
    asked: TrainOptions
    folder: Path | None = None
    # What the folder says of the run that is resumed, or else the weights to start from.
    stored: RunConfig | None = None
    source: Source | None = None
    # The stored graph whose features a new head reads.
    backbone: "Backbone | None" = None

    @property
    def validation(self) -> Split | None:
        """None if the user asked for nothing to be held out, or nothing can be."""
        try:
            return self.dataset.split("validation") if self.dataset else None
        except UserError:
            if self._holds_out:
                return None
            raise

    @property
    def validates_as_before(self) -> bool:
        """As far as the stored config can tell."""
        dataset, stored, flags = self.dataset, self.stored, self.settings.flags()
        if stored is None or (dataset and dataset.fingerprint) != stored.data_fingerprint:
            return False
        names = ["num_validation", "label_offset"]
        if self._holds_out:
            names.append("validation_share")
        return all(flags[name] == stored.flags.get(name) for name in names)

    @property
    def _holds_out(self) -> bool:
        return self.dataset is not None and self.dataset.division.holds_out

    def config(self) -> RunConfig:
        dataset, stored = self.dataset, self.stored
        sides = stored.sides if stored else None
        return RunConfig(
            self.settings.flags(),
            self.settings.preprocessing.to_json(),
            self.class_names,
            dataset.fingerprint if dataset else None,
            data_checksum=dataset.division.checksum if dataset else None,
            weights_checksum=stored.weights_checksum if stored else None,
            function_seed=self.function_seed,
            sides=dataset.division.sides().to_json() if dataset else sides,
        )


def make_plan(asked: TrainOptions) -> Plan:
    paths = {name: os.path.expanduser(asked[name]) for name in DATA_PATHS if asked[name]}
    asked = asked.replace(**{name: os.path.abspath(path) for name, path in paths.items()})
    source, model = source_of(asked), asked.model.model
    folder = _folder(asked, source)
    stored = _stored_run(folder, asked.saving) if folder and folder.exists() else None
    if folder and list_checkpoints(folder):
        source, origin = None, Origin() if stored else Source(folder, model).origin
        stored = stored and with_its_split(stored, folder)
    else:
        stored, origin = None, source.origin if source else Origin()
    plan = dataclasses.replace(settle(asked, stored, origin), folder=folder, source=source)
    if stored:
        _compare(plan, stored)
    if plan.settings.model.is_on_features:
        backbone = source.backbone if source else backbone_of_run(folder or Path())
        plan = dataclasses.replace(plan, backbone=backbone)
    return plan


def settle(asked: TrainOptions, stored: RunConfig | None, origin: Origin) -> Plan:
    """Opens the data, and resolves the settings."""
    options = carried_over(asked, stored, origin)
    model, data = options.model, options.data
    model.check()
    if is_own(model.model):
        source_file(model.model)
    found: dict[str, object] = {}
    if data.synthetic:
        dataset, survey, epoch_size = None, None, data.num_train or _SYNTHETIC_EPOCH
        names = list(map(str, range(model.num_classes or _SYNTHETIC_CLASSES)))
        if stored:
            _refuse_other_classes(names, stored)
    else:
        if stored:
            dataset, data = _reopen_data(data, stored)
        else:
            dataset = _open_data(data, model.num_classes, origin)
        names, survey = list(dataset.class_names), survey_of(dataset)
        epoch_size = len(dataset.split("train"))
        share = dataset.division.share
        found = {"layout": dataset.layout, "split_key": data.split_key, "validation_share": share}
    facts = Facts(len(names), epoch_size, survey, origin)
    settings = resolve(asked.replace(**found), stored, facts)
    earlier = stored or origin.run
    seed = earlier.seed_of_constants if earlier else settings.schedule.seed
    return Plan(settings, dataset, names, epoch_size, seed, asked, stored=stored)


def _folder(asked: TrainOptions, source: Source | None) -> Path | None:
    if asked.saving.ckpt_save_path:
        return Path(asked.saving.ckpt_save_path).expanduser()
    if asked.data.synthetic:
        return None
    data_name = dataset_name(asked.data.path)
    if (path := asked.weights.pretrained_ckpt_path) and asked.features.feature_tensor:
        stem = re.sub(r"[^\w.-]+", "", Path(path).expanduser().resolve().stem)
        return DEFAULT_RUNS / f"{stem.lstrip('.')}-{data_name}"
    try:
        model = asked.model.model or (source.origin if source else Origin()).model
    except UserError:
        # A warm start's source may be gone by the time of a resume.
        runs = _runs_from(asked.weights, data_name)
        if len(runs) != 1:
            raise
        return runs[0]
    return DEFAULT_RUNS / f"{short_name(model)}-{data_name}"


def _runs_from(weights: Weights, data_name: str) -> list[Path]:
    """The default folders for this data whose runs began with these weights."""
    runs = []
    for file in DEFAULT_RUNS.glob(f"*-{data_name}/{CONFIG_FILE}"):
        with contextlib.suppress(UserError):
            run = read_config(file.parent)
            if run and run.flags.get(_WEIGHTS) == weights.pretrained_ckpt_path:
                runs.append(file.parent)
    return runs


def _stored_run(folder: Path, saving: Saving) -> RunConfig | None:
    if not folder.is_dir():
        raise UserError(f"--ckpt_save_path must be a folder, and {folder} is a file.", file=folder)
    stored = read_config(folder)
    # The session takes the lock for good; this only refuses a second process sooner.
    disk.refuse_if_locked(folder)
    traces = map(ownership.trace_name, saving.profile_steps)
    ownership.refuse_others(folder, [METRICS_FILE, SPLIT_FILE, *traces])
    return stored


def _open_data(data: Data, num_classes: int | None, origin: Origin) -> Dataset:
    """What the first weights were trained on is not scored either."""
    dataset = open_data(data, num_classes=num_classes)
    seen = Sides.from_json(origin.run.sides).trained if origin.run and origin.run.sides else None
    earlier = None if seen is None else Sides(seen)
    dataset.division = dataclasses.replace(dataset.division, compares_splits=True, earlier=earlier)
    return dataset


def _reopen_data(data: Data, stored: RunConfig) -> tuple[Dataset, Data]:
    dataset = None
    with contextlib.suppress(UserError):
        dataset, data = open_as_in(stored, data)
    if dataset is None or list(dataset.class_names) != stored.class_names:
        # The stored count does not fit. The data's own classes show the difference best.
        dataset = open_data(data, fingerprint=stored.data_fingerprint)
    _refuse_other_classes(dataset.class_names, stored)
    is_known = keep_split(stored, dataset, data)
    if not is_known and dataset.division.holds_out and data.validation_share:
        raise unknown_split(dataset, "go on without validation: --validation_share=0")
    return dataset, data


def _compare(plan: Plan, stored: RunConfig) -> None:
    """Refuses what is another run, and announces the other changes."""
    before, now = stored.flags.get(_WEIGHTS), plan.asked.weights.pretrained_ckpt_path
    is_in_place = now and before and _place(before) == _place(now)
    if now and not is_in_place and not _has_weights_of_the_run(plan, stored):
        refuse_changes([f"--{_WEIGHTS}: {before} in the run, {now} now"])
    if _has_other_data(plan, stored):
        if not _is_the_data_grown(plan, stored):
            refuse_in_default_folder(plan, "other data")
        logger.warning("The data is not what %s was trained on so far.", plan.folder)
    for name, change in _changed_flags(plan, stored).items():
        logger.info("Changed --%s from %s to %s.", name, *change)


def _refuse_other_classes(names: Sequence[str], stored: RunConfig) -> None:
    if list(names) == stored.class_names:
        return
    sides = (("run", stored.class_names, names), ("data", names, stored.class_names))
    changes = [
        f"classes only in the {place}: {some_of(only, 10)}"
        for place, ours, theirs in sides
        if (only := sorted(set(ours) - set(theirs)))
    ]
    refuse_changes(changes or ["the same classes are in another order"])


def has_other_function(plan: Plan, own: "OwnModel | None") -> bool:
    """By its checksum, or by its name where the stored one cannot be compared."""
    if plan.stored is None or own is None:
        return False
    if _can_compare(plan.stored, own):
        return plan.stored.function_checksum != own.checksum
    is_named = bool(plan.asked.saving.ckpt_save_path)
    return not is_named and plan.stored.flags["model"] != plan.settings.model.model


def _can_compare(stored: RunConfig, own: "OwnModel") -> bool:
    return (stored.function_checksum or "").rpartition(":")[0] == own.checksum.rpartition(":")[0]


def refuse_in_default_folder(plan: Plan, other: str) -> None:
    """Its name was made from names alone, so nothing says that the user means this run."""
    if not plan.asked.saving.ckpt_save_path:
        raise UserError(
            f"{plan.folder} holds a run of {other} of the same name. Give a new --ckpt_save_path, "
            f"or --ckpt_save_path={plan.folder} to go on from that run."
        )


def refuse_idle_changes(plan: Plan, step: int, own: "OwnModel | None") -> None:
    """For a run with no step left, whose score would pass for that of the changes."""
    stored = plan.stored
    if stored is None or plan.folder is None:
        return
    changes = [
        f"--{name}: {before} in the run, {now} now"
        for name, (before, now) in _changed_flags(plan, stored).items()
        if name not in _NOT_OF_THE_RESULT
    ]
    if not changes and (_has_other_data(plan, stored) or _has_other_validation(plan)):
        changes.append("the data is not what it was trained and validated on")
    is_edited = has_other_function(plan, own)
    if own and not _can_compare(stored, own) and (graph := graph_for(plan.folder, step)):
        is_edited = not changes and not own.is_stored_in(graph)
    if is_edited:
        changes.append(f"{plan.settings.model.model} is not the function that it trained")
    began_with = stored.flags.get(_WEIGHTS)
    if began_with and not plan.asked.given & {_WEIGHTS, "ckpt_save_path"}:
        changes.append(f"--{_WEIGHTS}: {began_with} in the run, None now")
    if _has_weights_of_the_run(plan, stored) is False:
        changes.append(f"{plan.asked[_WEIGHTS]} no longer has the weights that it began with")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes)
        raise UserError(
            f"The run in {plan.folder} is complete at step {step}, so nothing would be trained "
            f"with these changes:{listed}\nTrain in another --ckpt_save_path, or raise the limit "
            "to go on with them. `tf1train test` scores the run as it is."
        )


def _changed_flags(plan: Plan, stored: RunConfig) -> dict[str, tuple[object, object]]:
    changes: dict[str, tuple[object, object]] = {}
    for name, now in plan.settings.flags().items():
        option = TRAIN_OPTIONS[name]
        if name in LOCAL_OPTIONS or (name not in stored.flags and name not in plan.asked.given):
            continue
        if (before := option.plain(stored.flags.get(name, option.default))) != now:
            changes[name] = before, now
    return changes


def _has_other_data(plan: Plan, stored: RunConfig) -> bool:
    dataset = plan.dataset
    if dataset is None:
        return stored.data_fingerprint is not None
    if stored.data_checksum:
        return dataset.division.checksum != stored.data_checksum
    if dataset.fingerprint != stored.data_fingerprint:
        return True
    # A fingerprint covers the names, and only a few of the pictures.
    is_moved = plan.settings.data.path and not is_trained_path(dataset.path, stored)
    return bool(is_moved) and plan.validates_as_before and _has_other_validation(plan)


def _has_other_validation(plan: Plan) -> bool:
    """Than the one that the folder's scores are of."""
    retention = Retention.read(plan.folder) if plan.folder else None
    if retention is None or not retention.scores or plan.validation is None:
        return False
    return retention.scored_on not in (None, plan.validation.checksum)


def _is_the_data_grown(plan: Plan, stored: RunConfig) -> bool:
    """Whether it lies where it did, and still has pictures that the run trained on."""
    if plan.dataset is None or not is_trained_path(plan.dataset.path, stored):
        return False
    if not stored.sides:
        return True
    trained = Sides.from_json(stored.sides).trained
    return bool(np.isin(plan.dataset.division.training_marks, trained).any())


def _has_weights_of_the_run(plan: Plan, stored: RunConfig) -> bool | None:
    """None where that cannot be told: they may be gone, and a hub's are not fetched again."""
    path = plan.asked.weights.pretrained_ckpt_path
    if path and stored.weights_checksum and not path.startswith("hf:"):
        with contextlib.suppress(UserError):
            source = source_of(plan.asked.over(TrainOptions.of(stored.flags)))
            return source is not None and source.checksum == stored.weights_checksum
    return None


def _place(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
