"""Warnings that a model remembers, for its report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str]] = ContextVar("notes")


class AutoMLWarning(UserWarning):
    """Something that the user should know about a table or a model."""


class DriftWarning(AutoMLWarning):
    """The rows to predict are unlike the training rows."""


def warn(message: str) -> None:
    """The message may end up in a model file, so it names no path."""
    _notes.get([]).append(message)
    warnings.warn(message, AutoMLWarning, stacklevel=3)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    earlier = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(earlier)
