"""A search survives its own faults: an error in a part that only guides it costs that part, not the model."""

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
"""If this environment variable is 1, the warning is raised. No filter can hide that, in any child process."""
_OPENING = "The search survived an internal error"


@dataclass(frozen=True)
class Fault:
    """An exception as plain text, which can also travel from a worker."""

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
    """Return those of a model's stored warnings that tell of a fault."""
    return [each for each in warnings if each.startswith(_OPENING)]
