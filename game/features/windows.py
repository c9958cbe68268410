"""The nodes `Windows` and `Ratios`, which train one learner on the scaled windows of all series.

This is a global model with the direct strategy: the steps ahead are an input. See Montero-Manso and Hyndman,
"Principles and algorithms for forecasting groups of time series" (2021).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Column, Dataset, number_columns
from game.evaluation.series import can_forecast, floor_of, history_of
from game.features.examples import Examples, drawn_examples, loss_weights, stopping_groups, without_lone_jumps
from game.fitted.base import Fitted, unstopped
from game.fitted.series import HORIZONS_FOLLOWED
from game.fitted.windowed import (
    SIZE,
    SPREAD,
    LatestWindows,
    Reader,
    Readings,
    Scaler,
    Windowed,
    exponential,
    matrix_of,
)
from game.history.calendar import DAYS_A_YEAR, Calendar
from game.history.cycles import cycles_of
from game.history.panel import Panel
from game.history.summaries import Summaries
from game.losses import Loss
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_USUAL_EXAMPLES = 20_000
_ROWS_FOR_MORE_EXAMPLES = 300_000
"""In a table with more rows than this, the examples grow in proportion."""
_MOST_EXAMPLES = 300_000
_FEWEST_EXAMPLES = 5
_MOST_KNOWN_AHEAD = 6
"""So many inputs are also read against their own past. They are ranked on `_ROWS_FOR_RANKING` rows."""
_ROWS_FOR_RANKING = 20_000
_LEAST_LIMIT = 5.0
"""Scaled targets and inputs are cut at twice the size of nearly all targets, but never below this."""
_MARGIN = 0.2
"""At prediction time, an input may leave its range among the examples by this share of that range."""
_USUAL_WIDTH = 45
"""About how many columns the windows add, for the estimate of a child's cost."""
_LEVELS_OF_PART = {"month": 13, "weekday": 7}
_DAYS_FOR_PART = {
    "month": 2 * DAYS_A_YEAR,
    "day": DAYS_A_YEAR,
    "days to month end": 180,
    "days to quarter end": 540,
}
"""The history that a part of the date needs. With less, a learner would only use it to tell the date."""


def _fit(template: Template, data: Dataset, context: FitContext, is_ratio: bool) -> Fitted:
    if not can_forecast(data):
        return context.fit_child(template.children[0], data)
    index, panel = history_of(data, context)
    horizon = index.calendar.horizon
    count = _example_count(template, len(data))
    examples = drawn_examples(panel, horizon, count, template["half_life"], context.rng)
    if len(examples.rows) < _FEWEST_EXAMPLES:
        return context.fit_child(template.children[0], data)
    is_logged = (is_ratio or template["log"]) and data.shape.lowest_target >= 0
    is_ratio = is_ratio and is_logged
    with np.errstate(all="ignore"):
        reader = _reader(data, panel, index.calendar, is_logged)
        summaries = reader.summaries(index, panel)
        reader = _with_usual_scales(reader, summaries)
        inputs = data.values[:, list(reader.known_ahead)]
        examples = without_lone_jumps(examples, summaries.panel, summaries.window, inputs)
        scaler, taught = _training_set(template, data, reader, summaries, examples, is_ratio)
        latest = LatestWindows.of(reader, index, panel, summaries, data.values)
    # The child never sees the caller's eval set. Its rows share one origin and err together, so stopping on
    # some of them would still make the loss on the others optimistic.
    taught = replace(taught, groups=stopping_groups(panel, examples, horizon, template["stop_on"] == "series"))
    child = unstopped(context.fit_child(template.children[0], taught))
    return Windowed(reader, scaler, latest, child, is_ratio, floor_of(data))


def _example_count(template: Template, rows: int) -> int:
    grown = min(_MOST_EXAMPLES, template["examples"] * rows / _ROWS_FOR_MORE_EXAMPLES)
    return int(max(template["examples"], grown))


def _reader(data: Dataset, panel: Panel, calendar: Calendar, is_logged: bool) -> Reader:
    log_unit = 0.0
    if is_logged:
        positive = data.target[data.target > 0]
        # Zeros lie about as far below the small values as those below the usual ones. Without zeros, the unit
        # is too small to matter.
        has_zeros = len(positive) < len(data)
        log_unit = float(np.quantile(positive, 0.05)) if has_zeros else float(positive.min()) / 100
    known_ahead = _inputs_known_ahead(data, panel)
    is_positive = [
        not (data.columns[place].levels or (data.values[:, place] <= 0).any()) for place in known_ahead
    ]
    return Reader(cycles_of(panel, calendar), log_unit, 1.0, 1.0, tuple(known_ahead), tuple(is_positive))


