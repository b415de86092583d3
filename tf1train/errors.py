"""The errors whose message is all that a user needs. Commands print them without a traceback."""

__all__ = ["CheckpointError", "DivergenceError", "UserError"]


class UserError(Exception):
    """Something is wrong with the flags, the data or the files, and the message says what."""


class CheckpointError(UserError):
    """A checkpoint cannot be found, read, matched or written."""


class DivergenceError(UserError):
    """The loss or the weights are no longer finite."""
