"""Errors of the surroundings, which the search must not take for a learner's failure."""

from game.errors import InputError


class NoRoomError(InputError):
    """A file could not be written for want of disk space."""
