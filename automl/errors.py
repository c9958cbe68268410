"""Errors that the machine causes, such as a full disk, which the search must not blame on a learner."""

from game.errors import InputError


class NoRoomError(InputError):
    """A file could not be written for want of disk space."""
