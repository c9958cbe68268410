"""A model's formulas of other sizes: their table, and the model of any one of them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from automl.model.front import MODEL_FIELDS, FormulaFront, SizedFormula
from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from game.errors import InputError


def front_of(model: Model) -> FormulaFront:
    if model.front is None:
        raise InputError('The model has no list of formulas; fit one with search="formula" (--search formula).')
    return model.front


def with_size(model: Model, size: int) -> Model:
    """Return the model of the best formula within a size, with that formula's own estimate and intervals."""
    front = front_of(model)
    formula = front.within(size)
    if model.finish == "formula" and formula.size == front.chosen:
        return model
    setup = model.setup
    if model.finish != "formula":
        setup = replace(setup, settings=setup.settings | {"search": "formula", "quantiles": None})
    if not setup.decision_is_given:
        setup = replace(setup, decision=formula.decision)
    rows = model.fit_history.rows if model.fit_history else 0
    own = Entry(formula.template, "formula", "ok", rows, formula.estimated_loss, 0.0, 1.0, "")
    others = [replace(each, weight=0.0) for each in model.leaderboard if each.template != formula.template]
    return replace(
        as_formula(model, formula),
        setup=setup,
        front=replace(front, chosen=formula.size),
        leaderboard=(own, *others),
    )


def as_formula(model: Model, formula: SizedFormula) -> Model:
    """Return the model with this formula in place of its predictor, and nothing that was learned about that."""
    cleared: dict[str, Any] = dict.fromkeys(
        ("bounds", "quantiles", "outlook", "general", "glm", "held_out", "out_of_fold")
    )
    own = {name: getattr(formula, name) for name in MODEL_FIELDS}
    return replace(model, members={formula.template: 1.0}, finish="formula", **cleared, **own)


def formulas_of(model: Model) -> pd.DataFrame:
    """Return the front as a table, with each formula on one line."""
    front = front_of(model)
    rows = []
    for each in front.formulas:
        printed = PrintedFormula.of(as_formula(model, each))
        assert printed
        rows.append((each.size, each.estimated_loss, printed.on_one_line, each.size == front.chosen))
    return pd.DataFrame(rows, columns=["size", "loss", "formula", "chosen"])
