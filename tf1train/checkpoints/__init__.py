"""Finds, reads, matches and durably writes name-based checkpoints."""
