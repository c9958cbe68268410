"""A small model as text that a person can work out by hand."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from automl.explaining.rules import rules_of
from automl.explaining.terms import Sheet, Terms, TooLongError, name_of, quoted, written
from automl.model.model import Model
from game.errors import InputError
from game.fitted.base import parts_within, with_parts
from game.fitted.composite import Average, PerClass, Piped
from game.fitted.computed import Featured
from game.fitted.curve import Curve
from game.fitted.encoder import Encoder
from game.fitted.forest import Forest
from game.fitted.linear import Constant, Linear
from game.fitted.steps import Chain, Lookup, Outputs, Picked

_AS_THEY_ARE = (Average, Chain, Curve, Outputs, Picked, Piped)
_LONGEST = 20_000


def formula_of(model: Model) -> str:
    return "\n".join([*_input_bounds(model), _formula_or_rules(model)])


def _input_bounds(model: Model) -> Iterator[str]:
    """Yield the lines that bring wild values within a searched model's bounds."""
    if not (bounds := model.bounds):
        return
    limits = zip(model.schema.columns, bounds.low, bounds.high, bounds.below, bounds.above, strict=True)
    for column, low, high, below, above in limits:
        name = name_of(column.name)
        if (below, above) != (low, high):
            otherwise = f"{above:.7g} if {name} > {high:.7g} else {name}"
            yield f"{name} = {below:.7g} if {name} < {low:.7g} else {otherwise}"
        elif np.isfinite(low):
            yield f"{name} = min(max({name}, {low:.7g}), {high:.7g})"


def _formula_or_rules(model: Model) -> str:
    fitted = model.fitted
    if isinstance(fitted, Piped) and isinstance(fitted.model, Forest) and len(fitted.model.roots) == 1:
        assert isinstance(fitted.step, Encoder)
        return rules_of(model, fitted.step, fitted.model)
    writer = _Writer(model)
    try:
        text = "\n".join(writer.lines())
    except (TypeError, AttributeError, TooLongError):
        text = ""
    if not 0 < len(text) <= _LONGEST:
        raise InputError(
            "Only a small template of curves, GLM or GAM, or one DecisionTree, has a formula; "
            "fit one with a Template estimator, or use distill(template='GLM')."
        )
    return text


class _Writer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = [name_of(column.name) for column in model.schema.columns]
        self._levels = {name_of(column.name): column.labels for column in model.schema.columns}
        self._sheet = Sheet(self._names)
        self._fillings: dict[str, float] = {}

    def lines(self) -> Iterator[str]:
        target = self._model.target
        inputs = Terms([{name: 1.0} for name in self._names or ["1"]], self._sheet)
        outputs = self._traceable(self._model.fitted).predict(inputs).sums
        yield from (f"{name} = {text}" for text, name in self._sheet.names.items())
        if target.labels is None:
            yield f"{(name := name_of(target.name))} = {written(outputs[0])}"
            if bounds := self._model.bounds:
                yield f"{name} = min(max({name}, {bounds.target[0]:.6g}), {bounds.target[1]:.6g})"
        else:
            pairs = list(zip(target.labels, outputs, strict=True))
            pairs = [pairs[self._model.positive]] if target.classes == 2 else pairs
            yield from (f"P({quoted(label)}) = {written(total)}" for label, total in pairs)
        if self._fillings:
            yield "# If missing: " + ", ".join(
                f"{name} = {value:.6g}" for name, value in self._fillings.items()
            )

    def _traceable(self, fitted: Any) -> Any:
        if isinstance(fitted, _AS_THEY_ARE):
            return with_parts(fitted, self._traceable)
        if isinstance(fitted, Featured):
            return SimpleNamespace(predict=partial(_featured, fitted, self._traceable(fitted.model)))
        if isinstance(fitted, Encoder):
            return SimpleNamespace(transform=partial(self._encoded, fitted))
        if isinstance(fitted, PerClass):
            return SimpleNamespace(predict=partial(_per_class, list(map(self._traceable, fitted.members))))
        if isinstance(fitted, Constant):
            return SimpleNamespace(predict=lambda x: x.constant(fitted.value))
        if isinstance(fitted, Linear):
            return SimpleNamespace(predict=partial(_linear, fitted))
        raise TypeError(fitted)

    def _encoded(self, encoder: Encoder, x: Terms) -> Terms:
        if encoder.knots:
            raise TypeError(encoder)
        names = list(map(written, x.sums))
        for column, centre in zip(encoder.numbers, encoder.centre, strict=True):
            if column in encoder.flagged:
                self._fillings.setdefault(names[column], centre)
        parts: list[Any] = []
        if len(encoder.numbers):
            scaled = (x[:, encoder.numbers] - encoder.centre) / encoder.scale
            scaled = np.clip(scaled, *encoder.reach) if encoder.sentinels else scaled
            parts.append(scaled / np.sqrt(1 + np.square(scaled / 3)) if encoder.squashes else scaled)
        parts.append(Terms([{f"missing({names[column]})": 1} for column in encoder.flagged], self._sheet))
        if len(encoder.ramp_numbers):
            parts.append(
                np.clip(
                    (scaled[:, encoder.ramp_numbers] - encoder.ramp_middles) / encoder.ramp_widths, -0.5, 0.5
                )
            )
        tests = [
            {self._test(names[column], code): 1.0} for column, code in zip(*encoder.one_hot_codes, strict=True)
        ]
        tests += [
            {f"({names[column]} {'>' if side > 0 else '<'} {limit!r})": 1.0}
            for column, side, limit in encoder.sentinel_tests
        ]
        joined = x.joined([*parts, Terms(tests, self._sheet)])
        return joined if joined.width else x.constant(np.zeros(1))

    def _test(self, name: str, code: int) -> str:
        if code < 0:
            return f"missing({name})"
        return (
            f"({name} == {quoted(levels[code])})"
            if code < len(levels := self._levels[name])
            else f"rare({name})"
        )


def _featured(fitted: Featured, model: Any, x: Terms) -> Any:
    if any(isinstance(each, Lookup) for each in parts_within(fitted.step)):
        raise TypeError(fitted)  # A table of levels is no formula.
    return model.predict(
        x.joined([x, Terms([{f"({text})": 1.0} for text in fitted.step.expressions], x.sheet)])
    )


def _linear(fitted: Linear, x: Any) -> Any:
    scores = x @ fitted.weights + fitted.bias
    if fitted.link != "logit":
        return np.exp(scores) if fitted.link == "log" else scores
    if scores.width == 1:
        return _both(1 / (1 + np.exp(-scores)))
    return (powers := np.exp(scores)) / powers.sum()


def _per_class(members: list[Any], x: Any) -> Any:
    shares = np.hstack([member.predict(x) for member in members])
    return (
        _both(np.clip(shares, 0, 1)) if len(members) == 1 else (kept := np.clip(shares, 1e-6, 1)) / kept.sum()
    )


def _both(share: Any) -> Any:
    return np.hstack([1 - share, share])
