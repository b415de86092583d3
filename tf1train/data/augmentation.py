"""The random changes to training images, and the numbers drawn for them."""

import dataclasses
import math

import numpy as np

from tf1train.data.order import uniforms
from tf1train.data.types import Array

# Each use has its own column, so that turning one change on leaves the others as they were.
# Resumed runs rely on this order: add only at the end.
_COLUMNS = (
    *("crop", "area", "aspect", "top", "left", "pad_y", "pad_x", "flip_x", "flip_y", "turns"),
    *("brightness", "contrast", "rotation", "zoom", "shear", "shift_x", "shift_y"),
    *("erase", "erase_area", "erase_aspect", "erase_top", "erase_left", "erase_level"),
)
_LOG_ASPECT = math.log(4 / 3)
# Random erasing (Zhong, Zheng, Kang, Li and Yang, 2020): shares of the picture, and the aspect.
_ERASED_AREA = (0.02, 0.33)
_ERASED_LOG_ASPECT = math.log(3.3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Everything is off by default. Amounts are the most in either direction."""

    # The chance of a random resized crop; otherwise the whole picture is resized.
    resized_crop_prob: float = 0.0
    min_crop_area: float = 0.35
    # Pixels of black added on each side before a crop of the former size.
    pad_crop: int = 0
    flip_prob: float = 0.0
    vertical_flip_prob: float = 0.0
    quarter_turns: bool = False
    # The image is multiplied, and its contrast scaled, by 1 plus or minus this.
    brightness: float = 0.0
    contrast: float = 0.0
    # The affine warp: two angles in degrees, then shares of the size.
    affine_rotation: float = 0.0
    affine_shear: float = 0.0
    affine_zoom: float = 0.0
    affine_shift: float = 0.0
    # The chance that a random rectangle is painted over in a random grey.
    erase_prob: float = 0.0

    def __post_init__(self) -> None:
        most = {"pad_crop": math.inf, "affine_rotation": 180, "affine_shear": 60}
        for name, value in dataclasses.asdict(self).items():
            if not 0 <= value <= most.get(name, 1):
                raise ValueError(f"{name} must be from 0 to {most.get(name, 1)}, not {value}.")

    @property
    def changes_pictures(self) -> bool:
        return self != Augmentation(min_crop_area=self.min_crop_area)

    @property
    def warps(self) -> bool:
        return any((self.affine_rotation, self.affine_shear, self.affine_zoom, self.affine_shift))


class Draws:
    """One batch's random choices, a function of the seed and each example's position."""

    def __init__(self, augmentation: Augmentation, positions: Array, *, seed: int) -> None:
        self._amounts = augmentation
        self._uniform = dict(
            zip(_COLUMNS, uniforms(positions, len(_COLUMNS), seed=seed).T, strict=True)
        )

    def _signed(self, column: str, amount: float) -> Array:
        return (2 * self._uniform[column] - 1) * amount

    def windows(self, sizes: Array, target: tuple[int, int], *, resize: bool) -> Array:
        """The (top, left, height, width) to cut from pictures of these (height, width)."""
        uniform, amounts = self._uniform, self._amounts
        if resize:
            share = amounts.min_crop_area + (1 - amounts.min_crop_area) * uniform["area"]
            aspect = np.exp(self._signed("aspect", _LOG_ASPECT)) * target[1] / target[0]
            extent = np.sqrt((share * sizes.prod(axis=1)) * [1 / aspect, aspect]).T
            extent *= np.minimum(1, (sizes / np.maximum(extent, 1e-9)).min(axis=1, keepdims=True))
            cropped = uniform["crop"][:, None] < amounts.resized_crop_prob
            extent = np.where(cropped, np.clip(np.rint(extent), 1, sizes), sizes)
        else:
            extent = np.minimum(sizes, target)
        corner = np.stack([uniform["top"], uniform["left"]], axis=1) * (sizes - extent + 1)
        return np.concatenate([corner, extent], axis=1).astype(np.int32)

    def for_batch(self, height: int, width: int) -> dict[str, Array]:
        """The arguments of the changes that are on and that apply once the sizes are equal."""
        uniform, amounts = self._uniform, self._amounts
        draws = {}
        if amounts.pad_crop:
            corner = np.stack([uniform["pad_y"], uniform["pad_x"]], axis=1)
            draws["pad_corner"] = (corner * (2 * amounts.pad_crop + 1)).astype(np.int32)
        flip_x = uniform["flip_x"] < amounts.flip_prob
        flip_y = uniform["flip_y"] < amounts.vertical_flip_prob
        if amounts.quarter_turns:
            # A turn is a swap of the axes and flips. Only a square can turn by a quarter.
            turns = (uniform["turns"] * 4).astype(int) & (3 if height == width else 2)
            flip_x ^= turns >= 2
            flip_y ^= (turns == 1) | (turns == 2)
            if height == width:
                draws["swap"] = turns % 2 == 1
        if amounts.flip_prob or amounts.quarter_turns:
            draws["flip_x"] = flip_x
        if amounts.vertical_flip_prob or amounts.quarter_turns:
            draws["flip_y"] = flip_y
        for name in ("brightness", "contrast"):
            if amount := getattr(amounts, name):
                draws[name] = (1 + self._signed(name, amount)).astype(np.float32)
        if amounts.warps:
            draws["theta"] = self._theta(height / width)
        if amounts.erase_prob:
            draws["erased"] = self._erased(np.array([height, width]))
            draws["erase_level"] = np.floor(uniform["erase_level"] * 256).astype(np.float32)
        return draws

    def _erased(self, size: Array) -> Array:
        """Each example's (top, left, bottom, right), which is empty where nothing is erased."""
        uniform, (least, most) = self._uniform, _ERASED_AREA
        share = least + (most - least) * uniform["erase_area"]
        aspect = np.exp(self._signed("erase_aspect", _ERASED_LOG_ASPECT))
        extent = np.clip(np.rint(np.sqrt(share * [1 / aspect, aspect]).T * size), 1, size)
        place = np.stack([uniform["erase_top"], uniform["erase_left"]], axis=1)
        corner = np.floor(place * (size - extent + 1))
        chosen = uniform["erase"][:, None] < self._amounts.erase_prob
        return np.concatenate([corner, corner + extent * chosen], axis=1).astype(np.int32)

    def _theta(self, aspect: float) -> Array:
        amounts = self._amounts
        angle = np.radians(self._signed("rotation", amounts.affine_rotation))
        shear = np.tan(np.radians(self._signed("shear", amounts.affine_shear)))
        scale = (1 + amounts.affine_zoom) ** self._signed("zoom", 1)
        cos, sin = scale * np.cos(angle), scale * np.sin(angle)
        shift_x, shift_y = (
            self._signed(c, 2 * amounts.affine_shift) for c in ("shift_x", "shift_y")
        )
        # The sampler's coordinates span [-1, 1] on both axes; `aspect` keeps a rotation rigid.
        rows = [
            cos,
            (cos * shear - sin) * aspect,
            shift_x,
            sin / aspect,
            sin * shear + cos,
            shift_y,
        ]
        return np.stack(rows, axis=1).astype(np.float32)
