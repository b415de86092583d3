"""`config.json`: what a run was started with, and what its model's outputs mean."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tf1train.checkpoints.disk import replace_text
from tf1train.errors import CheckpointError, refuse_newer_format

CONFIG_FILE = "config.json"
METRICS_FILE = "metrics.jsonl"
SPLIT_FILE = "split.json"
FORMAT_VERSION = 1

_CHECKSUMS = ("data_checksum", "weights_checksum", "function_checksum")


class Stretch(NamedTuple):
    """The input that the checkpoints up to a step were trained with, before it was changed."""

    last_step: int
    preprocessing: dict[str, Any]
    normalization: str | None

    @property
    def flags(self) -> dict[str, Any]:
        """Those that say how its pixels are scaled."""
        flags = {name: self.preprocessing.get(name) for name in ("mean", "std", "channel_order")}
        if self.normalization:
            flags |= {"mean": None, "std": None}
        return flags | {"normalization": self.normalization}


@dataclasses.dataclass(frozen=True)
class RunConfig:
    flags: dict[str, Any]
    preprocessing: dict[str, Any]
    class_names: list[str]
    # Recognises the training data wherever it lies. None for synthetic input.
    data_fingerprint: str | None
    # Oldest first.
    earlier: Sequence[Stretch] = ()
    # Of the split pictures and their labels, of the weights that it began with, and of the graph
    # of the user's function. An older run has none of them.
    data_checksum: str | None = None
    weights_checksum: str | None = None
    function_checksum: str | None = None
    # What the user's function draws its constants with, whatever the seed has become since.
    function_seed: int | None = None
    # The content of `split.json`. It is long, so `read` leaves it out.
    sides: dict[str, str] | None = None

    @classmethod
    def read(cls, folder: Path) -> "RunConfig | None":
        """None if the folder has no such file, as with checkpoints from other programs."""
        path = folder / CONFIG_FILE
        if not os.path.lexists(path):
            return None
        try:
            stored = json.loads(path.read_bytes())
            refuse_newer_format(folder, stored["format_version"], FORMAT_VERSION, CheckpointError)
            names = stored["class_names"]
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise TypeError("class_names is not a list of names")
            data, weights, function = (stored.get(key) and str(stored[key]) for key in _CHECKSUMS)
            seed = stored.get("function_seed")
            return cls(
                dict(stored["flags"]),
                dict(stored["preprocessing"]),
                names,
                stored.get("data_fingerprint"),
                [
                    Stretch(int(s["last_step"]), dict(s["preprocessing"]), s["normalization"])
                    for s in stored.get("earlier", ())
                ],
                data_checksum=data,
                weights_checksum=weights,
                function_checksum=function,
                function_seed=None if seed is None else int(seed),
            )
        except KeyError as error:
            raise damaged(folder, f"it has no {error}") from None
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise damaged(folder, str(error)) from None

    def write(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **vars(self)}
        stored["earlier"] = [stretch._asdict() for stretch in self.earlier]
        if sides := stored.pop("sides"):
            replace_text(folder / SPLIT_FILE, json.dumps(sides, indent=1) + "\n")
        replace_text(folder / CONFIG_FILE, json.dumps(stored, indent=1) + "\n")

    @property
    def seed_of_constants(self) -> int:
        return self.flags.get("seed", 0) if self.function_seed is None else self.function_seed

    def at(self, step: int | None) -> "RunConfig":
        """With the input that the checkpoint of this step was trained with."""
        for stretch in self.earlier:
            if step is not None and step <= stretch.last_step:
                flags = self.flags | stretch.flags
                return dataclasses.replace(self, flags=flags, preprocessing=stretch.preprocessing)
        return self

    def going_on_from(self, stored: "RunConfig", step: int) -> "RunConfig":
        """Remembers what `stored` says of the checkpoints up to `step`."""
        earlier = [stretch for stretch in stored.earlier if stretch.last_step < step]
        last = stored.at(step)
        if last.preprocessing != self.preprocessing:
            earlier.append(Stretch(step, last.preprocessing, last.flags.get("normalization")))
        return dataclasses.replace(self, earlier=earlier)


def read_split(folder: Path) -> dict[str, str] | None:
    path = folder / SPLIT_FILE
    return dict(json.loads(path.read_bytes())) if os.path.lexists(path) else None


def damaged(folder: Path, cause: str) -> CheckpointError:
    return CheckpointError(
        f"{folder / CONFIG_FILE} is damaged, or another program's ({cause}). "
        "Restore it, or move it away and give the flags that describe the run.",
        file=folder / CONFIG_FILE,
        cause=cause,
    )
