"""Tests whether the time column helps to predict later periods. If not, learners do not get to see it.

A learner that is given a date fits some of the noise to it: a slope that it then extends, or the luck of the
last period. Both bias every later prediction in the same direction.
"""

from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.tables.schema import Schema
from game.context import FitContext
from game.dataset import Dataset
from game.history.date_parts import CYCLES, TIME
from game.splitting import Split, forward_folds
from game.templates.concrete import concrete
from game.templates.notation import parse

_BOOSTER = "GBM(rounds=40, rate=0.15, leaves=12, min_leaf=20, columns=1, rows=1)"
"""It samples no columns. Otherwise any further column would help it, by leaving a tree more of the others."""
_FEWEST_ROWS = 200
_MOST_ROWS = 30_000
_ROWS_A_SECOND = 1000
"""The rows that the test may use for each second of the time limit."""
_MOST_COLUMNS = 20
_MOST_CLASSES = 10
_BLOCKS = 5
_FOLDS = 2
"""The rows are cut into blocks of time, of which the latest are each scored by a model of all before it."""
_LEAST_ERRORS = 1.5
"""The standard errors by which the date must lower the loss."""
_LONGEST_HARMLESS_CYCLE = 7
"""The weekday and the hour repeat so often that they cannot stand for a period, and are not tested."""


def with_idle_dates(schema: Schema, data: Dataset, name: str, seconds: float) -> Schema:
    """Return the schema with those parts of the time column `name` marked idle that do not pay on later rows.

    The time itself is tested, and apart from it the slow cycles, such as the month.
    """
    field = next((each for each in schema.fields if each.name == name), None)
    if field is None or field.levels or len(data) < _FEWEST_ROWS or data.classes > _MOST_CLASSES:
        return schema
    places = dict(zip(field.parts or (TIME,), schema.places_of([name]).tolist(), strict=True))
    slow_cycles = [part for part in places if CYCLES.get(part, 0) > _LONGEST_HARMLESS_CYCLE]
    tested = [parts for parts in ([TIME], slow_cycles) if parts]
    rng = np.random.default_rng(0)
    own = sorted(place for part, place in places.items() if part != TIME and part not in slow_cycles)
    others = [place for place in rng.permutation(len(data.columns)).tolist() if place not in places.values()]
    if not others:
        return schema
    size = int(np.clip(_ROWS_A_SECOND * seconds, 10 * _FEWEST_ROWS, _MOST_ROWS))
    sample = data.take(np.sort(rng.permutation(len(data))[:size]))
    assert sample.times is not None
    folds = forward_folds(sample.times, sample.groups, _BLOCKS - 1, 0, sample.label_window)[:_FOLDS]
    if not folds:
        return schema

    usual = own + others[:_MOST_COLUMNS]
    without = _losses(sample, folds, usual)
    idle: list[str] = []
    for parts in tested:
        gains = without - _losses(sample, folds, usual + [places[part] for part in parts])
        if gains.mean() <= _LEAST_ERRORS * gains.std() / np.sqrt(len(gains)):
            idle += parts
    fields = tuple(replace(each, idle_parts=tuple(idle)) if each is field else each for each in schema.fields)
    return replace(schema, fields=fields)


def _losses(data: Dataset, folds: list[Split], places: list[int]) -> np.ndarray:
    """Return the weighted loss of each held-out row under a small booster that sees only these columns."""
    columns = tuple(replace(data.columns[place], calendar=None) for place in places)
    narrow = replace(data, values=data.values[:, places], columns=columns, times=None, label_window=0.0)
    template = concrete(parse(_BOOSTER), narrow.shape, np.random.default_rng(0))
    losses = []
    with one_thread():
        for train, scored in folds:
            predictions = FitContext().fit_child(template, narrow.take(train)).predict(narrow.values[scored])
            losses.append(data.loss.per_row(data.target[scored], predictions) * data.row_weights[scored])
    return np.concatenate(losses)
