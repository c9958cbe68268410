"""Computes feature expressions on the training rows, caching the subexpressions that they share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from game.anonymity import shared_levels
from game.codes import renumbered
from game.context import FitContext, derived_seed
from game.cross_fitting import CrossFitting
from game.dataset import Dataset
from game.errors import InputError
from game.evaluation.columns import Columns
from game.evaluation.series import OwnHistory
from game.evaluation.sums import Key, LevelSums, OthersSums, SourceRows
from game.expressions.algebra import rewritten
from game.expressions.expression import COLUMN, CONSTANT, CROSS, Expression, column, constant
from game.expressions.primitives import PRIMITIVES
from game.fitted.series import Window

SMOOTHING = 5.0
"""The default weight, in rows, of the overall mean in a target encoding."""
OUTCOME = "outcome"
"""The name of the internal operation that gives one column of the target matrix."""
CODE = "code"
"""The name of the internal operation that gives the integer code of a grouping key's level."""
RECODED = "recoded"
"""The name of the internal operation that translates one categorical column into another's codes."""
TABULATED = "tabulated"
"""The name of the internal operation that looks up a grouping key's level in a table from a learner."""
PAST = "past"
"""The name of the internal operation that averages over a `Window` of a series' past."""
_TARGET_FOLDS = 10
_PERIODS = 16
MOST_ENCODED_CLASSES = 8
_ROWS_FOR_SPREADS = 120
_CACHE_CELLS = 3_000_000


def is_worth_rounding(cells: np.ndarray) -> bool:
    """Return whether a numeric grouping key should be rounded to float32 before its values are matched.

    Rounding makes float32 and float64 inputs fall in the same group. It is skipped for whole numbers that
    float32 holds exactly, and where it would overflow or merge different values.
    """
    values = np.unique(cells[~np.isnan(cells)])
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    # Values that differ only by float64's rounding, such as 0.3 and 0.1 + 0.2, may become one.
    merged = (rounded[1:] == rounded[:-1]) & (np.diff(values) > 1e-14 * np.abs(values[1:]))
    is_exact = (rounded == values.round()).all() and (rounded == values).all()
    return bool(np.isfinite(rounded).all() and not (is_exact or merged.any()))