def _with_usual_scales(reader: Reader, summaries: Summaries) -> Reader:
    """Return the reader with the scales for series that have none of their own, taken from the others."""
    latest = summaries.panel.latest()
    sizes = np.ones(len(latest.series)) if reader.log_unit else summaries.size(latest)
    shares = summaries.spread(latest) / sizes
    least_size = float(np.quantile(sizes[sizes > 0], 0.1)) if (sizes > 0).any() else 1.0
    usual_spread = float(np.median(shares[shares > 0])) if (shares > 0).any() else 0.1
    return replace(reader, least_size=least_size, usual_spread=usual_spread)


def _inputs_known_ahead(data: Dataset, panel: Panel) -> list[int]:
    """Return the places of the numbers and flags that move most closely with the target within a series."""
    places = [
        place
        for place, each in enumerate(data.columns)
        if each.levels <= 3 and not (each.source or each.calendar or each.names_series)
    ]
    rows = panel.events.rows
    follows = np.flatnonzero(panel.series[rows[1:]] == panel.series[rows[:-1]])
    follows = follows[:: len(follows) // _ROWS_FOR_RANKING + 1]
    earlier, later = rows[follows], rows[follows + 1]
    target_moves = np.sign(data.target[later] - data.target[earlier])
    closeness = {}
    for place in places:
        moves = np.nan_to_num(np.sign(data.values[later, place] - data.values[earlier, place]))
        if moves.any():
            closeness[place] = abs(moves @ target_moves) / np.sqrt(moves @ moves)
    return sorted(sorted(closeness, key=lambda place: -closeness[place])[:_MOST_KNOWN_AHEAD])


def _kept_places(data: Dataset, panel: Panel) -> tuple[int, ...]:
    """Return the columns that the child reads as they are.

    It does not get the time, from which it would learn each period's surprise and carry the last one on. Nor
    does it get a lone column that names the series, since their windows describe them better.
    """
    assert data.calendar and data.time_place is not None
    time = data.columns[data.time_place]
    days = panel.width * data.calendar.period_length

    def is_kept(column: Column) -> bool:
        if column.calendar or column.is_idle:
            return False
        if column.names_series:
            return len(data.series_places) > 1
        is_part_of_time = bool(column.source) and column.source == time.source
        return not is_part_of_time or days >= _DAYS_FOR_PART.get(column.part, 0)

    return tuple(place for place, column in enumerate(data.columns) if is_kept(column))


def _baseline(kind: str, summaries: Summaries) -> dict[str, float]:
    """Return the weight in the baseline of each difference from the level, by its name."""
    if kind == "mean":
        return {}
    # Half of the long slope is the drift of the Theta method.
    if not summaries.even_cycles:
        return {"lag 1": 1.0} | ({"long slope": 0.5} if kind == "smoothed" else {})
    latest = summaries.panel.latest()
    # A longer cycle has the shorter ones in it, but fewer repeats to average over.
    lengths = [each.length for each in summaries.even_cycles]
    candidates = lengths[:1] + [each for each in lengths[1:] if 3 * each <= summaries.panel.width]
    length = max(candidates, key=lambda each: summaries.strength(latest, each).mean())
    if kind == "seasonal":
        return {f"seasonal lag of {length}": 1.0}
    if kind == "last":
        return {f"last without {length}": 1.0, f"profile of {length}": 1.0}
    return {f"latest without {length}": 0.7, f"profile of {length}": 1.0, "long slope": 0.5}


def _training_set(
    template: Template, data: Dataset, reader: Reader, summaries: Summaries, examples: Examples, is_ratio: bool
) -> tuple[Scaler, Dataset]:
    """Return the scaler for these examples, and the examples as the child learns from them."""
    assert data.calendar
    horizon = data.calendar.horizon
    levels, changes, traits = reader.at_origins(summaries, examples.origins, data.values)
    aligned = [summaries.aligned(examples.origins, examples.steps, cycle) for cycle in summaries.cycles]
    readings = Readings(levels, matrix_of(changes), matrix_of(traits), [matrix_of(each) for each in aligned])
    names = [name for figures in (changes, *aligned) for name in figures]
    scaler = Scaler(
        SPREAD if template.get("scale", "size") == "spread" else SIZE,
        tuple(
            (names.index(name), weight) for name, weight in _baseline(template["baseline"], summaries).items()
        ),
        tuple(place for place, name in enumerate(names) if name.startswith("seasonal")),
        _kept_places(data, summaries.panel),
        template["by_step"],
        is_logged=bool(reader.log_unit),
        limit=np.inf,
        monotone=tuple(place for place in reader.known_ahead if data.columns[place].direction),
    )

    # The child's target is the actual value less the baseline and over the scale, or else over the baseline.
    steps = np.minimum(examples.steps, HORIZONS_FOLLOWED * horizon)[:, None].astype(float)
    centres, scales = (each[:, 0] for each in scaler.centre_and_scale(readings, steps))
    actual = data.target[examples.rows]
    target = (reader.transformed(actual) - centres) / scales
    if reader.log_unit:  # The examples' weights need both in the target's own units.
        centres = exponential(centres, reader.log_unit)
        scales = scales * centres
    if is_ratio:
        target = actual / centres
    limit = max(_LEAST_LIMIT, 2 * float(np.quantile(np.abs(target), 0.999)))
    scaler = replace(scaler, limit=limit)

    values = scaler.inputs(reader, readings, steps, data.values[examples.rows], horizon)
    scaler = replace(scaler, ranges=_widened_ranges(values[:, len(scaler.kept) :]))
    columns = [_for_child(data.columns[place]) for place in scaler.kept]
    columns += [
        Column(f"{data.columns[place].name} against its past", direction=data.columns[place].direction)
        for place in reader.known_ahead
    ]
    columns += number_columns("window", values.shape[1] - len(columns))
    return scaler, Dataset(
        values,
        tuple(columns),
        np.clip(target, -limit, limit),
        weights=loss_weights(data.loss, centres, scales, examples, template["emphasis"]),
        row_key=data.row_key,
        keep_rows=data.keep_rows,
        objective=_child_loss(data.loss, is_ratio),
    )


def _widened_ranges(inputs: np.ndarray) -> np.ndarray:
    """Return the limits of each input at prediction time.

    In a short history, an input may hardly vary among the examples and yet differ at the latest origin. A
    linear learner would multiply that difference by a large weight.
    """
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    return np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])


