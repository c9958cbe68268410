"""Prediction in which equal steps and subtrees, such as the folds' encoder, are computed once."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from game.forms.base import Fitted, forms_within, with_parts

_answers: ContextVar[dict[Hashable, tuple[np.ndarray, np.ndarray]]] = ContextVar("answers")


@dataclass(frozen=True, eq=False)
class _Once:
    form: Any

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self._answer("predict", values)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self._answer("transform", values)

    def _answer(self, method: str, values: np.ndarray) -> np.ndarray:
        answers, key = _answers.get(), (self, method, id(values))
        if key not in answers:  # The values are kept too, so that no other array can get their id.
            answers[key] = values, getattr(self.form, method)(values)
        return answers[key][1]


class Sharing:
    """The same predictions as the model's own."""

    def __init__(self, model: Fitted) -> None:
        contents: dict[int, Hashable] = {}
        uses = Counter(_content(each, contents) for each in forms_within(model))
        shared: dict[Hashable, _Once] = {}

        def planned(form: Any) -> Any:
            if uses[content := _content(form, contents)] < 2:
                return with_parts(form, planned)
            if content not in shared:
                shared[content] = _Once(with_parts(form, planned))
            return shared[content]

        self._model: Fitted = planned(model)

    def predict(self, values: np.ndarray) -> np.ndarray:
        earlier = _answers.set({})
        try:
            return self._model.predict(values)
        finally:
            _answers.reset(earlier)


def _content(value: Any, known: dict[int, Hashable]) -> Hashable:
    """Equal for equal forms. `known` holds those that have been worked out, by their id."""
    if id(value) in known:
        return known[id(value)]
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
