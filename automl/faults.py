"""Handling of internal errors during a search.

An error in a component that only guides the search costs that component and issues a warning. The user still
gets a model.
"""

import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from automl.notes import AutoMLWarning, SearchFaultWarning, notes_so_far, warn
from game.errors import InputError

RAISE_FAULTS = "AUTOML_RAISE_FAULTS"
"""The name of an environment variable that, if set to 1, turns a `SearchFaultWarning` into an exception.

Unlike a warnings filter, the variable also reaches child processes, and no other filter can override it.
"""
_OPENING = "The search survived an internal error"


@dataclass(frozen=True)
class Fault:
    """An exception's type, source location and message as plain text, which a worker process can send back."""

    kind: str
    place: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return cls(type(error).__name__, place, " ".join(str(error).split()))


def report_fault(part: str, fault: Fault) -> None:
    """Warn that a part of the search has failed, once in a fit for each distinct fault."""

    def sentence(error: str) -> str:
        return (
            f"{_OPENING} in {part} ({error}). The model is made of the trials that finished, and may be weaker "
            "than usual. This is a bug in automl; please report it with this message."
        )

    error = f"{fault.kind} at {fault.place}"
    # The error's own message may quote a cell, so the model file does not get it.
    message, remembered = sentence(f"{error}: {fault.message}"), sentence(error)
    if os.environ.get(RAISE_FAULTS) == "1":
        raise SearchFaultWarning(message)
    if remembered not in notes_so_far():
        warn(message, remembered, SearchFaultWarning)


@contextmanager
def surviving(part: str) -> Iterator[None]:
    """Turn an error in the block into a `SearchFaultWarning`, and go on after the block.

    Bad input, Ctrl-C and a warning that the user has made an error are not our faults, and pass through.
    """
    try:
        yield
    except (InputError, AutoMLWarning):
        raise
    except Exception as error:
        report_fault(part, Fault.of(error))


def faults_among(warnings: Iterable[str]) -> list[str]:
    """Return the stored warnings of a model that report an internal error during its search."""
    return [each for each in warnings if each.startswith(_OPENING)]
