"""What fitted models have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")
STORED_CLASSES: dict[str, type] = {}


class Fitted(Protocol):
    def predict(self, values: np.ndarray) -> np.ndarray:
        """A row of class probabilities, or of one number, for each row of `values`."""


class Step(Protocol):
    def transform(self, values: np.ndarray) -> np.ndarray: ...


@dataclass_transform(frozen_default=True)
def form(name: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that model files store under `name`.

    Its fields may be arrays, numbers, text, None, other forms, and tuples of these.
    """

    def declare(cls: type[T]) -> type[T]:
        cls.form_name = name  # type: ignore[attr-defined]
        STORED_CLASSES[name] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return declare


def parts_within(value: Any) -> Iterator[Any]:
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
    """A built-in form with `change` applied to the forms that it holds. Any other is left whole."""

    def changed(value: Any) -> Any:
        return tuple(map(changed, value)) if isinstance(value, tuple) else change(value)

    if not (hasattr(model, "form_name") and type(model).__module__.startswith("game.")):
        return model
    parts = {field.name: getattr(model, field.name) for field in fields(model)}
    inner = {name: changed(part) for name, part in parts.items() if next(parts_within(part), None)}
    return replace(model, **inner) if inner else model


@dataclass(frozen=True, eq=False)
class Stopped:
    """A model that stopped early on a trial's judged rows, with fair predictions for them (see EarlyStop).

    It lasts for the trial; only `model` is stored.
    """

    model: Fitted
    eval_set: np.ndarray
    scored: np.ndarray

    def predict(self, values: np.ndarray) -> np.ndarray:
        if values is self.eval_set or np.array_equal(values, self.eval_set, equal_nan=True):
            return self.scored
        return self.model.predict(values)


def unstopped(model: Any) -> Any:
    """As it is stored, with no special answers for any rows."""
    return unstopped(model.model) if isinstance(model, Stopped) else with_parts(model, unstopped)
