"""A data set: its classes and its splits, whatever its format."""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tf1train.data.bad_examples import BadExampleError
from tf1train.data.classes import class_indices, name_classes
from tf1train.data.examples import NO_LABEL, UNSPLIT, ChainedExamples, Examples, Source
from tf1train.data.formats.detect import detect
from tf1train.data.formats.names import split_named
from tf1train.data.formats.record_schema import RecordKeys
from tf1train.data.split import Split
from tf1train.data.types import PathLike
from tf1train.errors import UserError

logger = logging.getLogger(__name__)

SAMPLE = os.path.join(os.path.dirname(__file__), "sample")


def open_dataset(
    path: PathLike | None = None,
    *,
    class_names: Sequence[str] | None = None,
    num_classes: int | None = None,
    label_offset: int = 0,
    validation_share: float = 0.1,
    num_train: int | None = None,
    num_validation: int | None = None,
    image_key: str | None = None,
    label_key: str | None = None,
    raw_shape: Sequence[int] | None = None,
) -> "Dataset":
    """Opens a folder or a file in any known format; with no path, the Fashion-MNIST sample.

    Given a run's `class_names`, the labels are mapped onto them. The other options are the
    commands' flags of the same names.
    """
    if not 0 <= validation_share < 1:
        raise UserError(f"--validation_share must be from 0 to below 1, not {validation_share}.")
    location = SAMPLE if path is None else os.path.expanduser(path)
    keys = RecordKeys(image_key, label_key, tuple(raw_shape) if raw_shape else None)
    stem = os.path.basename(os.path.abspath(location))
    stem = os.path.splitext(stem)[0] if os.path.isfile(location) else stem
    return Dataset(
        detect(location, keys),
        path=location,
        name="fashion-sample" if path is None else re.sub(r"[^\w.-]+", "_", stem) or "data",
        class_names=class_names,
        num_classes=num_classes,
        label_offset=label_offset,
        validation_share=validation_share,
        limits={"train": num_train, "validation": num_validation, "test": num_validation},
    )


class Dataset:
    """Made by `open_dataset`."""

    def __init__(
        self,
        source: Source,
        *,
        path: str,
        name: str,
        class_names: Sequence[str] | None,
        num_classes: int | None,
        label_offset: int,
        validation_share: float,
        limits: Mapping[str, int | None],
    ) -> None:
        self.path, self.name, self.format = path, name, source.format
        order = ["train", "validation", "test"]
        # The splits that lie on disk, as opposed to one that is held out.
        self.stored_splits = tuple(split for split in order if split in source.parts)
        self.has_splits = bool(self.stored_splits)
        self._main = self.stored_splits[0] if self.has_splits else UNSPLIT
        self._source, self._offset = source, label_offset
        self._share, self._limits = validation_share, limits
        self._part = functools.cache(self._load_part)
        self._split = functools.cache(self._make_split)
        declared = source.class_names
        self._declared = (
            declared if isinstance(declared, Mapping) else dict(enumerate(declared, label_offset))
        )
        if class_names is None:
            class_names = name_classes(
                self._part(self._main), self._declared, offset=label_offset, count=num_classes
            )
            if len(class_names) == 1:
                logger.warning("%s has only one class, %s.", path, class_names[0])
        self.class_names = tuple(class_names)

    def split(self, name: str) -> Split:
        """With no validation split, `validation` is the test split, or else a held-out share."""
        return self._split(split_named(name) or name)

    def whole(self) -> Split:
        """Every example, with nothing held out."""
        return self._split(UNSPLIT)

    def stored(self, name: str) -> Split:
        """One of `stored_splits` as it lies on disk, with nothing held out or left out."""
        examples = self._part(name)
        labels = class_indices(examples, self.class_names, self._declared, offset=self._offset)
        return Split(name, examples, labels, np.arange(len(examples), dtype=np.uint32))

    @functools.cached_property
    def main_split(self) -> Split:
        """The stored split that sizes and classes follow: the training split, if there is one."""
        return self.stored(self._main)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for equal training and validation data, wherever it lies."""
        parts = self.stored_splits[:2] or [UNSPLIT]
        return hashlib.sha256(b"".join(self._part(p).digest() for p in parts)).hexdigest()[:32]

    def _load_part(self, name: str) -> Examples:
        examples = self._source.parts[name]()
        if not len(examples):
            which = "" if name == UNSPLIT else f"The {name} split of "
            raise UserError(f"{which}{self.path} holds no images.")
        if (examples.labels == NO_LABEL).all():
            try:
                examples.read(0)
            except BadExampleError as error:
                raise UserError(f"Cannot read {examples.describe(0)}: {error}.") from None
        if self._offset and examples.vocabulary is not None and name == self._main:
            logger.warning("--label_offset has no effect: these labels are names.")
        return examples

    @functools.cached_property
    def _held_out(self) -> tuple[Split, Split]:
        train, validation = self.main_split.hold_out(self._share)
        if len(validation):
            logger.info(
                "%s has no validation split: holding out %d of its %d examples, the same each "
                "time (--validation_share=%g).",
                *(self.path, len(validation), len(self.main_split), self._share),
            )
        return train, validation

    def _make_split(self, name: str) -> Split:
        if name == UNSPLIT:
            return self._everything().at_most(self._limits["validation"])
        if name in ("train", "validation") and self.stored_splits in ((), ("train",)):
            split = self._held_out[name == "validation"]
            if not len(split):
                raise UserError(
                    f"{self.path} has no validation split, and none can be held out: that takes "
                    "two examples of a class and a --validation_share above 0."
                )
        elif name in self.stored_splits:
            split = self.main_split if name == self._main else self.stored(name)
        elif name == "validation":
            logger.info("%s has no validation split: using its test split.", self.path)
            split = self.stored("test")
        else:
            there = (
                ", ".join(self.stored_splits) or "none, so train and validation are shares of it"
            )
            raise UserError(f"{self.path} has no {name} split. Its splits: {there}.")
        split = split.at_most(self._limits[name])
        if not len(split):
            raise UserError(f"A limit of {self._limits[name]} leaves the {name} split empty.")
        return split

    def _everything(self) -> Split:
        if len(self.stored_splits) < 2:
            return self.main_split
        splits = [self.stored(name) for name in self.stored_splits]
        labels = np.concatenate([split.labels for split in splits])
        examples = ChainedExamples([split.examples for split in splits], labels)
        return Split(UNSPLIT, examples, labels, np.arange(len(labels)))