def _for_child(column: Column) -> Column:
    """Months and weekdays become categories, so that any learner can find a season that the series share."""
    levels = column.levels if column.direction else _LEVELS_OF_PART.get(column.part, column.levels)
    return replace(column, names_series=False, levels=levels)


def _child_loss(loss: Loss, is_ratio: bool) -> Loss:
    """A ratio is not negative, so a deviance can still be its loss."""
    return loss if is_ratio and loss.link == "log" else loss.for_derived_target


def _child_shape(shape: Shape, slot: int, is_ratio: bool) -> Shape:
    if not shape.has_time:
        return shape
    is_ratio = is_ratio and shape.lowest_target >= 0
    return replace(
        shape,
        rows=_USUAL_EXAMPLES,
        numbers=shape.numbers + _USUAL_WIDTH,
        has_time=False,
        is_panel=False,
        lowest_target=(1.0 if shape.lowest_target else 0.0) if is_ratio else -np.inf,
        objective=_child_loss(shape.loss, is_ratio),
    )


def _cost(template: Template, shape: Shape, costs: Sequence[float]) -> float:
    examples = min(_example_count(template, shape.rows), 20 * shape.rows)
    return 0.02 + 1.2e-6 * shape.rows + 4e-6 * examples + costs[0] * examples / _USUAL_EXAMPLES


_DRAWING = (
    Choice("baseline", ("smoothed", "mean", "last", "seasonal")),
    Integer("examples", _USUAL_EXAMPLES, 5000, 100_000, log=True, limits=(10, 10_000_000), effort=1),
    Real("half_life", 0.5, 0.1, 2, log=True, limits=(1e-3, 1e9)),
    Real("emphasis", 1, 0, 1, limits=(0, 1)),
    Choice("stop_on", ("series", "periods"), influence=0.5),
    Choice("by_step", (False, True), influence=0.3),
)
WINDOWS = Node(
    "Windows",
    "One model for all series. Its child learns the target less a `baseline` forecast, over the series' own "
    "`scale`, from `examples` that are drawn over cut-offs and steps ahead. It reads scaled lags, seasons and "
    "slopes, and the other inputs. With `log`, it works on logarithms.",
    partial(_fit, is_ratio=False),
    kind="feature",
    tasks=(REGRESSION,),
    flexible=True,
    parameters=(Choice("scale", ("spread", "size")), Choice("log", (False, True)), *_DRAWING),
    cost=_cost,
    member_shape=partial(_child_shape, is_ratio=False),
    useful=lambda shape: shape.has_series and not shape.loss.quantiles,
    reads_time=True,
    chance=3,
    keeps_monotone=True,
    fits_quantiles=True,
)
RATIOS = Node(
    "Ratios",
    "Like `Windows` on logarithms, but its child learns the target over the baseline. So it predicts a mean, "
    "and may use a deviance. It needs a target that is never negative, and is `Windows` for any other.",
    partial(_fit, is_ratio=True),
    kind="feature",
    tasks=(REGRESSION,),
    flexible=True,
    parameters=_DRAWING,
    cost=_cost,
    member_shape=partial(_child_shape, is_ratio=True),
    useful=lambda shape: shape.has_series and shape.lowest_target >= 0 and not shape.loss.quantiles,
    reads_time=True,
    keeps_monotone=True,
    fits_quantiles=True,
)
