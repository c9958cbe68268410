"""The forecasting nodes `Naive` and `Relative`.

`Naive` predicts a series' baseline: its last value, its last value in the same season, or a recent mean.
`Relative` has its child learn the change from that baseline.
"""

from dataclasses import replace

import numpy as np

from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.evaluator import Evaluator, crossed
from game.evaluation.program import fitted_step, training_values
from game.expressions.expression import Expression, constant
from game.fitted.base import Fitted
from game.fitted.composite import Piped, Relative
from game.fitted.linear import Constant
from game.fitted.series import HORIZONS_FOLLOWED
from game.fitted.steps import Picked
from game.node import Node
from game.parameters import Choice, Real
from game.tasks import REGRESSION
from game.template import Template

_NEAREST = 0.1
_CYCLES_FOR_A_GAP = 4
"""Where the last cycle lacks a row's season, the mean of that season in so many cycles stands in."""
_MOST_PERIODS = 32
_POINTS_A_PERIOD = 3
_ZERO = constant(0)


def _of(name: str, count: float) -> Expression:
    return Expression(name, constant(max(1, round(count))))


def _or(first: Expression, second: Expression) -> Expression:
    """Return an expression that equals `first`, or `second` where `first` is missing."""
    return Expression("sum", first, Expression("multiply", Expression("missing", first), second))


def _or_wider(narrow: Expression, wide: Expression) -> Expression:
    """Return `_or` of two windows, of which `wide` contains `narrow`. It is missing, and not 0, if both are."""
    return Expression("add", wide, Expression("sum", _ZERO, Expression("subtract", narrow, wide)))


