"""`metrics.jsonl`: one JSON object a line."""

import contextlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf1train.checkpoints import disk
from tf1train.checkpoints.run_config import METRICS_FILE


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The whole lines. A crash may have torn the last one."""
    path = folder / METRICS_FILE
    records = []
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with contextlib.suppress(ValueError):
            record = json.loads(line)
            if isinstance(record, dict) and isinstance(record.get("step"), int):
                records.append(record)
    return records


def to_json(record: Mapping[str, Any]) -> str:
    """JSON has no NaN, so a value that is not finite becomes null."""
    return json.dumps(
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in record.items()}
    )


class MetricsLog:
    """Opens the log of a run that goes on from `step`, and drops what lies past it."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / METRICS_FILE
        self.earlier = [record for record in read_metrics(folder) if record["step"] <= step]
        disk.replace_text(self._path, "".join(to_json(record) + "\n" for record in self.earlier))

    def append(self, record: Mapping[str, Any]) -> None:
        with disk.writing(self._path.parent), self._path.open("a", encoding="utf-8") as file:
            file.write(to_json(record) + "\n")
