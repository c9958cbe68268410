"""Warning classes, and the recording of a fit's warnings so that the model's report can show them."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str]] = ContextVar("notes")


class AutoMLWarning(UserWarning):
    """Something that you should know about a table or a model, such as a column that was left out.

    A fit's warnings are also kept in the model, and shown in its report.

    Examples
    --------
    >>> import warnings
    >>> from automl import AutoMLWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", AutoMLWarning)  # Stop at the first one.
    """


class DriftWarning(AutoMLWarning):
    """A warning of data drift: the rows to predict differ from the training rows in the columns that it names.

    Examples
    --------
    >>> import warnings
    >>> from automl import DriftWarning, TemplateRegressor
    >>> model = TemplateRegressor("GLM").fit([[x / 2] for x in range(40)], list(range(40)))
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     predictions = model.predict([[1000.0]])
    >>> caught[0].category is DriftWarning
    True
    """


class SearchFaultWarning(AutoMLWarning):
    """A part of the search raised an error, and the model is the ensemble of the trials that finished.

    The model is sound, but may be weaker than usual. The error is a bug in automl, so please report it.

    Examples
    --------
    >>> import warnings
    >>> from automl import SearchFaultWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", SearchFaultWarning)  # Stop, with the error's traceback.
    """


def warn(message: str, remembered: str | None = None, category: type[AutoMLWarning] = AutoMLWarning) -> None:
    """Issue a warning, and record it so that it is saved with the model that is being fitted.

    If `message` quotes a cell or a path, pass a version without them as `remembered`, which is saved instead.
    """
    _notes.get([]).append(remembered or message)
    warnings.warn(message, category, stacklevel=3)


def remember(messages: Iterable[str]) -> None:
    """Record warnings that were issued before the fit began, so that they are saved with its model too."""
    notes = _notes.get([])
    notes.extend(each for each in dict.fromkeys(messages) if each not in notes)


def notes_so_far() -> tuple[str, ...]:
    """Return the warning messages that the current fit has recorded so far."""
    return tuple(_notes.get([]))


@contextmanager
def silently() -> Iterator[None]:
    """Neither issue nor record the warnings of a first look at a table, which its proper reading repeats."""
    with warnings.catch_warnings(action="ignore", category=AutoMLWarning), taking_notes():
        yield


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    """Yield a list that collects the messages of all calls to `warn` inside the `with` block."""
    notes: list[str] = []
    earlier = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(earlier)
