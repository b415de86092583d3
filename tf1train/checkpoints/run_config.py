"""`config.json`: what a run was started with, and what its model's outputs mean."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from tf1train.checkpoints.disk import replace_text
from tf1train.errors import CheckpointError, refuse_newer_format

CONFIG_FILE = "config.json"
METRICS_FILE = "metrics.jsonl"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class RunConfig:
    flags: dict[str, Any]
    preprocessing: dict[str, Any]
    class_names: list[str]
    # Recognises the training data wherever it lies. None for synthetic input.
    data_fingerprint: str | None

    @classmethod
    def read(cls, folder: Path) -> "RunConfig | None":
        """None if the folder has no such file, as with checkpoints from other programs."""
        path = folder / CONFIG_FILE
        if not path.is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            refuse_newer_format(folder, stored["format_version"], FORMAT_VERSION, CheckpointError)
            return cls(
                dict(stored["flags"]),
                dict(stored["preprocessing"]),
                list(stored["class_names"]),
                stored.get("data_fingerprint"),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise CheckpointError(
                f"{path} is damaged, or another program's ({type(error).__name__}: {error}). "
                "Restore it, or move it away and give the flags that describe the run."
            ) from None

    def write(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        replace_text(folder / CONFIG_FILE, json.dumps(stored, indent=1) + "\n")