class Evaluator:
    """Computes the values of feature expressions on a training table, and the lookup tables for new rows.

    Group statistics and target encodings are cross-fitted: a training row's value comes from other rows only.
    Callers should silence NumPy's floating-point warnings, since NaN and infinity are valid results.
    """

    def __init__(self, data: Dataset, context: FitContext, smoothing: float = SMOOTHING) -> None:
        self.data = data
        self.columns = Columns(data.columns)
        self.part = self.columns.part
        self.sources = self.columns.sources
        # The draws depend on the rows alone, so a feature is the same beside any others.
        self._context = replace(context, seed=derived_seed(context.run_seed, data.row_key))
        self._smoothing = smoothing * data.rows_per_event
        self._values: dict[str, Any] = {}
        self._learned: dict[tuple[str, str], Any] = {}
        self._keys: dict[str, Key] = {}
        self._tables: list[np.ndarray] = []
        self._spreads: dict[str, float] = {}
        self._room = max(16, _CACHE_CELLS // max(1, len(data)))

    def outputs(self, expression: Expression) -> list[tuple[int, Expression]]:
        """Return the columns that an expression produces, each as a pair of a class code and an expression.

        A target encoding gives a column for each of the commonest classes of a multiclass target. Anything else
        gives one column, with the class code -1.
        """
        if "target(" not in expression.text or all(part.name != "target" for part in expression.walk()):
            return [(-1, expression)]
        if self.data.classes <= 2:
            return [(-1, _about(expression, self.data.classes // 2))]
        commonest = np.sort(np.argsort(-self.data.prior, kind="stable")[:MOST_ENCODED_CLASSES])
        return [(code, _about(expression, code)) for code in commonest.tolist()]

    def values(self, expression: Expression) -> np.ndarray:
        values = self._value(expression)
        return values if np.ndim(values) else np.full(len(self.data), values)

    def _value(self, expression: Expression) -> Any:
        values = self._values.get(expression.text)
        if values is None:
            if len(self._values) > self._room:
                self._values.clear()
            values = self._values[expression.text] = self._computed(expression)
        return values

    def _computed(self, expression: Expression) -> Any:
        name = expression.name
        if name == CONSTANT:
            return np.float64(expression.value)
        if name == COLUMN:
            return np.ascontiguousarray(self.data.values[:, self.columns.places[str(expression.value)]], float)
        if name == OUTCOME:
            return self.data.target_matrix[:, int(expression.operands[0].value)].astype(float)
        if name in (CODE, RECODED, TABULATED):
            return self.table(expression)[self.key(expression.operands[-1]).codes]
        if name == PAST:
            return self.history.of_rows(window_of(expression))
        if expanded := self.expanded(expression):
            return self._value(expanded)
        if compute := PRIMITIVES[name].compute:
            return compute(*map(self._value, expression.operands))
        return self._kept("others", expression, lambda: self._statistic(expression, OthersSums))

    def expanded(self, expression: Expression) -> Expression | None:
        """Return an equivalent expression in simpler operations, or None if this one is computed directly."""
        name = expression.name
        operands = expression.operands
        if name == "equal" and all(self.columns.type_of(each) == "key" for each in operands):
            return Expression(
                name, Expression(RECODED, operands[0], operands[0]), Expression(RECODED, *operands)
            )
        expand = PRIMITIVES[name].expand if name in PRIMITIVES else None
        if expand:
            return self._kept("expanded", expression, lambda: expand(self, *operands))
        return None

    def edges(self, operand: Expression, bins: int) -> list[float]:
        """Return the edges that split the training values of `operand` into up to `bins` quantile bins."""
        values = self.values(operand)
        ordered = np.sort(values[np.isfinite(values) & (self.data.row_weights > 0)])
        if not len(ordered):
            return [0.0]
        # Each edge lies between two values, so that it discloses no row's own value.
        below = np.unique(ordered[np.arange(1, bins) * (len(ordered) - 1) // bins])
        above = ordered[np.minimum(ordered.searchsorted(below, "right"), len(ordered) - 1)]
        return (below / 2 + above / 2).tolist()

    def spread(self, expression: Expression) -> float:
        """Return a rough scale of an expression: the range of the middle 75% of its first values.

        If that is zero, their whole range is used, and 1 for a constant.
        """
        spread = self._spreads.get(expression.text)
        if spread is None:
            ordered = np.sort(self.values(expression)[:_ROWS_FOR_SPREADS])
            known = int(ordered.searchsorted(np.inf))
            low, high = known // 8, known * 7 // 8
            if not ordered[low] < ordered[high]:
                low, high = 0, known - 1
            spread = float(ordered[high] - ordered[low])
            spread = self._spreads[expression.text] = spread if 1e-100 < spread < 1e100 else 1.0
        return spread

    def key(self, expression: Expression) -> Key:
        """Return the training rows grouped by the values of an expression, or by a cross of several."""
        if expression.name == CROSS:
            return self._kept("key", expression, lambda: self._key(expression))
        if expression.text not in self._keys:
            self._keys[expression.text] = self._key(expression)
        return self._keys[expression.text]

    def key_source(self, expression: Expression) -> Expression:
        """Return a numeric expression whose value identifies a row's group under this grouping key."""
        if expression.name == CROSS:
            first, last = _halves(expression)
            shifted = Expression("multiply", Expression(CODE, first), constant(len(self.key(last).levels)))
            return Expression("add", shifted, Expression(CODE, last))
        is_exact = expression.name == "bins" or not is_worth_rounding(self.values(expression))
        return expression if is_exact else Expression("single", expression)

    def _key(self, expression: Expression) -> Key:
        """Group the training rows by the values of an expression, and find the groups that may be stored."""
        if expression.name == CROSS:
            first, last = map(self.key, _halves(expression))
            width = len(last.levels)
            levels, codes = renumbered(first.codes * width + last.codes, len(first.levels) * width)
        else:
            source = np.fmin(self.values(self.key_source(expression)), np.inf) + 0.0
            levels = np.unique(source)
            codes = levels.searchsorted(source)
        groups = None if self._context.keep_rows else self.data.groups
        return Key(
            levels.astype(float), codes, shared_levels(codes, len(levels), self._rows.is_distinct, groups)
        )

    def tabulated(self, key: Expression, table: np.ndarray) -> Expression:
        """Return an expression that looks up each level of `key` in `table`; unseen levels come last."""
        self._tables.append(table)
        return Expression(TABULATED, constant(len(self._tables) - 1), key)

    def table(self, expression: Expression) -> np.ndarray:
        """Return a group statistic's lookup table: a value per level of its key, then one for new levels."""
        key = self.key(expression.operands[-1])
        if expression.name == TABULATED:
            return self._tables[int(expression.operands[0].value)]
        if expression.name == CODE:
            return np.append(np.arange(len(key.levels), dtype=float), np.nan)
        if expression.name == RECODED:
            ours, theirs = (
                self.data.columns[self.columns.places[str(each.value)]] for each in expression.operands
            )
            codes = {label: code for code, label in enumerate(ours.labels or range(ours.levels))}
            recoded = dict(enumerate(codes.get(label, -1) for label in theirs.labels or range(theirs.levels)))
            found = [recoded.get(level, np.nan) for level in key.levels.tolist()]
            return np.append(np.where(key.is_stored, found, np.nan), np.nan)
        return self._statistic(expression, LevelSums)

    @property
    def time(self) -> Expression:
        assert self.columns.time
        return self.columns.time

    @cached_property
    def series(self) -> tuple[Expression, ...]:
        """The columns that identify a row's time series, or a constant if the table is one series."""
        return tuple(column(each.name) for each in self.data.columns if each.names_series) or (constant(0),)

    @cached_property
    def history(self) -> OwnHistory:
        return OwnHistory(self.data, self._context)

    def past(
        self, count: Expression, skipped: Expression, of_time: bool = False, by_season: bool = False
    ) -> Expression:
        """Return an expression for the mean target over `count` past periods of a row's series.

        The latest `skipped` periods are left out. With `of_time` the times are averaged in place of the
        targets, and with `by_season` only periods at the row's position in the seasonal cycle count.
        """
        if self.data.classes > 2:
            raise InputError(
                "A feature of a series' past needs a number or two classes as the target; drop it."
            )
        cycle = self.history.cycle if by_season else 1
        return Expression(PAST, count, skipped, constant(cycle), constant(of_time))

    @property
    def outcome(self) -> Expression:
        return Expression(OUTCOME, constant(self.data.classes // 2))

    def _statistic(self, expression: Expression, kind: type[LevelSums]) -> np.ndarray:
        """Return a group statistic: per level if `kind` is LevelSums, or per row if it is OthersSums."""
        *operands, keyed = expression.operands
        is_supervised = any(part.name == OUTCOME for each in operands for part in each.walk())
        rows = self._folded_rows if is_supervised else self._rows
        sums = self._kept(
            f"{kind.__name__} {is_supervised}", keyed, lambda: kind(self.key(keyed), rows, self._smoothing)
        )
        statistic = PRIMITIVES[expression.name].statistic
        assert statistic
        return statistic(sums, *map(self.values, operands))

    def _kept(self, what: str, expression: Expression, make: Callable[[], Any]) -> Any:
        """Return the cached result of `make` for this purpose and expression, computing it if necessary."""
        kept = self._learned.get((what, expression.text))
        if kept is None:
            if len(self._learned) > self._room:
                self._learned.clear()
            kept = self._learned[what, expression.text] = make()
        return kept

    @cached_property
    def _rows(self) -> SourceRows:
        data = self.data
        is_distinct = (data.row_weights if self._context.keep_rows else data.distinct_weights) > 0
        rule = CrossFitting.of(data, _PERIODS)
        return SourceRows(data.row_weights, self._context.stored_weights(data), is_distinct, rule)

    @cached_property
    def _folded_rows(self) -> SourceRows:
        return replace(self._rows, rule=self._rows.rule.in_folds(self.data, _TARGET_FOLDS, self._context.rng))


def window_of(past: Expression) -> Window:
    count, skipped, cycle, of_time = (int(each.value) for each in past.operands)
    return Window(count, skipped, cycle, bool(of_time))


def crossed(*keys: Expression) -> Expression:
    return Expression(CROSS, *keys) if len(keys) > 1 else keys[0]


def _halves(cross: Expression) -> tuple[Expression, Expression]:
    *others, last = cross.operands
    return crossed(*others), last


def _about(expression: Expression, output: int) -> Expression:
    """Return the expression with each `target(key)` turned into a smoothed group mean of one target column."""

    def change(part: Expression) -> Expression | None:
        if part.name != "target":
            return None
        return Expression("shrunk", Expression(OUTCOME, constant(output)), _about(part.operands[0], output))

    return rewritten(expression, change)
