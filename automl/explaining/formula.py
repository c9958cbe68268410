"""Writes a small model as a formula, or as decision rules, that a person can evaluate by hand."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from automl.explaining.notations.latex import latex_of
from automl.explaining.notations.scorecard import Scorecard
from automl.explaining.notations.spreadsheet import spreadsheet_of
from automl.explaining.notations.symbolic import sympy_of
from automl.explaining.rules import rules_of
from automl.explaining.terms import Formula, TooLongError, name_of, quoted, written
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from game.errors import InputError, advice
from game.fitted.amounts import rate_model_of
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.forest import Forest
from game.fitted.lowering import Program
from game.program.graph import Graph
from game.program.tracing import Traced

NOTATIONS = ("text", "latex", "sympy", "spreadsheet", "scorecard")
_LONGEST = 20_000


def formula_of(model: Model, notation: str = "text", header: Sequence[str] | None = None) -> str:
    """Return the model in one of the `NOTATIONS`. `header` names the columns of a spreadsheet."""
    if notation == "sql":
        raise InputError("SQL is an export, and not a notation; use to_sql, or automl export --sql.")
    if notation not in NOTATIONS:
        raise InputError(f"There is no notation {notation!r}; {advice(notation, NOTATIONS)}")
    formula = PrintedFormula.of(model)
    if notation == "text":
        return str(formula) if formula else "\n".join([*_input_bounds(model), _formula_or_rules(model)])
    if formula is None:
        raise InputError(f"Only a model that is one formula can be written as {notation}; {_cure(model)}.")
    if notation == "latex":
        return latex_of(formula)
    if notation == "sympy":
        return sympy_of(formula)
    if notation == "spreadsheet":
        return spreadsheet_of(formula, model.schema, header)
    scorecard = Scorecard.of(formula)
    if scorecard is None:
        raise InputError(
            "A scorecard needs two classes, and a formula that reads its columns only in tests; "
            'fit one with search="scorecard" (--search scorecard), and take a size that has a test.'
        )
    return str(scorecard)


def _cure(model: Model) -> str:
    if model.front:
        return f"take the one that its search found, by with_size({model.front.chosen})"
    return 'fit one with search="formula" (--search formula)'


def _input_bounds(model: Model) -> Iterator[str]:
    """Yield the lines of a formula that replace inputs which lie outside the model's bounds."""
    bounds = model.bounds
    if not bounds:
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
    fitted = rate_model_of(model.fitted)
    if isinstance(fitted, Piped) and isinstance(fitted.model, Forest) and len(fitted.model.roots) == 1:
        assert isinstance(fitted.step, Encoder)
        return rules_of(model, fitted.step, fitted.model)
    try:
        text = "\n".join(_lines(model))
    except (TypeError, AttributeError, ValueError, RecursionError, TooLongError):
        # The model has an operation that no formula has, or a user's class that cannot be traced, or is huge.
        text = ""
    if not 0 < len(text) <= _LONGEST:
        raise InputError(
            "Only a small template of Formula, curves, GLM or GAM, or one DecisionTree, has a formula; "
            f"{_cure(model)}."
        )
    return text


def _lines(model: Model) -> Iterator[str]:
    """Trace the model's prediction, and yield its formula: named subexpressions, results, and
    missing values.
    """
    names = [name_of(column.name) for column in model.schema.columns]
    levels = {name_of(column.name): column.labels for column in model.schema.columns if column.levels}
    formula, target = Formula(levels, names), model.target
    rows = Traced.input(Graph(exact=True), "rows", len(names))
    outputs = Program(model.fitted).predict(rows)
    if target.labels is not None and len(target.labels) == 2:
        outputs = outputs[:, [model.positive]]
    results = [written(total) for total in formula.sums(outputs.node)]
    if target.labels is None:
        name = name_of(target.name)
        last_lines = [f"{name} = {results[0]}"]
        if model.bounds and not model.schema.exposure:
            least, greatest = model.bounds.target
            last_lines.append(f"{name} = min(max({name}, {least:.6g}), {greatest:.6g})")
    else:
        labels = [target.labels[model.positive]] if len(results) == 1 else target.labels
        last_lines = [f"P({quoted(label)}) = {text}" for label, text in zip(labels, results, strict=True)]
    yield from _needed_parts(formula, last_lines)
    yield from last_lines
    fillings = [
        f"{name} = {value:.6g}"
        for name, value in formula.fillings.items()
        if name in formula.tested_for_missing
    ]
    if fillings:
        yield "# If missing: " + ", ".join(fillings)


def _needed_parts(formula: Formula, last_lines: list[str]) -> list[str]:
    """Return the lines that define the named subexpressions which `last_lines` use, directly or indirectly."""
    lines: list[str] = []
    for text, name in reversed(formula.parts.items()):
        if any(re.search(rf"\b{name}\b", line) for line in [*lines, *last_lines]):
            lines.insert(0, f"{name} = {text}")
    return lines
