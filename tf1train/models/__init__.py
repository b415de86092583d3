"""Image classifiers built from `tf1train.layers`."""

from typing import TYPE_CHECKING

from tf1train._lazy import lazy_exports

if TYPE_CHECKING:
    from tf1train.models.builder import build

__all__ = ["build"]

__getattr__, __dir__ = lazy_exports(__name__, {"build": "builder"})
