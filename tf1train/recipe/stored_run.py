"""Reads what earlier training left: a run's `config.json`, and weights to start from."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train import runtime
from tf1train.checkpoints.finding import candidates, find_checkpoint, folder_of, read_checkpoint
from tf1train.checkpoints.run_config import SPLIT_FILE, RunConfig, damaged, read_split
from tf1train.data.division import Sides
from tf1train.data.preprocessing import Preprocessing
from tf1train.errors import OptionError, UserError
from tf1train.graph_import.places import whole_model_at
from tf1train.io.text import printable
from tf1train.models import catalog
from tf1train.models.hub import Statistics
from tf1train.models.own import is_own
from tf1train.models.pretrained import Pretrained, is_pretrained_source
from tf1train.recipe.declaring import checked
from tf1train.recipe.settings import ARCHITECTURE, TRAIN_OPTIONS

if TYPE_CHECKING:
    from tf1train.recipe.model.backbone import Backbone

logger = logging.getLogger(__name__)

DEFAULT_RUNS = Path("ckpt")


def read_config(folder: Path) -> RunConfig | None:
    config = RunConfig.read(folder)
    try:
        return config and typed(config)
    except (OptionError, TypeError, ValueError) as error:
        raise damaged(folder, str(error).rstrip(".")) from None


def typed(config: RunConfig) -> RunConfig:
    """With its flags checked and typed as the options that they are."""
    known = {name: value for name, value in config.flags.items() if name in TRAIN_OPTIONS}
    with_defaults = [name for name in known if TRAIN_OPTIONS[name].default is not None]
    for name in (*ARCHITECTURE, "optimizer", *with_defaults):
        if known.get(name) is None:
            raise ValueError(f"it has no {name} among its flags")
    flags = known | checked(TRAIN_OPTIONS, known)
    if flags["num_classes"] != len(config.class_names):
        raise ValueError(f"it names {len(config.class_names)} classes, not --num_classes")
    for fields in (config.preprocessing, *(stretch.preprocessing for stretch in config.earlier)):
        found = Preprocessing.from_json(fields)
        if not all(isinstance(side, int) for side in (*found.shape, found.short_side or 0)):
            raise ValueError("a size in its preprocessing is not a whole number")
        if not all(map(math.isfinite, found.mean + found.std)):
            raise ValueError("its mean or deviation is not finite")
    return dataclasses.replace(config, flags=flags)


def with_its_split(run: RunConfig, folder: Path) -> RunConfig:
    try:
        sides = read_split(folder)
        return dataclasses.replace(run, sides=sides and Sides.from_json(sides).to_json())
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder / SPLIT_FILE} is damaged, or another program's ({error}). Restore it, or "
            "move it away if the data is still what the run began with.",
            file=folder / SPLIT_FILE,
        ) from None


@dataclasses.dataclass(frozen=True)
class Origin:
    """What the weights that a new run starts from bring along."""

    model: str = catalog.DEFAULT_MODEL
    statistics: Statistics | None = None
    # The typical size of a convolution's weights, for those that PyTorch trained.
    kernel_scale: float | None = None
    # The run that they are of, if it is one of tf1train's.
    run: RunConfig | None = None
    # The input of a stored graph that gives features.
    preprocessing: Preprocessing | None = None


def is_a_run_on_features(path: str, tensor: str) -> bool:
    """Whether `path` is of a run that trained a head on this tensor."""
    with contextlib.suppress(UserError):
        run = None if whole_model_at(path) else read_config(folder_of(path))
        return bool(run and run.flags.get("feature_tensor") == tensor)
    return False


def needs_the_function(run: RunConfig) -> str:
    return (
        f"That run trained {printable(run.flags['model'])}, and tf1train runs no code that only a "
        "run folder names. Give --model again."
    )


class Source:
    """A checkpoint, a run folder or PyTorch's weights. `model` is what the user asks for."""

    def __init__(self, path: str | Path, model: str | None) -> None:
        self._path, self._model = path, model

    @functools.cached_property
    def origin(self) -> Origin:
        if is_pretrained_source(self._path):
            model, weights, values = self._pretrained
            scale = np.median([value.std() for value in values.values() if value.ndim == 4])
            return Origin(model, weights.input_statistics(), float(scale))
        run = read_config(folder_of(self._path))
        if run is None and self._model is None:
            runtime.load_tensorflow()
            return Origin(recognised_model(find_checkpoint(self._path).variables()))
        own = run is not None and is_own(run.flags["model"])
        if run and own and self._model is None:
            raise OptionError(needs_the_function(run))
        is_alike = own and is_own(self._model or "")
        if run is None or not (is_alike or self._model in (None, run.flags["model"])):
            return Origin()
        run = run.at(next(candidates(self._path)).step) if run.earlier else run
        run = with_its_split(run, folder_of(self._path))
        return Origin(run.flags["model"], run=run)

    @property
    def checksum(self) -> str:
        digest = hashlib.sha256()
        for name, value in sorted(self.values.items()):
            if value.dtype.kind != "O":
                digest.update(name.encode() + value.tobytes())
        return digest.hexdigest()[:32]

    @functools.cached_property
    def values(self) -> Mapping[str, np.ndarray]:
        if is_pretrained_source(self._path):
            return self._pretrained[2]
        runtime.load_tensorflow()
        return read_checkpoint(self._path)[1]

    @functools.cached_property
    def backbone(self) -> "Backbone":
        """That of a run on features."""
        return backbone_of_run(folder_of(self._path))

    @functools.cached_property
    def _pretrained(self) -> tuple[str, Pretrained, Mapping[str, np.ndarray]]:
        weights = Pretrained(self._path)
        model = self._model or weights.model()
        # The user's function has the same names if it builds on `models.feature_maps`.
        return model, weights, weights.values(weights.model() if is_own(model) else model)


def backbone_of_run(folder: Path) -> "Backbone":
    runtime.load_tensorflow()
    from tf1train.recipe.model.backbone import Backbone

    return Backbone.of_run(folder)


def recognised_model(variable_names: Collection[str]) -> str:
    """For a checkpoint that another program wrote."""
    if model := catalog.model_with(variable_names):
        scope = catalog.MODELS[model].telltale_scope
        logger.info("The checkpoint has %s/ variables: using --model=%s.", scope, model)
    return model or catalog.DEFAULT_MODEL
