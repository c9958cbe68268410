"""Quantile regression, as a second search that follows the search for the point prediction.

The quantile models get the first model's held-out predictions as an input, so the residuals that they learn
from are not optimistically small.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from automl.ensemble.choice import Chooser
from automl.ensemble.sql_budget import QUANTILES_SHARE_OF_SQL
from automl.fitting.plan import Plan, price_of, selection_of, sql_budget
from automl.fitting.run import Run
from automl.model.error_sizes import fit_error_sizes
from automl.model.fit_history import FitHistory
from automl.model.model import Model
from automl.model.quantiles import Quantiles, SeriesQuantiles, error_inputs
from automl.model.series_errors import SeriesErrors
from automl.search.plan import SearchPlan
from automl.search.result import Result, Validation
from automl.search.run import Runtime, search
from automl.search.sizing import DEFAULT_FOLDS
from evolution.evolve import Evolution
from evolution.portfolio import suited, within
from evolution.proposers import Listed
from evolution.pruners import PortfolioPruner, Prescribed
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import Space, chosen_nodes
from evolution.trial import Proposer
from game.context import FitContext
from game.dataset import Column, Dataset
from game.errors import InputError
from game.losses import Pinball
from game.metrics import pinball_metric
from game.templates.notation import parse

_SHARE = 0.35
"""The fraction of the fit's time that goes to the search for quantile models."""
_LAST_SHARE = 0.985
"""The fraction of the remaining time that the quantile search may use, leaving a margin for a late learner."""
_MOST_ROWS = 30_000
_FEWEST_UNTOUCHED_ROWS = 300
"""Quantiles are calibrated only on rows that the feature search never saw, if there are at least this many."""
_NODES = ("Constant", "GBM", "GLM", "NN", "Centred", "Spread")
_SMALL_BOOSTER = "GBM(leaves=8, rate=0.1, min_leaf=40, columns=0.5, rounds=400)"
_RESIDUALS = "Centred{Constant}"
_PORTFOLIO = (
    _RESIDUALS,
    f"Spread{{{_SMALL_BOOSTER}}}",
    "Centred{NN(width=64, bins=8, rate=0.007, decay=0.2)}",
    f"Centred{{{_SMALL_BOOSTER}}}",
    "GBM(leaves=24, rate=0.12, columns=0.8)",
    "Spread{GLM(alpha=10, family=poisson, scaling=quantile)}",
    "Centred{GBM(leaves=40, rate=0.08, min_leaf=10)}",
)


def before_quantiles(run: Run) -> Run:
    """Return the run with an earlier deadline for the main search, which leaves time to fit the quantiles."""
    return replace(run, deadline=run.moment_at(1 - _SHARE))


def with_quantiles(model: Model, result: Result, plan: Plan, run: Run) -> Model:
    """Search for quantile models on the held-out predictions of `model`, and return it with them added."""
    found = result.validation
    assert found
    levels = plan.settings.quantiles
    rng = np.random.default_rng(run.seed)
    rows = np.flatnonzero(~np.isnan(found.predictions[:, 0]))
    rows = rows[found.data.take(rows).subsample(_MOST_ROWS, rng)]
    data = _beside_the_mean(model, found, rows, tuple(sorted(levels)))
    if isinstance(model.outlook, SeriesErrors):
        quantiles: Quantiles = _of_a_forecast(model, data, rows, found, plan, run)
    else:
        quantiles, _ = _searched(data, rows, found, plan, run)
    quantiles = replace(
        quantiles, exposure=model.schema.exposure_place, longest_exposure=model.longest_exposure
    )
    history = replace(model.fit_history or FitHistory(), seconds=round(run.backend.clock() - run.start, 2))
    return replace(model, quantiles=quantiles, fit_history=history)


def _searched(
    data: Dataset, rows: np.ndarray, found: Validation, plan: Plan, run: Run
) -> tuple[Quantiles, np.ndarray]:
    """Return the quantile model of these held-out rows, and its own predictions, which are NaN for some."""
    levels = plan.settings.quantiles
    own = None if run.stop.requested else search(_search_plan(data, plan, run), Runtime(run.backend, run.stop))
    if own is None or not any(entry.status == "ok" and entry.origin != "baseline" for entry in own.leaderboard):
        quantiles = _from_residuals(data, levels)
        return quantiles, quantiles.fitted.predict(data.values)
    assert own.validation
    untouched = None if found.untouched is None else np.isin(rows, found.untouched)
    return _from_search(own, data, levels, untouched), own.validation.predictions


