"""How a picture becomes a model's input. A run stores this, so its fields are kept for good."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

RESIZE_METHODS = ("antialias", "tf1_bilinear", "none")
CHANNEL_ORDERS = ("rgb", "bgr")
# Mean and deviation on the 0 to 255 scale, for colour and for grey.
NORMALIZATIONS = {
    "imagenet": {
        3: ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
        1: ((114.495,), (57.63,)),
    },
    "symmetric": {3: ((127.5,) * 3, (127.5,) * 3), 1: ((127.5,), (127.5,))},
    "unit": {3: ((0.0,) * 3, (255.0,) * 3), 1: ((0.0,), (255.0,))},
    "raw": {3: ((0.0,) * 3, (1.0,) * 3), 1: ((0.0,), (1.0,))},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Evaluation scales the short side to `short_side`, takes the centre, and normalises.

    `shape` is (height, width, channels). `mean` and `std` are on the 0 to 255 scale, one for
    each channel or one for all. They are in the order in which the model gets the colours, which
    is `channel_order`. With `resize="none"` pictures are cropped but never scaled.
    """

    shape: tuple[int, int, int]
    short_side: int | None = None
    resize: str = "antialias"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channel_order: str = "rgb"

    def __post_init__(self) -> None:
        for name in ("shape", "mean", "std"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if len(self.shape) != 3 or min(self.shape) < 1 or self.shape[2] not in (1, 3):
            raise ValueError(f"shape must be (height, width, 1 or 3), not {self.shape}.")
        if self.short_side is not None and self.short_side < min(self.shape[:2]):
            raise ValueError(f"A short side of {self.short_side} is too small for {self.shape}.")
        if self.resize not in RESIZE_METHODS:
            raise ValueError(f"resize must be one of {RESIZE_METHODS}, not {self.resize!r}.")
        if {len(self.mean), len(self.std)} - {1, self.shape[2]} or min(self.std) <= 0:
            raise ValueError("mean and std need a value for each channel, and std must be above 0.")
        if self.channel_order not in CHANNEL_ORDERS:
            raise ValueError(f"channel_order must be rgb or bgr, not {self.channel_order!r}.")

    @property
    def is_blue_first(self) -> bool:
        return self.channel_order == "bgr"

    @property
    def statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and the deviation, in the order red, green, blue."""
        return (self.mean[::-1], self.std[::-1]) if self.is_blue_first else (self.mean, self.std)

    def in_order(self, channel_order: str) -> "Preprocessing":
        """Each colour keeps its mean and its deviation."""
        if channel_order == self.channel_order or self.shape[2] == 1:
            return self
        return dataclasses.replace(self, channel_order=channel_order).scaled_by(*self.statistics)

    def scaled_by(self, mean: Sequence[float], std: Sequence[float]) -> "Preprocessing":
        """These statistics have red first, and may be for another number of channels."""
        count = self.shape[2]
        if self.is_blue_first:
            mean, std = mean[::-1], std[::-1]
        mean, std = (
            tuple(v) if len(v) == count else (round(sum(v) / len(v), 6),) * count
            for v in (mean, std)
        )
        return dataclasses.replace(self, mean=mean, std=std)

    def __str__(self) -> str:
        height, width, channels = self.shape
        scaled = f"the short side scaled to {self.short_side or min(height, width)} ({self.resize})"
        mean, std = (", ".join(f"{value:g}" for value in row) for row in (self.mean, self.std))
        return (
            f"{self.channel_order.upper() if channels == 3 else 'grey'} from 0 to 255, "
            f"{'not scaled' if self.resize == 'none' else scaled}, "
            f"the central {height}×{width}, minus ({mean}), over ({std})"
        )

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        if not self.is_blue_first:
            del fields["channel_order"]
        return {name: list(v) if isinstance(v, tuple) else v for name, v in fields.items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Preprocessing":
        return cls(**fields)
