"""The classical forecasting methods, which fit each series by itself."""

from collections.abc import Callable, Sequence

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.series import can_forecast, floor_of, history_of
from game.fitted.base import Fitted
from game.fitted.linear import Constant
from game.fitted.series import Forecasts
from game.history.calendar import Calendar
from game.history.cycles import MOST_NESTED, cycles_of
from game.history.panel import Panel
from game.history.seasonal_smoothing import Seasons
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_LEAST_CYCLES = 1.5
"""The history must be this many cycles long for a season to be fitted."""
_LEAST_LONG_CYCLES = 4
"""With fewer repeats, a longer season is too noisy to take the place of the short one that it contains."""
_CYCLES_READ = 5
"""At least this many cycles are read, however few `periods` a template asks for."""
_MOST_PERIODS_FOR_CYCLES = 5000
_LEAST_NESTED_CYCLES = 3
"""`Seasons` needs fewer repeats, since it keeps the short season and can do without the long one."""
_NESTED_CYCLES_READ = 8


def _forecasts(method: str, setting: float, template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not can_forecast(data):
        return Constant(data.prior)
    index, panel = history_of(data, context)
    cycle = _cycle(template.get("season", "none"), panel, index.calendar)
    periods = max(template["periods"], min(_CYCLES_READ * cycle, _MOST_PERIODS_FOR_CYCLES))
    return Forecasts(method, setting, cycle, periods, floor_of(data), index).over(index, panel)


def _cycle(season: str, panel: Panel, calendar: Calendar) -> int:
    """Return the length of the season that is asked for, or of a shorter one if the history is too short."""
    lengths = [each.length for each in cycles_of(panel, calendar) if not each.unit]
    periods = min(panel.width, _MOST_PERIODS_FOR_CYCLES)
    if season == "second" and len(lengths) > 1 and _LEAST_LONG_CYCLES * lengths[1] <= periods:
        return lengths[1]
    if season != "none" and lengths and _LEAST_CYCLES * lengths[0] <= periods:
        return lengths[0]
    return 1


def _fit_smoothing(template: Template, data: Dataset, context: FitContext) -> Fitted:
    return _forecasts("smoothing", float(template["trend"]), template, data, context)


def _fit_seasons(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not can_forecast(data):
        return Constant(data.prior)
    index, panel = history_of(data, context)
    short, long = _nested_seasons(panel, index.calendar)
    periods = max(template["periods"], min(_NESTED_CYCLES_READ * long, _MOST_PERIODS_FOR_CYCLES))
    return Forecasts("seasons", float(short), long, periods, floor_of(data), index).over(index, panel)


def _nested_seasons(panel: Panel, calendar: Calendar) -> Seasons:
    """Return the first season, with a longer one if the history has enough repeats of that."""
    first = _cycle("first", panel, calendar)
    longest = min(MOST_NESTED * first, min(panel.width, _MOST_PERIODS_FOR_CYCLES) / _LEAST_NESTED_CYCLES)
    for length, unit in cycles_of(panel, calendar):
        if not unit and 1 < first < length <= longest and length % first == 0:
            return Seasons(first, length)
    return Seasons(1, first)


def _fit_theta(template: Template, data: Dataset, context: FitContext) -> Fitted:
    return _forecasts("theta", template["drift"], template, data, context)


def _fit_intermittent(template: Template, data: Dataset, context: FitContext) -> Fitted:
    return _forecasts("intermittent", float(data.loss.degree == 1), template, data, context)


def _cost(seconds_a_row: float) -> Callable[[Template, Shape, Sequence[float]], float]:
    return lambda template, shape, costs: 0.01 + seconds_a_row * shape.rows


_SEASON = Choice("season", ("first", "second", "none"))
_PERIODS = Integer("periods", 200, 20, 600, log=True, limits=(2, 100_000))
SMOOTHING = Node(
    "Smoothing",
    "Exponential smoothing of each series' latest `periods`, with a damped trend and an additive or a "
    "multiplicative season. Its variants are averaged by their AICc. The `second` season is a longer one.",
    _fit_smoothing,
    tasks=(REGRESSION,),
    parameters=(_SEASON, Choice("trend", (True, False)), _PERIODS),
    aliases=("ETS",),
    cost=_cost(1.2e-6),
    useful=lambda shape: shape.has_series,
    reads_time=True,
    chance=0.4,
    keeps_monotone=True,
)
SEASONS = Node(
    "Seasons",
    "Exponential smoothing of each series' level and of up to two seasons, such as the day and the week. It "
    "has no trend, resists outliers, and chooses its rates by their errors over the whole horizon.",
    _fit_seasons,
    tasks=(REGRESSION,),
    parameters=(_PERIODS,),
    cost=_cost(3e-6),
    useful=lambda shape: shape.has_series,
    reads_time=True,
    chance=0.2,
    keeps_monotone=True,
)
THETA = Node(
    "Theta",
    "The Theta method: simple exponential smoothing of each seasonally adjusted series, plus `drift` times its "
    "slope.",
    _fit_theta,
    tasks=(REGRESSION,),
    parameters=(_SEASON, Real("drift", 0.5, 0, 1, limits=(0, 2)), _PERIODS),
    cost=_cost(8e-7),
    useful=lambda shape: shape.has_series,
    reads_time=True,
    chance=0.3,
    keeps_monotone=True,
)
INTERMITTENT = Node(
    "Intermittent",
    "For series with many zeros: the smoothed chance of a demand times its smoothed size (TSB). Under absolute "
    "error, it is zero unless a demand is more likely than not.",
    _fit_intermittent,
    tasks=(REGRESSION,),
    parameters=(_PERIODS,),
    cost=_cost(6e-7),
    useful=lambda shape: shape.has_series and shape.lowest_target == 0,
    reads_time=True,
    chance=0.1,
    keeps_monotone=True,
)
