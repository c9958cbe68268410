"""Prediction in which equal steps and subtrees, such as the folds' encoder, are computed once."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from game.fitted.base import Fitted, Step, T, parts_within, with_parts
from game.fitted.booster import Booster
from game.fitted.composite import Average, Layered, Piped, Tempered
from game.fitted.computed import Computed, Featured
from game.fitted.forest import Forest
from game.fitted.joined_boosters import JoinedBoosters
from game.fitted.joined_programs import joined_program

_answers: ContextVar[dict[Hashable, tuple[np.ndarray, np.ndarray]]] = ContextVar("answers")


@dataclass(frozen=True, eq=False, repr=False)
class _Once:
    fitted: Any

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self._answer("predict", values)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self._answer("transform", values)

    def added(self, values: np.ndarray) -> np.ndarray:
        return self._answer("added", values)

    def _answer(self, method: str, values: np.ndarray) -> np.ndarray:
        answers, key = _answers.get(), (self, method, id(values))
        if key not in answers:  # The values are kept too, so that no other array can get their id.
            answers[key] = values, getattr(self.fitted, method)(values)
        return answers[key][1]


@dataclass(frozen=True, eq=False)
class _OwnFeatures:
    """This step adds one model's features, which are among those that `program` adds for all."""

    program: _Once
    columns: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, self.program.added(values)[:, self.columns]])


class Sharing:
    """This gives the model's own predictions, up to rounding."""

    def __init__(self, model: Fitted) -> None:
        contents: dict[int, Hashable] = {}
        model = _with_trees_joined(_with_programs_joined(model))
        uses = Counter(_content(each, contents) for each in parts_within(model))
        shared: dict[Hashable, _Once] = {}

        def planned(fitted: Any) -> Any:
            if uses[content := _content(fitted, contents)] < 2:
                return with_parts(fitted, planned)
            if content not in shared:
                shared[content] = _Once(with_parts(fitted, planned))
            return shared[content]

        self._model: Fitted = planned(model)

    def predict(self, values: np.ndarray) -> np.ndarray:
        earlier = _answers.set({})
        try:
            return self._model.predict(values)
        finally:
            _answers.reset(earlier)


def behind_one_step(models: Sequence[Fitted], kind: type[T]) -> tuple[Step, list[T]] | None:
    """Return the shared step and the models behind it, if there are several and all are of this kind."""
    piped = [each for each in models if isinstance(each, Piped)]
    inner = [each.model for each in piped if isinstance(each.model, kind)]
    if len(inner) == len(models) > 1 and len({_content(each.step, {}) for each in piped}) == 1:
        return piped[0].step, list[T](inner)
    return None


def _with_members(fitted: Any, change: Callable[[Any], Any]) -> Any:
    """Change each model that reads the rows as they are given and is no mean of others."""
    if isinstance(fitted, Average | Layered | Tempered):
        return with_parts(fitted, lambda part: _with_members(part, change))
    return change(fitted)


def _with_programs_joined(model: Fitted) -> Fitted:
    """Compute all members' features in one program. Folds differ only in their statistics."""

    def has_program(member: Any) -> bool:
        return isinstance(member, Featured) and isinstance(member.step, Computed)

    members: list[Any] = []
    _with_members(model, members.append)
    if not (programs := [each.step for each in members if has_program(each)]):
        return model
    whole, outputs = joined_program(programs)
    program = _Once(whole)
    steps = {each.tobytes(): _Once(_OwnFeatures(program, each)) for each in outputs}
    own = (steps[each.tobytes()] for each in outputs)
    return _with_members(model, lambda each: Piped(next(own), each.model) if has_program(each) else each)


def _with_trees_joined(fitted: Any) -> Any:
    """Join the trees of averaged models; for a few rows, ten models take ten times as long as one."""
    if not isinstance(fitted, Average):
        return with_parts(fitted, _with_trees_joined)
    piped = [each for each in fitted.members if isinstance(each, Piped) and isinstance(each.step, _Once)]
    if len(piped) == len(fitted.members) and len({each.step for each in piped}) == 1:
        inner = Average(tuple(each.model for each in piped), fitted.weights)
        return Piped(piped[0].step, _with_trees_joined(inner))
    if found := behind_one_step(fitted.members, Forest):
        return Piped(found[0], Forest.mean_of(found[1], fitted.weights))
    return JoinedBoosters.of(fitted) or with_parts(fitted, _with_trees_joined)


def _content(value: Any, known: dict[int, Hashable]) -> Hashable:
    """Return a key that is equal for equal models. `known` holds the keys worked out so far, by id."""
    if id(value) in known:
        return known[id(value)]
    if isinstance(value, Booster | Forest):  # They are large, and differ by their seeds.
        return id(value)
    if isinstance(value, np.ndarray):
        parts: Any = value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).digest()
    elif hasattr(value, "form_name"):
        parts = value.form_name, [_content(getattr(value, field.name), known) for field in fields(value)]
    elif isinstance(value, tuple):
        parts = [_content(item, known) for item in value]
    else:
        return repr(value)
    known[id(value)] = hashlib.sha256(repr(parts).encode()).digest()
    return known[id(value)]
