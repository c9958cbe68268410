"""A global forecasting model: one learner for all series, which reads each one's window on its own scale."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from game.fitted.base import Fitted, form
from game.fitted.series import HORIZONS_FOLLOWED, ByStep, Eras, Rows, SeriesIndex
from game.history.cycles import Cycle
from game.history.jumps import levelled
from game.history.panel import Origins, Panel
from game.history.summaries import Figures, Summaries
from game.program.calendar import remainder
from game.program.operations import fill, in_blocks, joined, take

LEVEL, SIZE, SPREAD, FIRST_INPUT = range(4)
"""The columns of `Readings.levels`. From `FIRST_INPUT` on, each input that is known ahead has two: its usual
value, and its effect on the series."""
SLOPES = 2
"""How many of the first columns of `Readings.changes` are slopes."""
_LARGEST_LOG = 300.0


class Readings(NamedTuple):
    """What is known of each row's series at its forecast origin, as matrices, which may be traced."""

    levels: Any
    changes: Any
    """Slopes, then differences from the level, all in the target's units."""
    traits: Any
    aligned: list[Any]
    """For each cycle, what it says about the row's period, in the target's units."""


@form("window_reader")
class Reader:
    """How a history is read. It holds nothing of any one series."""

    cycles: tuple[tuple[int, str], ...]
    log_unit: float
    """If it is above zero, the series are read as `log(1 + target / log_unit)`."""
    least_size: float
    """The size of a series that has only had zeros."""
    usual_spread: float
    """The spread over the size, for a series that is too short or too even to have a spread of its own."""
    known_ahead: tuple[int, ...]
    """The places of the inputs that are also read relative to their own past."""
    is_positive: tuple[bool, ...]
    """Whether each such input is divided by its usual value. Otherwise that is subtracted."""

    def summaries(self, index: SeriesIndex, panel: Panel) -> Summaries:
        if self.log_unit:
            panel = panel.with_target(self.transformed(panel.target))
        return Summaries(panel, index.calendar, tuple(Cycle(*each) for each in self.cycles))

    def transformed(self, target: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(target, 0) / self.log_unit) if self.log_unit else target

    def at_origins(
        self, summaries: Summaries, at: Origins, values: np.ndarray
    ) -> tuple[np.ndarray, Figures, Figures]:
        """Return the levels, the changes and the traits. `values` are the rows of the history."""
        level = np.nan_to_num(summaries.level(at))
        size = np.ones(len(level)) if self.log_unit else summaries.size(at)
        size = np.where(size > 0, size, self.least_size)
        spread = summaries.spread(at)
        spread = np.where(spread > 0, spread, self.usual_spread * size)
        traits = summaries.traits(at)
        traits["noise"] = np.log(spread / size)
        traits["size"] = level if self.log_unit else np.log(size)
        changes = summaries.slopes(at) | summaries.recent(at)
        of_inputs = []
        for number, place in enumerate(self.known_ahead):
            grid = summaries.panel.grid_of(values[:, place].astype(float))
            usual, effect = grid.mean(at, max(12, summaries.window)), summaries.effects(grid, at)
            of_inputs += [usual, effect]
            for count in (1, 4):
                own = self.relative(grid.mean(at, count), usual, number)
                traits[f"last {count} of input {place}"] = np.where(np.isfinite(own), own, 0)
            # With these a learner can take a past promotion out of the series' recent means.
            for count in (summaries.window, 4 * summaries.window, 12 * summaries.window):
                share = effect * (grid.mean(at, count) - usual)
                changes[f"share of input {place} in {count}"] = np.where(np.isfinite(share), share, 0)
        return np.column_stack([level, size, spread, *of_inputs]), changes, traits

    def relative(self, values: Any, usual: Any, number: int) -> Any:
        return values / np.maximum(usual, 1e-300) - 1 if self.is_positive[number] else values - usual


def matrix_of(figures: Figures) -> np.ndarray:
    """Return the figures side by side. They are differences or ratios, so single precision loses nothing."""
    limit = np.finfo(np.float32).max
    return np.clip(np.array(list(figures.values())), -limit, limit).astype(np.float32).T


