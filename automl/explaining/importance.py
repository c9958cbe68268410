"""Permutation importance: how much the loss or the predictions change when a column is shuffled."""

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.model.rows import Rows
from game.metrics import DEVIANCES, Metric, metric_named

MOST_ROWS = 2000
_PREDICTIONS = 60_000
_FEWEST_ROWS = 50
_MOST_SHUFFLES = 5
_GROUPS = 40


def importance(model: Model, rows: Rows, predictions: int = _PREDICTIONS, most: int | None = None) -> pd.Series:
    """Return each column's permutation importance, using about `predictions` predictions in all.

    A table with more than `most` columns is first narrowed down, by shuffling whole groups of columns and
    keeping the groups that matter most.
    """
    names = list(model.schema.places)
    rng = np.random.default_rng(0)
    while most and len(names) > most:
        groups = [group.tolist() for group in np.array_split(np.array(names, dtype=object), _GROUPS)]
        harms = _harms(model, rows.first(_FEWEST_ROWS), groups, 1, rng)
        names = [name for place in np.argsort(-harms)[: _GROUPS // 4] for name in groups[place]]
    each = predictions // max(1, len(names))
    rows = rows.first(max(_FEWEST_ROWS, each))
    harms = _harms(
        model, rows, [[name] for name in names], int(np.clip(each // len(rows), 1, _MOST_SHUFFLES)), rng
    )
    found = pd.Series(harms, pd.Index(names, name="column"), float, _measure(model, rows))
    return found.sort_values(ascending=False, kind="stable")


def _metric(model: Model, rows: Rows) -> Metric:
    """Return the task's default metric, or the model's own if that is a deviance which these rows allow."""
    name = model.settings.get("metric")
    if name in DEVIANCES and rows.truth is not None:
        own = metric_named(name, model.target.task, 1, model.setup.tweedie_power)
        if rows.truth.min() >= own.surrogate.lowest_target:
            return own
    return metric_named(None, model.target.task)


def _measure(model: Model, rows: Rows) -> str:
    if rows.truth is not None:
        return f"rise in {_metric(model, rows).name}"
    return f"mean change in the {model.target.output_noun}"


def _harms(
    model: Model, rows: Rows, groups: list[list[str]], shuffles: int, rng: np.random.Generator
) -> np.ndarray:
    """Return for each group of columns how much the loss rises when the group is shuffled.

    For rows without targets, return the mean absolute change in the predictions instead.
    """
    before = model.predicted(rows.values)
    count = len(rows)
    loss = _metric(model, rows).loss
    # Each row takes another's value. The rows are in a drawn order, and all columns get the same donors.
    donors = [np.roll(np.arange(count), shift) for shift in rng.integers(1, max(2, count), shuffles)]

    def harm(names: list[str]) -> float:
        values = np.tile(rows.values, (shuffles, 1))
        after = np.tile(before, (shuffles, 1))
        changed = np.zeros(len(values), dtype=bool)
        for place in map(model.schema.places.__getitem__, names):
            taken = rows.values[np.concatenate(donors), place]
            changed |= (taken != values[:, place]).any(axis=1)
            values[:, place] = taken
        after[changed] = model.predicted(values[changed])
        if rows.truth is None:
            moves = np.abs(after - np.tile(before, (shuffles, 1)))
            return float(moves.sum(axis=1).mean() / min(2, after.shape[1]))
        shuffled = loss(np.tile(rows.truth, shuffles), after, np.tile(rows.row_weights, shuffles))
        return shuffled - loss(rows.truth, before, rows.row_weights)

    return np.array(list(map(harm, groups)))