def _of_a_forecast(
    model: Model, data: Dataset, rows: np.ndarray, found: Validation, plan: Plan, run: Run
) -> SeriesQuantiles:
    """Return a forecast's quantiles, learned from its errors after each is divided by its expected size.

    The learners do not see the time, or they would take a period's surprise for a lasting one. Their folds
    are the held-out periods, in any order, so that all of them calibrate the quantiles.
    """
    origins = plan.origins
    assert origins and isinstance(model.outlook, SeriesErrors)
    fit = fit_error_sizes(
        origins, model.bounds.outputs(found.predictions) if model.bounds else found.predictions
    )
    own = fit.rows.searchsorted(rows)
    time = model.columns[model.outlook.sizes.index.time_place]
    places = tuple(place for place, column in enumerate(model.columns) if column.place != time.place)
    scaled = replace(
        data,
        values=error_inputs(data.values, data.values[:, -1:], places),
        columns=(*(data.columns[place] for place in (*places, -1)), Column("(error)")),
        target=fit.errors[own] / fit.sizes[own],
        groups=origins.fold_of_row[rows] if len(np.unique(origins.fold_of_row[rows])) > 1 else None,
        weights=origins.weights[rows],
        times=None,
    )
    quantiles, predictions = _searched(scaled, rows, found, plan, run)
    is_scored = ~np.isnan(predictions[:, 0])
    row_losses = scaled.loss.per_row(scaled.target, predictions + quantiles.shifts) * fit.sizes[own]
    loss = float(np.average(row_losses[is_scored], weights=scaled.row_weights[is_scored]))
    shared: dict[str, Any] = {each.name: getattr(quantiles, each.name) for each in fields(Quantiles)}
    shared["loss"] = loss
    return SeriesQuantiles(**shared, sizes=model.outlook.sizes, places=places)


def _from_search(
    own: Result, data: Dataset, levels: Sequence[float], untouched: np.ndarray | None
) -> Quantiles:
    """Return the quantile model that a search has found, calibrated on its held-out predictions.

    `untouched` is a mask of the rows that the main model's feature search never saw, or None if there was no
    feature search. If there are enough such rows, only they are used to calibrate.
    """
    assert own.validation
    predictions = own.validation.predictions
    is_scored = ~np.isnan(predictions[:, 0])
    if untouched is not None and (is_scored & untouched).sum() >= _FEWEST_UNTOUCHED_ROWS:
        is_scored &= untouched
    weights = np.array(list(own.members.values()))
    loss = own.validation.estimate.loss
    quantiles = Quantiles(tuple(levels), own.fitted, np.zeros(len(levels)), tuple(own.members), weights, loss)
    scored = np.flatnonzero(is_scored)
    return quantiles.calibrated(data.take(scored), predictions[scored][:, quantiles.ranks])


def _from_residuals(data: Dataset, levels: Sequence[float]) -> Quantiles:
    """Return a fallback quantile model: the point prediction plus the quantiles of its held-out residuals.

    It is used when the search for quantile models has finished no trial.
    """
    fitted = FitContext().fit_child(parse(_RESIDUALS), data)
    loss = data.loss.mean(data.target, fitted.predict(data.values), data.row_weights)
    return Quantiles(tuple(levels), fitted, np.zeros(len(levels)), (_RESIDUALS,), np.ones(1), loss)


def _beside_the_mean(model: Model, found: Validation, rows: np.ndarray, levels: tuple[float, ...]) -> Dataset:
    """Return the quantile models' training data: the rows, with the held-out prediction as an extra column."""
    data = found.data.take(rows)
    means = found.predictions[rows]
    columns = tuple(
        replace(each, calendar=None, names_series=False, is_exposure=False) for each in model.columns
    )
    columns += (Column("(mean)", direction=int(any(each.direction for each in columns))),)
    values = np.hstack([data.values, model.bounds.outputs(means) if model.bounds else means])
    return replace(data, values=values, columns=columns, objective=Pinball(levels), eval_set=None)


def _search_plan(data: Dataset, plan: Plan, run: Run) -> SearchPlan:
    rng = np.random.default_rng(run.seed)
    space = Space(data.shape, chosen_nodes(_NODES, data.shape))
    count = DEFAULT_FOLDS if data.times is None else 2
    # If the held-out rows are all of one period or one group, fall back on plain random folds.
    folds = data.folds(count, rng) or replace(data, times=None, groups=None).folds(count, rng)
    if not folds:
        raise InputError("Only one row was held out, which says nothing of quantiles; give more rows.")
    recipe = None
    listed = within(_PORTFOLIO, space)
    proposers: list[Proposer] = [
        Listed(listed, "portfolio", PortfolioPruner()),
        Evolution(space, rng, survey=False),
    ]
    if plan.earlier and plan.earlier.quantiles:
        earlier = plan.earlier.quantiles
        recipe = dict(zip(suited(earlier.members, data.shape), earlier.weights.tolist(), strict=False))
        proposers = [Listed(recipe, "user", Prescribed())]
    most = len(recipe) if recipe else min(len(listed), plan.settings.max_trials or len(listed))
    return SearchPlan(
        data,
        Schedule.over(folds, data, run.seed, Ladder(steps=0) if recipe else Ladder()),
        pinball_metric(data.quantiles),
        [Source(proposers)],
        Chooser(selection_of(plan.settings), run.seed, price=price_of(plan) / len(data.quantiles)),
        run.seed,
        run.moment_at(_LAST_SHARE),
        max_trials=most if run.deadline == np.inf else None,
        recipe=recipe,
        sql_bytes=sql_budget(plan, QUANTILES_SHARE_OF_SQL),
        keep_rows=plan.keep_rows,
        expects_a_constant=plan.table.shape.has_series,
    )
