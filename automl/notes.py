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


def warn(message: str, remembered: str | None = None) -> None:
    """Warn now, and keep the message for the model file; or `remembered`, if it shows a cell or a path."""
    _notes.get([]).append(remembered or message)
    warnings.warn(message, AutoMLWarning, stacklevel=3)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    earlier = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(earlier)
