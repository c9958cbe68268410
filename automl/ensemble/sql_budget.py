"""The budget of a search under `exportable="sql"`: the size of the query, and so its time in a database."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from automl.ensemble.latency import Latency
from automl.ensemble.library import Library
from automl.tables.fields import Field
from automl.tables.schema import Schema
from evolution.features.downstream import downstream_of
from evolution.trial import Trial
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import fitted_step
from game.expressions.expression import Expression
from game.expressions.primitives import is_learned
from game.fitted.sql_size import BYTES_OF_A_SPLIT, bytes_of, sql_bytes
from game.program.graph import Graph
from game.program.tracing import Traced
from game.template import Template

MOST_SQL_BYTES = 1_900_000
"""The size that a search plans for. It leaves a margin to 2 MB, since sizes are estimated."""
QUANTILES_SHARE_OF_SQL = 0.35
_BYTES_PER_US = 20_000
"""DuckDB takes about a microsecond a row, on one core, for so many bytes of trees."""
SQL_PRICE = 6e-5
"""The share of the loss that a member must remove for each of those microseconds: 0.6% for the whole budget."""
_READING_BYTES = {"number": 1300, "duration": 1600, "category": 3500, "date": 12_000}
_BYTES_OF_A_LEVEL = 11
"""What a level takes beside its own text. One with spaces or signs is listed twice, as written and loosely."""
_LEAST_SHARE_FOR_MEMBERS = 0.25
"""The members keep this share of the budget even if reading a very wide table takes all of it."""
_GROWTH_OF_A_REFIT = 1.3
"""A fold's model is charged this many times its size, since a larger refit on all rows may replace it."""
_SHARE_FOR_TREES = 0.6
"""The share of the budget that the boosters of one template may take. Features and other members need room."""
_SHARE_FOR_FEATURES = 0.35
"""The share of the budget that the lookup tables of one template's features may take."""
_SHARE_FOR_A_TEMPLATE = 0.95 / _GROWTH_OF_A_REFIT
"""The share that its features and boosters may take together, which leaves room for a refit to grow."""
_MOST_MEASURED_ROWS = 50_000
_LEAST_DISTANCE = 15
"""A booster's rounds times its learning rate should be at least this, or it stops before it has converged."""
_HIGHEST_RATE = 0.3
_FEWEST_ROUNDS = 20


def bytes_for_members(schema: Schema) -> float:
    """Return the bytes that are left for the ensemble's members once the query has read the table's columns."""
    reading = sum(_READING_BYTES.get(field.kind, 0) for field in schema.fields)
    levels = sum(map(_bytes_of_levels, schema.fields))
    return max(MOST_SQL_BYTES - reading - levels, _LEAST_SHARE_FOR_MEMBERS * MOST_SQL_BYTES)


def _bytes_of_levels(field: Field) -> float:
    # SQLite pads a level to the length of its neighbours in the alphabet.
    length = np.quantile([len(level.encode(errors="replace")) for level in field.levels] or [0], 0.97)
    return sum(1 if level.isalnum() else 2 for level in field.levels) * (_BYTES_OF_A_LEVEL + float(length))


class _FeatureSizes:
    """Measures the bytes of SQL that a feature takes by itself, most of which are its lookup tables."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._bytes: dict[Expression, float] = {}

    @cached_property
    def _evaluator(self) -> Evaluator:
        sample = self._data.take(self._data.subsample(_MOST_MEASURED_ROWS, np.random.default_rng(0)))
        return Evaluator(sample, FitContext(0))

    def bytes_of(self, feature: Expression) -> float:
        if feature not in self._bytes:
            self._bytes[feature] = self._measured(feature) if is_learned(feature) else 0.0
        return self._bytes[feature]

    def _measured(self, feature: Expression) -> float:
        if not self._evaluator.columns.admits(feature):  # Its trial will fail, and say why.
            return 0.0
        rows: Any = Traced.input(Graph(), "rows", len(self._data.columns))
        widened: Any = fitted_step(self._evaluator, [feature]).transform(rows)
        size = bytes_of(widened.node)
        # More rows bring more levels, but far fewer than in proportion.
        return size * math.sqrt(len(self._data) / len(self._evaluator.data))


class SqlLatency(Latency):
    """Prices and limits each model by the microseconds that a database takes for it, going by its size.

    `own` is the latency outside a database. If that has a limit too, a model is charged for the limit of which
    it takes the larger share.
    """

    def __init__(self, library: Library, data: Dataset, most_bytes: float, own: Latency) -> None:
        super().__init__(library, most_bytes / _BYTES_PER_US)
        self._own = own
        self._columns = len(data.columns)
        self._shape = data.shape
        self._most_bytes = most_bytes
        self._features = _FeatureSizes(data.per_exposure)
        self._bytes: dict[tuple[int, int], float] = {}

    def row_us(self, trial: Trial, split: int) -> float:
        is_fold = split < len(self._library.schedule.splits)
        in_sql = self._sql_bytes(trial, split) * (_GROWTH_OF_A_REFIT if is_fold else 1) / _BYTES_PER_US
        if self._own.is_limited:
            return max(in_sql, self.limit * self._own.row_us(trial, split) / self._own.limit)
        return in_sql

    def excess(self, trial: Trial, split: int) -> str:
        if split < self._library.schedule.samples:  # Subsamples' models are many and small, so none is opened.
            return self._own.excess(trial, split)
        size = self._sql_bytes(trial, split)
        if size * _GROWTH_OF_A_REFIT > self.limit * _BYTES_PER_US:
            return "too large for SQL" if size == math.inf else f"too large for SQL, at {size / 1e6:.2g} MB"
        return self._own.excess(trial, split)

    def cut_down(self, template: Template) -> Template:
        """Return the template with no more features, and no more rounds, than the budget has room for.

        The features with the largest lookup tables go first. The boosters then share what is left.
        """
        features = sorted(template.features, key=self._features.bytes_of)
        sizes = [self._features.bytes_of(each) for each in features]
        while sum(sizes) > _SHARE_FOR_FEATURES * self._most_bytes:
            features.pop()
            sizes.pop()
        if len(features) < len(template.features):
            template = downstream_of(features, template)
        for_trees = min(
            _SHARE_FOR_TREES * self._most_bytes, _SHARE_FOR_A_TEMPLATE * self._most_bytes - sum(sizes)
        )
        return self._with_fewer_rounds(template, for_trees / BYTES_OF_A_SPLIT / max(1, _boosters_in(template)))

    def _with_fewer_rounds(self, template: Template, most_leaves: float) -> Template:
        if template.name != "GBM":
            children = tuple(self._with_fewer_rounds(child, most_leaves) for child in template.children)
            return replace(template, children=children)
        leaves = np.clip(self._shape.rows / template["min_leaf"], 2, template["leaves"])
        rounds = max(_FEWEST_ROUNDS, math.floor(most_leaves / (leaves * self._shape.scores)))
        if rounds >= template["rounds"]:
            return template
        least_rate = float(f"{min(_LEAST_DISTANCE / rounds, _HIGHEST_RATE):.2g}")
        return template.with_parameters(rounds=rounds, rate=max(template["rate"], least_rate))

    def _sql_bytes(self, trial: Trial, split: int) -> float:
        if (trial.number, split) not in self._bytes:
            model = self._library.store.get(trial.number, split)
            self._bytes[trial.number, split] = sql_bytes(model, self._columns)
        return self._bytes[trial.number, split]


def _boosters_in(template: Template) -> int:
    return (template.name == "GBM") + sum(map(_boosters_in, template.members))