@form("window_scaler")
class Scaler:
    """Turns readings into a learner's inputs, with the baseline and the scale of what it is to predict.

    The differences of a row are its slopes times its steps ahead, its other changes, and what its cycles say.
    """

    scale: int
    """The column of the levels by which differences are divided."""
    baseline: tuple[tuple[int, float], ...]
    """The baseline is the level plus these columns of the differences, each with its weight."""
    forecasts: tuple[int, ...]
    """The differences that are forecasts by themselves. The learner gets them less the baseline."""
    kept: tuple[int, ...]
    """The table's columns that the learner gets as they are."""
    by_step: bool
    """Whether the differences also come multiplied by the nearness of the origin, for a linear learner."""
    is_logged: bool
    limit: float
    """Scaled differences, and the learner's answers, are cut at this size."""
    ranges: np.ndarray | None = None
    """The least and the greatest value that the learner gets of each input, apart from the `kept` ones."""
    monotone: tuple[int, ...] = ()
    """The places of the inputs with a monotone effect. A series' own effect might have the opposite sign, so
    the learner does not get that."""

    def centre_and_scale(self, readings: Readings, steps: Any) -> tuple[Any, Any]:
        _, shift = self._differences(readings, steps)
        return readings.levels[:, [LEVEL]] + shift, readings.levels[:, [self.scale]]

    def _differences(self, readings: Readings, steps: Any) -> tuple[Any, Any]:
        changes = readings.changes.astype(float)
        drifts = changes[:, :SLOPES] * steps
        if self.is_logged:  # A straight line in logarithms is exponential growth, which seldom lasts.
            drifts = drifts / (1 + np.maximum(drifts, 0))
        parts = [drifts, changes[:, SLOPES:], *readings.aligned]
        differences = joined(parts, float)
        shift = steps * 0
        for column, weight in self.baseline:
            shift = shift + weight * differences[:, [column]]
        return differences, shift

    def inputs(self, reader: Reader, readings: Readings, steps: Any, values: Any, horizon: int) -> Any:
        """Return the kept columns, the relative inputs, the steps, the traits and the scaled differences."""
        differences, shift = self._differences(readings, steps)
        is_forecast = np.isin(np.arange(differences.shape[1]), self.forecasts).astype(float)
        relative, lifts = [], []
        for number, place in enumerate(reader.known_ahead):
            own = values[:, [place]].astype(float)
            usual, effect = (readings.levels[:, [FIRST_INPUT + 2 * number + each]] for each in (0, 1))
            relative.append(_finite(reader.relative(own, usual, number)))
            if place not in self.monotone:
                lifts.append(effect * _finite(own - usual))
        differences = joined([differences - shift * is_forecast, shift, *lifts], float)
        scaled = np.clip(differences / readings.levels[:, [self.scale]], -self.limit, self.limit)
        made = [*relative, steps, readings.traits, scaled]
        if self.by_step:
            made.append(scaled * (1 / (1 + (steps - 1) * (4 / horizon))))
        rounded = _rounded(joined(made, float))
        if self.ranges is not None:
            rounded = np.clip(rounded, self.ranges[0], self.ranges[1])
        return joined([values[:, list(self.kept)], rounded] if self.kept else [rounded], float)


@form("latest_windows")
class LatestWindows:
    """The readings of each series at its last known period. Models that read alike store them only once."""

    index: SeriesIndex
    levels: np.ndarray
    changes: np.ndarray
    traits: np.ndarray
    aligned: tuple[ByStep, ...]
    eras: Eras

    @staticmethod
    def of(
        reader: Reader, index: SeriesIndex, panel: Panel, summaries: Summaries, values: np.ndarray
    ) -> "LatestWindows":
        # Training examples are read as they were at their cut-offs, when a later jump was not known.
        season = summaries.even_cycles[0].length if summaries.even_cycles else 1
        steady = levelled(panel, season, values[:, list(reader.known_ahead)])
        if steady is not panel:
            summaries = reader.summaries(index, steady)
        levels, changes, traits = reader.at_origins(summaries, panel.latest(), values)
        aligned = []
        for cycle in summaries.cycles:
            at, steps = ByStep.questions(panel, cycle, index.calendar.horizon)
            table = np.ascontiguousarray(matrix_of(summaries.aligned(at, steps, cycle)))
            aligned.append(ByStep.of(table, panel, cycle, holds_differences=True))
        eras = Eras.of(panel, season)
        tables = [np.ascontiguousarray(matrix_of(each)) for each in (changes, traits)]
        return LatestWindows(index, levels, tables[0], tables[1], tuple(aligned), eras)

    def readings(self, series: Any, steps: Any) -> Readings:
        levels, changes, traits = (take(series, each) for each in (self.levels, self.changes, self.traits))
        return Readings(levels, changes, traits, [table.at(series, steps) for table in self.aligned])


@form("windowed")
class Windowed:
    """Predicts `centre + scale * model(inputs)`, or with `is_ratio` the baseline times the model's answer."""

    reader: Reader
    scaler: Scaler
    latest: LatestWindows
    model: Fitted
    is_ratio: bool
    lowest: float

    def with_history(self, rows: Rows) -> "Windowed":
        index, panel = self.latest.index.over(rows)
        with np.errstate(all="ignore"):
            latest = LatestWindows.of(
                self.reader, index, panel, self.reader.summaries(index, panel), rows.values
            )
        return replace(self, latest=latest)

    def predict(self, values: Any) -> Any:
        return in_blocks(self._forecasts, values, width=1, cells=20_000)

    def _forecasts(self, values: Any) -> Any:
        series, true_steps = self.latest.index.locate(values)
        horizon = self.latest.index.calendar.horizon
        steps = np.minimum(true_steps, HORIZONS_FOLLOWED * horizon)
        steps = np.where(steps < 1, remainder(steps - 1, min(horizon, self.latest.eras.length)) + 1, steps)
        readings = self.latest.readings(series, true_steps)
        centre, scale = self.scaler.centre_and_scale(readings, steps)
        answers = self.model.predict(self.scaler.inputs(self.reader, readings, steps, values, horizon))
        if self.is_ratio:
            forecasts = exponential(centre, self.reader.log_unit) * np.minimum(answers, self.scaler.limit)
        else:
            forecasts = centre + scale * np.clip(answers, -self.scaler.limit, self.scaler.limit)
            if self.reader.log_unit:
                forecasts = exponential(forecasts, self.reader.log_unit) - self.reader.log_unit
        return np.maximum(self.latest.eras.moved(forecasts, series, true_steps), self.lowest)


def _finite(values: Any) -> Any:
    return np.clip(fill(values, 0.0), -1e30, 1e30)


def _rounded(values: Any) -> Any:
    """Round to 16 significant bits, by Veltkamp's splitting.

    Values that differ only by rounding errors become equal. A tree would split between them, and an encoder
    would take their tiny spread for the column's scale.
    """
    spread_out = values * (2.0**37 + 1)
    return spread_out - (spread_out - values)


def exponential(logarithms: Any, unit: float) -> Any:
    return unit * np.exp(np.clip(logarithms, -_LARGEST_LOG, _LARGEST_LOG))
