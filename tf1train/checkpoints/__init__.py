"""Finds, reads, matches and durably writes name-based checkpoints."""

from tf1train.checkpoints.files import Checkpoint, looks_like_checkpoint
from tf1train.checkpoints.finding import find_checkpoint

__all__ = ["Checkpoint", "find_checkpoint", "looks_like_checkpoint"]
