"""Counters and TensorBoard event files."""
