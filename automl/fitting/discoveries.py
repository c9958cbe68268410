"""Adds to a model what its search found for people to read: the features' savings, and a close formula."""

from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.faults import surviving
from automl.fitting.formula_candidates import Candidate, Candidates
from automl.fitting.formula_rows import FormulaRows
from automl.fitting.formulas import FormulaJudge
from automl.fitting.plan import Plan
from automl.fitting.run import Run
from automl.model.features import uses_in
from automl.model.model import Model
from automl.search.result import FEWEST_UNTOUCHED, Validation
from automl.validation.scorer import Scorer
from evolution.features.search import FeatureSearch
from game.errors import InputError

_CLOSE = 0.05
"""A formula is close if its held-out loss is at most this share above the model's."""
_LEAST_OF_THE_GAIN = 0.75
"""It also needs this share of the model's gain over a constant. On a noisy table, even a constant is close."""


def with_savings(model: Model, plan: Plan) -> Model:
    """Return the model with the savings of the features that it uses. A refit keeps the earlier model's."""
    known: dict[str, list[float]] = {}
    if plan.earlier and plan.earlier.fit_history:
        known |= plan.earlier.fit_history.savings
    if plan.search and plan.search.features:
        known |= {text: list(saving) for text, saving in plan.search.features.breeder.findings.savings.items()}
    if not (known and model.fit_history):
        return model
    used = {text for use in uses_in(model.fitted) for text in use.featured.step.expressions}
    savings = {text: known[text] for text in known if text in used or text in model.schema.aggregates}
    return replace(model, fit_history=replace(model.fit_history, savings=savings))


def with_close_formula(model: Model, validation: Validation | None, plan: Plan, run: Run) -> Model:
    """Return the model with the search's formula beside it, if that is close on rows that did not choose it."""
    features = plan.search.features if plan.search else None
    # A fit in chunks is scored on other rows than its search was.
    if not (features and validation and validation.estimate.beats_constant) or plan.table.chunks:
        return model
    if run.backend.clock() > run.deadline:  # The remark is not worth making a late fit later.
        return model
    with surviving("the comparison with a formula"), one_thread(), np.errstate(over="ignore", under="ignore"):
        return _with_formula(model, features, validation, plan, run)
    return model


def _with_formula(model: Model, features: FeatureSearch, validation: Validation, plan: Plan, run: Run) -> Model:
    formula = features.breeder.findings.formula
    if formula is None or model.fit_history is None:
        return model
    rows = FormulaRows(validation.data, validation.data, (), has_holdout=False)
    predictions = rows.by_row(features.rows.confirming, formula.predictions)
    gap = _gap(predictions, validation, plan)
    if gap is None:
        return model
    try:
        rows.binder.bound(formula.template.formula)
    except InputError:  # It reads an aggregate that the model has dropped.
        return model
    candidate = Candidate(formula.template, predictions)
    judge = FormulaJudge(plan, rows, validation.untouched, run)
    front = judge.front(model, Candidates([candidate], candidate), [])
    return replace(model, front=front, fit_history=replace(model.fit_history, formula_gap=gap))


def _gap(by_formula: np.ndarray, validation: Validation, plan: Plan) -> float | None:
    """Return the share by which the formula's loss exceeds the model's on the same rows, if it is close."""
    assert plan.metric
    rows = np.flatnonzero(~np.isnan(by_formula[:, 0] + validation.predictions[:, 0]))
    if len(rows) < FEWEST_UNTOUCHED:
        return None
    # The model's predictions are clipped to the targets' range, but a formula's never are.
    scorer = Scorer.on(validation.data, plan.metric).of(rows)
    unclipped = replace(scorer, metric=replace(plan.metric, limits=None))
    constant = scorer.predictions_of_constant(validation.data.per_exposure.prior)
    # The model's threshold is tuned and the formula's not yet, so then their probabilities are compared.
    loss_of = Scorer.surrogate_loss if plan.metric.tunes_decision else Scorer.loss
    of_formula, of_model = loss_of(unclipped, by_formula[rows]), loss_of(scorer, validation.predictions[rows])
    of_constant = loss_of(scorer, constant)
    has_the_gain = of_constant - of_formula >= _LEAST_OF_THE_GAIN * (of_constant - of_model)
    if not (has_the_gain and of_formula <= (1 + _CLOSE) * of_model):
        return None
    return of_formula / of_model - 1 if of_model > 0 else 0.0
