"""TFRecord shards, indexed once so that any record can be read at any time."""

import array
import collections
import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tf1train.data.bad_examples import BadExampleError
from tf1train.data.cache import cache_path
from tf1train.data.examples import NO_LABEL, Examples, Source, locate
from tf1train.data.formats import record_files, record_schema
from tf1train.data.formats.record_schema import RecordKeys
from tf1train.data.types import Array, Stored
from tf1train.durable import replacing
from tf1train.errors import UserError, refuse_newer_format

logger = logging.getLogger(__name__)

# `tf1train convert` writes the marker first and removes it last, after the manifest.
UNFINISHED_MARKER = "CONVERSION_UNFINISHED"
MANIFEST = "tf1train_dataset.json"
FORMAT_VERSION = 1

_INDEX_VERSION = 1
# Scanning less than this takes no longer than loading an index.
_SMALLEST_CACHED_BYTES = 2**20


class _Index(NamedTuple):
    """One shard. With a vocabulary, the labels index it."""

    offsets: Array
    labels: Array
    vocabulary: list[str]
    label_names: list[tuple[int, str]]
    digest: str


def record_source(groups: Mapping[str, Sequence[str]], keys: RecordKeys, *, alone: bool) -> Source:
    """`groups` has each split's shards. A shard that was given `alone` misses no others."""
    folder = os.path.dirname(next(iter(groups.values()))[0])
    manifest = _read_manifest(folder)
    for name in [] if alone else manifest.get("shards", []):
        if not os.path.exists(os.path.join(folder, name)):
            raise UserError(f"{os.path.join(folder, name)} is missing. Copy it, or convert again.")

    def load(paths: Sequence[str]) -> Examples:
        if not alone:
            _mention_missing_shards(paths)
        return RecordExamples(paths, keys, group_size=manifest.get("group_size", 1))

    parts = {split: functools.partial(load, paths) for split, paths in groups.items()}
    return Source("TFRecord", parts, dict(enumerate(manifest.get("class_names", ()))))


class RecordExamples(Examples):
    def __init__(self, paths: Sequence[str], keys: RecordKeys, *, group_size: int) -> None:
        self._paths, self._keys, self.group_size = paths, keys, group_size
        self._files, indexes = [], []
        for path in tqdm(paths, "Indexing", unit="shard", delay=1, leave=False, disable=None):
            self._files.append(record_files.seekable(path))
            indexes.append(_index(self._files[-1], keys))
        self._starts = np.cumsum([0, *(len(index.offsets) for index in indexes)])
        self._offsets = np.concatenate([index.offsets for index in indexes])
        self._digests = [index.digest for index in indexes]
        self.label_names = {k: name for index in indexes[::-1] for k, name in index.label_names}
        if any(index.vocabulary for index in indexes):
            self.vocabulary, self.labels = _merge_vocabularies(indexes)
        else:
            self.labels = np.concatenate([index.labels for index in indexes])
        if not {*np.unique(self.labels).tolist()} <= {*self.label_names, NO_LABEL}:
            self.label_names = {}  # A mixture of names and numbers would only confuse.
        if len(self) % group_size:
            raise UserError(f"The shards beside {paths[0]} have lost half a pair. Convert again.")
        for row in np.flatnonzero(self.labels != NO_LABEL)[:1].tolist():
            self.record_keys = sorted(self._features(row))

    def describe(self, row: int) -> str:
        shard, number = locate(self._starts, row)
        return f"{self._paths[shard]}, record {number}"

    def read(self, row: int) -> Stored:
        features = self._features(row)
        if self.labels[row] == NO_LABEL:
            record_schema.image_key(features, self._keys)
            record_schema.label_of(features, self._keys)
            raise BadExampleError("it has changed since the data was opened")
        return record_schema.image_of(features, self._keys)

    def identity(self) -> Iterable[bytes]:
        return (digest.encode() for digest in self._digests)

    def _features(self, row: int) -> record_schema.Features:
        file = self._files[locate(self._starts, row)[0]]
        return record_schema.parse(record_files.read_record(file, int(self._offsets[row])))


def _index(file: str, keys: RecordKeys) -> _Index:
    if os.path.getsize(file) < _SMALLEST_CACHED_BYTES:
        return _scan(file, keys)
    try:
        path = cache_path(file, ".index.npz", _INDEX_VERSION, keys.image, keys.label)
    except UserError:  # The cache only saves time here.
        return _scan(file, keys)
    unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    with contextlib.suppress(*unusable), np.load(path) as saved:
        return _Index(saved["offsets"], saved["labels"], *json.loads(saved["rest"].item()))
    index = _scan(file, keys)
    with contextlib.suppress(OSError), replacing(path) as cached:
        np.savez(cached, offsets=index.offsets, labels=index.labels, rest=json.dumps(index[2:]))
    return index


def _scan(file: str, keys: RecordKeys) -> _Index:
    offsets, codes = array.array("q"), array.array("q")
    seen: dict[int | str, int] = {}
    label_names, digest = [], hashlib.sha256()
    for offset, record in record_files.scan(file):
        offsets.append(offset)
        codes.append(-1)
        if record is None:
            continue
        digest.update(record[len(record) // 2 : len(record) // 2 + 64])
        try:
            features = record_schema.parse(record)
            record_schema.image_key(features, keys)
            label = record_schema.label_of(features, keys)
        except BadExampleError:
            continue
        if label not in seen:
            seen[label] = len(seen)
            if isinstance(label, int) and (name := record_schema.class_name_of(features)):
                label_names.append((label, name))
        codes[-1] = seen[label]
    named = any(isinstance(label, str) for label in seen)
    labels = np.array([*(seen.values() if named else seen), NO_LABEL], np.int64)[np.array(codes)]
    vocabulary = list(map(str, seen)) if named else []
    digest.update(offsets)
    return _Index(np.array(offsets), labels, vocabulary, label_names, digest.hexdigest())


def _merge_vocabularies(indexes: Sequence[_Index]) -> tuple[list[str], Array]:
    codes: dict[str, int] = {}
    merged = []
    for index in indexes:
        found, places = np.unique(index.labels, return_inverse=True)
        table = [
            NO_LABEL
            if label == NO_LABEL
            else codes.setdefault(
                index.vocabulary[label] if index.vocabulary else str(label), len(codes)
            )
            for label in found.tolist()
        ]
        merged.append(np.array(table, np.int64)[places])
    return list(codes), np.concatenate(merged)


def _read_manifest(folder: str) -> dict[str, Any]:
    path = os.path.join(folder, MANIFEST)
    try:
        with open(path, encoding="utf-8-sig") as file:
            manifest = dict(json.load(file))
        refuse_newer_format(folder or ".", manifest["format_version"], FORMAT_VERSION, UserError)
        return manifest
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} is damaged ({error}). Copy it or convert again.") from None


def _mention_missing_shards(paths: Sequence[str]) -> None:
    matches = (re.fullmatch(r"(.*?)\d+-of-(\d+)\D*", path) for path in paths)
    for (prefix, total), count in collections.Counter(m.groups() for m in matches if m).items():
        if count < int(total):
            logger.warning("Only %d of the %d shards %s* are there.", count, int(total), prefix)