class _Series:
    """Builds the expressions for a series' baseline and its lag features, as a template's parameters ask."""

    def __init__(self, template: Template, data: Dataset, context: FitContext) -> None:
        self.evaluator = evaluator = Evaluator(data, context)
        self._times = evaluator.values(evaluator.time)
        panel = evaluator.history.panel
        self._points = float(panel.ages(panel.latest())[:-1].mean())
        self._cycle = evaluator.history.cycle
        assert data.calendar
        self._horizon = data.calendar.span
        self._window = max(3, template["window"] * self._points)
        self.baseline = {
            "last": _of("lag", 1),
            "seasonal": _or_wider(_of("seasonal", 1), _of("seasonal", _CYCLES_FOR_A_GAP)),
            "mean": _of("recent", self._window),
        }[template["level"]]
        count = constant(round(self._window) if template["level"] == "mean" else 1)
        then = evaluator.past(count, _ZERO, of_time=True)
        if template["level"] == "seasonal":
            counts = constant(1), constant(_CYCLES_FOR_A_GAP)
            then = _or_wider(*(evaluator.past(each, _ZERO, of_time=True, by_season=True) for each in counts))
        self._lead = Expression("subtract", evaluator.time, then)

        if template["drift"]:
            # Over whole cycles, the season has no part in a slope.
            cycle = self._cycle
            slope = _of("trend", cycle * max(1, round(max(self._window, self._points / 10) / cycle)))
            ahead = Expression("multiply", constant(template["drift"] * self._horizon), self.factor(True))
            self.baseline = Expression(
                "add", self.baseline, Expression("sum", _ZERO, Expression("multiply", slope, ahead))
            )

    def served_baseline(self) -> Expression:
        """Return the expression for the baseline at prediction time.

        It falls back on the last value, and for a new series on the table's recent mean. A row that is not
        later than its series' training rows gets the series' mean target in that period.
        """
        evaluator = self.evaluator
        data = self.evaluator.data
        latest = (self._times >= np.quantile(self._times, 0.9)) * data.row_weights
        usual = constant(float(np.average(data.target, weights=latest if latest.any() else data.row_weights)))
        ahead = _or(self.baseline, _or(_of("lag", 1), usual))
        periods = constant(np.clip(self._points // _POINTS_A_PERIOD, 2, _MOST_PERIODS))
        key = crossed(*evaluator.series, Expression("bins", evaluator.time, periods))
        difference = Expression("subtract", Expression("mean", evaluator.outcome, key), ahead)
        is_earlier = Expression("subtract", constant(1), self._is_later)
        return Expression("sum", ahead, Expression("multiply", is_earlier, difference))

    @property
    def _is_later(self) -> Expression:
        return Expression("greater", _of("since", 1), _ZERO)

    def factor(self, follows_trend: bool) -> Expression:
        """Return the expression by which the child's predicted change is multiplied.

        It is 1, or with `follows_trend` the number of forecast horizons since the time of the baseline.
        """
        if not follows_trend:
            return constant(1)
        horizons = Expression(
            "min", Expression("divide", self._lead, constant(self._horizon)), constant(HORIZONS_FOLLOWED)
        )
        return Expression("sum", _ZERO, Expression("multiply", self._is_later, horizons))

    def features(self) -> list[Expression]:
        """Return the child's extra features: recent values less the baseline, trends, and the lead time."""
        cycle = self._cycle if self._cycle > 1 else self._window
        others = [
            _of("lag", 1),
            _of("recent", 3),
            _of("recent", cycle),
            _of("recent", 3 * cycle),
            _of("seasonal", 2),
        ]
        differences = [Expression("subtract", each, self.baseline) for each in others if each != self.baseline]
        trends = [_of("trend", count) for count in (cycle, 2 * cycle, self._points / 4)]
        furthest = constant(HORIZONS_FOLLOWED * self._horizon)
        return [
            *dict.fromkeys([*differences, *trends]),
            Expression("max", _ZERO, Expression("min", _of("since", 1), furthest)),
        ]


def _fit_naive(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not data.shape.has_time:
        return Constant(data.prior)
    with np.errstate(all="ignore"):
        series = _Series(template, data, context)
        step = fitted_step(series.evaluator, [series.served_baseline(), _ZERO])
    return Piped(step, Relative(Constant(np.zeros(1)), len(data.columns)))


def _fit_relative(template: Template, data: Dataset, context: FitContext) -> Fitted:
    """Fit the child on each row's change from its series' baseline, with lag features as extra inputs."""
    if not data.shape.has_time:
        return context.fit_child(template.children[0], data)
    with np.errstate(all="ignore"):
        series = _Series(template, data, context)
        added = [series.served_baseline(), series.factor(template["trend"]), *series.features()]
        width = len(data.columns)
        step = fitted_step(series.evaluator, added)
        values = training_values(series.evaluator, added)
        values[:, width] = series.evaluator.values(series.baseline)
    wider = data.through(step, data.columns + tuple(map(Column, step.expressions)), values)

    def changes(rows: Dataset) -> dict[str, np.ndarray]:
        """Return the scaled change from the baseline as the target, with weights that undo the scaling."""
        baseline, factor = rows.values[:, width : width + 2].T
        factor = np.maximum(factor, _NEAREST)
        return {
            "target": (rows.target - baseline) / factor,
            "weights": rows.row_weights * factor**rows.loss.degree,
        }

    # A child that saw the time would learn each period's surprise, and carry the last one on for ever.
    kept = [
        place for place, each in enumerate(wider.columns) if not (each.calendar or width <= place < width + 2)
    ]
    picked = Picked(np.array(kept))
    known = wider.take(np.flatnonzero(~np.isnan(values[:, width])))
    child: Fitted = Constant(np.zeros(1))
    if known.row_weights.any():
        taught = known.changed(changes).through(picked, tuple(wider.columns[place] for place in kept))
        child = Piped(picked, context.fit_child(template.children[0], taught))
    return Piped(step, Relative(child, width))


_LEVEL = (
    Choice("level", ("last", "seasonal", "mean")),
    Real("window", 0.1, 0.02, 0.5, log=True, limits=(0, 1)),
    Real("drift", 0, 0, 1, limits=(0, 2)),
)
NAIVE = Node(
    "Naive",
    "A naive forecast: a series' last value, its value one season earlier, or its mean over the latest "
    "`window`. `drift` times the series' trend is added.",
    _fit_naive,
    tasks=(REGRESSION,),
    parameters=_LEVEL,
    cost=lambda template, shape, costs: 0.004 + 1e-6 * shape.rows,
    useful=lambda shape: shape.has_series,
    reads_time=True,
    chance=0.3,
    keeps_monotone=True,
)
RELATIVE = Node(
    "Relative",
    "Its child learns the target's difference from the `Naive` forecast, with lag features as extra inputs. "
    "With `trend`, it learns that difference per forecast horizon.",
    _fit_relative,
    kind="feature",
    tasks=(REGRESSION,),
    flexible=True,
    parameters=(*_LEVEL, Choice("trend", (False, True))),
    cost=lambda template, shape, costs: 0.01 + 3e-6 * shape.rows + costs[0],
    member_shape=lambda shape, slot: replace(
        shape.of_derived_target(-np.inf), numbers=shape.numbers + 8, has_time=False
    ),
    useful=lambda shape: shape.has_series,
    reads_time=True,
    chance=2,
    keeps_monotone=True,
)
