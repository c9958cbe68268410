"""The protocols of fitted models and steps, and the decorator that makes their classes storable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, TypeVar, dataclass_transform

import numpy as np

from game.history.calendar import Calendar

T = TypeVar("T")
STORED_CLASSES: dict[str, type] = {Calendar.form_name: Calendar}


class Fitted(Protocol):
    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return a row of class probabilities, or of one number, for each row of `values`."""


class Step(Protocol):
    def transform(self, values: np.ndarray) -> np.ndarray: ...


@dataclass_transform(frozen_default=True)
def form(name: str) -> Callable[[type[T]], type[T]]:
    """Declare the class of a fitted model or step as plain data, which a model file holds with no pickle.

    The fields may be arrays, numbers, text, None, other such classes, and tuples of these. A model has a
    ``predict(values)`` that returns a column for each class, or one of numbers. One that holds training rows
    sets ``holds_rows = True``. Import the class before loading a file that has it.

    Parameters
    ----------
    name : str
        The name under which model files store the class.

    Returns
    -------
    callable
        A decorator that makes the class a frozen dataclass.

    Examples
    --------
    >>> import numpy as np
    >>> from game import form
    >>> @form("median")
    ... class Median:
    ...     value: float
    ...
    ...     def predict(self, values):
    ...         return np.full((len(values), 1), self.value)
    >>> Median(2.0).predict(np.zeros((1, 3)))
    array([[2.]])
    """

    def declare(cls: type[T]) -> type[T]:
        cls.form_name = name  # type: ignore[attr-defined]
        STORED_CLASSES[name] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return declare


def parts_within(value: Any) -> Iterator[Any]:
    """Yield every storable part (a class declared with `form`) of a fitted model, recursively,
    itself included.
    """
    if isinstance(value, tuple):
        for item in value:
            yield from parts_within(item)
    elif isinstance(value, Stopped):
        yield from parts_within(value.model)
    elif hasattr(value, "form_name"):
        yield value
        for field in fields(value):
            yield from parts_within(getattr(value, field.name))


def with_parts(model: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy of a built-in fitted model with `change` applied to each of its direct sub-models and
    steps.

    A model of any other class is returned unchanged.
    """

    def changed(value: Any) -> Any:
        return tuple(map(changed, value)) if isinstance(value, tuple) else change(value)

    if not (hasattr(model, "form_name") and type(model).__module__.startswith("game.")):
        return model
    parts = {field.name: getattr(model, field.name) for field in fields(model)}
    inner = {name: changed(part) for name, part in parts.items() if next(parts_within(part), None)}
    return replace(model, **inner) if inner else model


@dataclass(frozen=True, eq=False)
class Stopped:
    """A model that used a trial's held-out rows for early stopping, with unbiased predictions for those rows.

    `predict` returns `scored` when it is given `eval_set` (see EarlyStop for how those are made). The wrapper
    lasts only for the trial, and only `model` is stored.
    """

    model: Fitted
    eval_set: np.ndarray
    scored: np.ndarray

    def predict(self, values: np.ndarray) -> np.ndarray:
        if values is self.eval_set or np.array_equal(values, self.eval_set, equal_nan=True):
            return self.scored
        return self.model.predict(values)


def unstopped(model: Any) -> Any:
    """Return a fitted model with all `Stopped` wrappers removed, which is the form in which it is stored."""
    return unstopped(model.model) if isinstance(model, Stopped) else with_parts(model, unstopped)
