"""`retention.json`: what a folder must remember about its checkpoints across restarts."""

import dataclasses
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from tf1train.checkpoints.disk import replace_text
from tf1train.checkpoints.files import Checkpoint

RETENTION_FILE = "retention.json"


@dataclasses.dataclass
class Retention:
    # Validation results by step; higher is better.
    scores: dict[int, float] = dataclasses.field(default_factory=dict)
    permanent: set[int] = dataclasses.field(default_factory=set)
    # Files that another program wrote. They are never changed or deleted.
    inherited: set[str] = dataclasses.field(default_factory=set)

    @classmethod
    def read(cls, folder: Path) -> "Retention | None":
        """None if the file is missing or garbled."""
        try:
            stored = json.loads((folder / RETENTION_FILE).read_text(encoding="utf-8"))
            return cls(
                {int(step): float(score) for step, score in stored["scores"].items()},
                {int(step) for step in stored["permanent"]},
                set(stored["inherited"]),
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def write(self, folder: Path) -> None:
        stored = {
            "scores": self.scores,
            "permanent": sorted(self.permanent),
            "inherited": sorted(self.inherited),
        }
        replace_text(folder / RETENTION_FILE, json.dumps(stored, indent=1) + "\n")

    def best(self, steps: Collection[int | None]) -> int | None:
        """The best of `steps` that has a score; of equals, the latest."""
        scored = [(score, step) for step, score in self.scores.items() if step in steps]
        return max(scored)[1] if scored else None

    def by_preference(self, checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
        """Newest first, with inherited checkpoints after the run's own."""
        return sorted(checkpoints, key=lambda c: c.prefix.name not in self.inherited)[::-1]
