"""A folder's checkpoints as their one writer sees them: commit, rotate, recover."""

import json
import logging
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from tf1train.checkpoints import disk
from tf1train.checkpoints.files import (
    STATE_FILE,
    Checkpoint,
    DamagedCheckpointError,
    list_checkpoints,
)
from tf1train.checkpoints.finding import first_readable
from tf1train.checkpoints.retention import RETENTION_FILE, Retention
from tf1train.checkpoints.run_config import CONFIG_FILE, METRICS_FILE
from tf1train.durable import TEMPORARY_SUFFIX, sync
from tf1train.errors import CheckpointError

logger = logging.getLogger(__name__)

_STAGING = ".saving"
_DAMAGED = "damaged"
# Put before our name for a checkpoint when another program's checkpoint has that name.
_CLASH_PREFIX = "resumed-"


class CheckpointStore:
    """The caller holds the folder's lock. `name` has a `{step}` field."""

    def __init__(
        self, folder: Path, name: str, max_to_keep: int | None, permanent_steps: Iterable[int]
    ) -> None:
        self._folder = folder
        self._name = name
        self._own_name = re.compile(
            f"({_CLASH_PREFIX})?" + re.escape(name).replace(re.escape("{step}"), r"\d+")
        )
        self._max_to_keep = max_to_keep
        with disk.writing(folder):
            self._finish_commit()
            for leftover in folder.iterdir():
                if leftover.name.startswith(".") and leftover.name.endswith(TEMPORARY_SUFFIX):
                    leftover.unlink()
        self._retention = Retention.read(folder) or self._first_retention()
        self._retention.permanent.update(permanent_steps)

    @property
    def permanent_steps(self) -> set[int]:
        return self._retention.permanent

    def is_inherited(self, checkpoint: Checkpoint) -> bool:
        name = checkpoint.prefix.name
        return name in self._retention.inherited or not self._own_name.fullmatch(name)

    def is_best(self, score: float) -> bool:
        best = self._retention.best([checkpoint.step for checkpoint in self._own()])
        return best is None or score >= self._retention.scores[best]

    def recover(self) -> tuple[Checkpoint, dict[str, np.ndarray]] | None:
        """The newest checkpoint that reads whole, or None in a folder that has none."""
        present = sorted(list_checkpoints(self._folder), key=lambda c: not self.is_inherited(c))
        present.reverse()
        if not present:
            return None
        try:
            checkpoint, values, errors = first_readable(present, Checkpoint.read)
        except DamagedCheckpointError as error:
            raise CheckpointError(
                f"{error}\nNothing was changed. Restore the files from a backup, or start afresh "
                "in another folder."
            ) from None
        for damaged, problem in zip(present, errors, strict=False):
            if self.is_inherited(damaged):
                logger.warning("%s. Skipped it.", problem)
            else:
                logger.warning("%s. Set it aside in %s.", problem, self._set_aside(damaged))
        return checkpoint, values

    def begin(self, step: int, *, overwrite: bool) -> None:
        """Takes the folder over for a run that goes on from `step`."""
        scores = self._retention.scores
        self._retention.scores = {at: score for at, score in scores.items() if at <= step}
        if overwrite:
            self._retention.inherited.clear()
        self._retention.write(self._folder)
        self._announce(self._own())

    def prefix(self, step: int) -> Path:
        name = self._name.format(step=step)
        return self._folder / (_CLASH_PREFIX * (name in self._retention.inherited) + name)

    def commit(
        self, step: int, write: Callable[[Path], None], score: float | None, permanent: bool
    ) -> Path:
        """Has `write` make a bundle, syncs it, announces it, and only then deletes old ones."""
        prefix = self.prefix(step)
        staging = self._folder / _STAGING
        with disk.writing(self._folder):
            try:
                staging.mkdir(exist_ok=True)
                write(staging / prefix.name)
                for file in staging.iterdir():
                    sync(file)
                sync(staging)
                # A checkpoint must not outlive the lines that lead up to it.
                if (self._folder / METRICS_FILE).exists():
                    sync(self._folder / METRICS_FILE)
                # First, so that a crash cannot leave a checkpoint without its protection.
                self.protect(step, score, permanent)
                for file in staging.iterdir():
                    if file.suffix != ".index":
                        file.replace(self._folder / file.name)
            finally:
                self._finish_commit()
            self._rotate(step)
        return prefix

    def protect(self, step: int, score: float | None, permanent: bool) -> None:
        if score is not None:
            self._retention.scores[step] = score
        if permanent:
            self._retention.permanent.add(step)
        if score is not None or permanent:
            self._retention.write(self._folder)

    def _finish_commit(self) -> None:
        """An index that is alone in the staging folder has its synced data in place already."""
        staging = self._folder / _STAGING
        if not staging.is_dir():
            return
        files = list(staging.iterdir())
        for index in (file for file in files if file.suffix == ".index"):
            if len(files) == 1:
                index.replace(self._folder / index.name)
                sync(self._folder)
            else:
                index.unlink()
        shutil.rmtree(staging)

    def _rotate(self, saved_step: int) -> None:
        own = self._own()
        steps = [checkpoint.step for checkpoint in own]
        kept = {saved_step, self._retention.best(steps), *self._retention.permanent}
        kept.update(steps[-self._max_to_keep :] if self._max_to_keep else steps)
        self._announce([c for c in own if c.step in kept], newest=saved_step)
        for checkpoint in own:
            if checkpoint.step not in kept:
                for file in checkpoint.files:
                    file.unlink(missing_ok=True)

    def _announce(self, checkpoints: list[Checkpoint], newest: int | None = None) -> None:
        """Rewrites the `checkpoint` file, which only TensorFlow's own tools rely on."""
        if not checkpoints or STATE_FILE in self._retention.inherited:
            return
        ordered = sorted(checkpoints, key=lambda checkpoint: checkpoint.step == newest)
        names = [json.dumps(checkpoint.prefix.name, ensure_ascii=False) for checkpoint in ordered]
        lines = [f"model_checkpoint_path: {names[-1]}"]
        lines += [f"all_model_checkpoint_paths: {name}" for name in names]
        disk.replace_text(self._folder / STATE_FILE, "\n".join(lines) + "\n")

    def _own(self) -> list[Checkpoint]:
        return [c for c in list_checkpoints(self._folder) if not self.is_inherited(c)]

    def _first_retention(self) -> Retention:
        present = list_checkpoints(self._folder)
        if not present:
            return Retention()
        if any((self._folder / name).exists() for name in (CONFIG_FILE, RETENTION_FILE)):
            logger.warning("retention.json is lost, so the present checkpoints are kept for good.")
            return Retention(permanent={c.step for c in present if c.step is not None})
        inherited = {checkpoint.prefix.name for checkpoint in present}
        if (self._folder / STATE_FILE).exists():
            inherited.add(STATE_FILE)
        return Retention(inherited=inherited)

    def _set_aside(self, checkpoint: Checkpoint) -> Path:
        target = self._folder / _DAMAGED
        with disk.writing(self._folder):
            target.mkdir(exist_ok=True)
            for file in checkpoint.files:
                file.replace(target / file.name)
        return target
