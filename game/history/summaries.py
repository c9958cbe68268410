"""What a global model reads of a series at a forecast origin: its level, its latest changes, and its seasons.

Every figure comes from windows that end at the origin or before it. Most are differences from the series'
level, in the target's units, and are zero where the history is too short to give them.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from game.history.calendar import DAYS_A_YEAR, Calendar
from game.history.cycles import MOST_NESTED, Cycle
from game.history.input_effects import own_effects
from game.history.panel import Grid, Origins, Panel
from game.history.profiles import Profile, cycle_median, known_median, middle

Figures = dict[str, np.ndarray]
_LEAST_LAGS, _MOST_LAGS = 5, 8
_FEW_CYCLES, _MANY_CYCLES = 3, 10
"""How many cycles the quick and the steady seasonal profile average over."""
_LEAST_AGE_FOR_SPREAD = 4
_CYCLES_IN_MEDIAN = 7
_LAGS_IN_MEDIAN = 7
"""So many periods, spread over the latest window, are compared with their earlier cycles."""
_ERROR_LIMITS = (0.02, 20.0)
"""The least and the greatest error of a simple rule, as a share of the series' spread."""
_LONGEST_LAG_FOR_EFFECTS = 48
"""An input's effect is measured between successive cycles if they are this short, or else between periods."""


class Summaries:
    """Computes the figures of one panel, alike for training examples and for the latest origins."""

    def __init__(self, panel: Panel, calendar: Calendar, cycles: tuple[Cycle, ...]) -> None:
        self.panel = panel
        self.cycles = cycles
        self._calendar = calendar
        self._targets = panel.targets
        self.even_cycles = [each for each in cycles if not each.unit]
        self._season = self.even_cycles[0].length if self.even_cycles else 1
        self.window = max(3, self._season)
        """The periods over which a series' level is taken. They are one cycle, so the season cancels out."""
        self._quick_lengths = [each.length for each in self.even_cycles if self._is_quick(each)]
        self._strengths: dict[tuple[int, int], tuple[Origins, np.ndarray]] = {}

    def _is_quick(self, cycle: Cycle) -> bool:
        """Return whether the cycle is the shortest or a week of days. A year of days repeats too seldom."""
        return cycle.length <= MOST_NESTED * self._season

    def level(self, at: Origins) -> np.ndarray:
        return self._targets.mean(at, self.window)

    def size(self, at: Origins) -> np.ndarray:
        """Return the mean absolute target, of recent periods above all. It is zero only if all targets are."""
        counts_and_shares = (self.window, 0.6), (3 * self.window, 0.35), (self.panel.width, 0.05)
        return np.sum([share * self._magnitudes.mean(at, count) for count, share in counts_and_shares], axis=0)

    def spread(self, at: Origins) -> np.ndarray:
        """Return the mean absolute change over a period and over a cycle, or NaN if that is not known."""
        overall = self._changes.mean(at, self.panel.width)
        recent = self._changes.mean(at, max(12, 3 * self.window))
        spread = 0.2 * overall + 0.8 * np.where(np.isnan(recent), overall, recent)
        return np.where((self.panel.ages(at) >= _LEAST_AGE_FOR_SPREAD) & (overall > 0), spread, np.nan)

    def slopes(self, at: Origins) -> Figures:
        """Return the change per period over the last few cycles, and over the whole history."""
        cycles_before = (self.panel.ages(at) - self.window) // self._season
        distances = {
            "recent slope": np.minimum(cycles_before, 2 if self._season > 1 else 4) * self._season,
            "long slope": cycles_before * self._season,
        }
        level = self.level(at)
        return _filled(
            {
                name: (level - self._targets.mean(at, self.window, np.maximum(own, 0))) / np.maximum(own, 1)
                for name, own in distances.items()
            }
        )

    def recent(self, at: Origins) -> Figures:
        """Return the latest values and means, as they are and with each season taken out."""
        targets, window, level = self._targets, self.window, self.level(at)
        lags = int(np.clip(self._season, _LEAST_LAGS, _MOST_LAGS))
        figures = {f"lag {lag + 1}": targets.value(at, lag) - level for lag in range(lags)}
        for count in (2 * window, 4 * window, 12 * window):
            figures[f"mean of {count}"] = targets.mean(at, count) - level
        figures["overall mean"] = targets.mean(at, self.panel.width) - level
        ages = self.panel.ages(at)
        for length, _ in self.even_cycles:
            for count in dict.fromkeys((1, 3, window)):
                change = targets.mean(at, count) - targets.mean(at, count, length)
                figures[f"change of {count} over {length}"] = change
            profile = Profile(targets, at, ages, length, _MANY_CYCLES)
            trust = profile.trust(self.strength(at, length))
            adjusted = [targets.value(at, lag) - trust * profile.at(lag) - level for lag in range(4)]
            figures[f"last without {length}"] = adjusted[0]
            figures[f"latest without {length}"] = _mean_of_known(adjusted)
        for length in self._quick_lengths:
            figures[f"median change over {length}"] = self._median_change(at, length)
            if length > window:  # The level of a Sunday's hours has the week's season in it.
                figures[f"level without {length}"] = -Profile(self._levels, at, ages, length, _MANY_CYCLES).at(
                    0
                )
        return _filled(figures)

    def _median_change(self, at: Origins, length: int) -> np.ndarray:
        """Return how far the latest window lies above earlier cycles, in a way that no outlier moves."""
        is_year = self._calendar.is_date and length * self._calendar.period_length > DAYS_A_YEAR / 2
        count = _CYCLES_IN_MEDIAN if length == self._season and not is_year else _FEW_CYCLES
        lags = np.linspace(0, self.window - 1, min(self.window, _LAGS_IN_MEDIAN)).astype(int).tolist()
        return known_median(
            [
                self._targets.value(at, lag) - cycle_median(self._targets, at, lag + length, length, count)
                for lag in lags
            ]
        )

    def effects(self, inputs: Grid, at: Origins) -> np.ndarray:
        """Return the change in each origin's series for one unit of an input that is known ahead."""
        lag = self._season if self._season <= _LONGEST_LAG_FOR_EFFECTS else 1
        return own_effects(self.panel, inputs, at, lag)

    def traits(self, at: Origins) -> Figures:
        """Return what kind of series it is, in figures that have no unit."""
        count = _MANY_CYCLES * self.window
        targets, within = self._targets.cropped(at, count + self.window)
        zeros = Grid(np.where(targets.is_known, targets.cells == 0, np.nan))
        figures = {
            # Beyond a few cycles the age would only tell the date, and let a learner memorise each period.
            "age": np.log(np.minimum(self.panel.ages(at), max(12, 3 * self.window))),
            "share of zeros": zeros.mean(within, 3 * self.window),
            "latest share of zeros": zeros.mean(within, 4),
            "unrest": self._changes.mean(at, self.window) / self.spread(at) - 1,
            "persistence": self.strength(at, 1),
        }
        # A series that wanders changes more over many periods than over one. One with a trend always changes
        # in the same direction.
        steps, leaps = (targets.cells - targets.lagged(lag) for lag in (1, self.window))
        step, leap, signed_leap = (Grid(each).mean(within, count) for each in (abs(steps), abs(leaps), leaps))
        figures["wandering"] = (leap - step) / (leap + step)
        figures["steadiness"] = signed_leap / leap
        for length, _ in self.even_cycles:
            figures[f"strength of {length}"] = self.strength(at, length)
        # Which naive rule has done best tells a learner which of the earlier values to trust.
        spread = self.spread(at)
        for lag in (1, *self._quick_lengths):
            errors = Grid(np.abs(targets.cells - targets.lagged(lag))).mean(within, max(12, 3 * self.window))
            figures[f"error at lag {lag}"] = np.log(np.clip(errors / spread, *_ERROR_LIMITS))
        return _filled(figures)

    def aligned(self, at: Origins, steps: np.ndarray, cycle: Cycle) -> Figures:
        """Return what earlier cycles say about the period that lies `steps` after each origin.

        A figure whose name begins with `seasonal` is a whole forecast, less the level.
        """
        distances = cycle.distances(self._calendar, self.panel.periods_of(at), steps, 5 if cycle.unit else 3)
        if cycle.unit:
            surprises = [self._surprises.value(at, each) for each in distances]
            usual = _mean_of_known(surprises)
            return _filled({f"last surprise by {cycle.unit}": surprises[0], f"surprise by {cycle.unit}": usual})
        targets, length, level, ages = self._targets, cycle.length, self.level(at), self.panel.ages(at)
        lags = [targets.value(at, each) - level for each in distances]
        steady = Profile(targets, at, ages, length, _MANY_CYCLES)
        # The smooth part of a season shows in the periods around the matching one.
        around = 3 if length == self._season else self.window
        then = targets.mean(at, around, np.maximum(distances[0] - around // 2, 0))
        lag = np.where(np.isnan(lags[0]), lags[1], lags[0])
        quick_profile = np.nan_to_num(Profile(targets, at, ages, length, _FEW_CYCLES).at(distances[0]))
        profile = np.nan_to_num(steady.trust(self.strength(at, length)) * steady.at(distances[0]))
        figures = {
            f"seasonal lag of {length}": lag,
            f"seasonal median of {length}": middle(*lags),
            f"profile of {length}": profile,
            f"earlier change over {length}": then - targets.mean(at, around, length),
        }
        if self._is_quick(cycle):
            cycle_mean = targets.mean(at, length) - level
            long_median = cycle_median(self._targets, at, distances[0], length, _CYCLES_IN_MEDIAN)
            figures[f"seasonal long median of {length}"] = long_median - level
            figures[f"seasonal lag of {length} at this level"] = (
                lag + level - targets.mean(at, self.window, length)
            )
            figures[f"seasonal quick profile of {length}"] = cycle_mean + quick_profile
            figures[f"seasonal steady profile of {length}"] = cycle_mean + profile
        else:  # A year's season is slow, so a wider window shows it with less noise.
            wide = 4 * self.window
            then = targets.mean(at, wide, np.maximum(distances[0] - wide // 2, 0))
            figures[f"earlier wide change over {length}"] = then - targets.mean(at, wide, length)
            figures[f"quick profile of {length}"] = quick_profile
        return _filled(figures)

    def strength(self, at: Origins, lag: int) -> np.ndarray:
        """Return the autocorrelation at this lag of the series less its moving mean, or 0 if it is unknown."""
        key = id(at), lag
        if key not in self._strengths:  # The origins are kept too, so that no others can get their id.
            self._strengths[key] = at, self._autocorrelation(at, lag)
        return self._strengths[key][1]

    def _autocorrelation(self, at: Origins, lag: int) -> np.ndarray:
        count, smoothed = _MANY_CYCLES * max(lag, self.window), lag if lag > 1 else self.window
        targets, at = self._targets.cropped(at, count + lag + smoothed)
        now = Grid(targets.cells - targets.mean(targets.everywhere, smoothed))
        before = now.lagged(lag)
        mean = Grid(now.cells + before).mean(at, count) / 2
        square = Grid(now.cells**2 + before**2).mean(at, count) / 2
        product = Grid(now.cells * before).mean(at, count)
        variance = square - mean**2
        return np.where(variance > 1e-9 * square, np.clip((product - mean**2) / variance, -1, 1), 0)

    @cached_property
    def _levels(self) -> Grid:
        return Grid(self.level(self._targets.everywhere))

    @cached_property
    def _magnitudes(self) -> Grid:
        return Grid(np.abs(self._targets.cells))

    @cached_property
    def _changes(self) -> Grid:
        targets = self._targets
        by_period, by_cycle = (np.abs(targets.cells - targets.lagged(lag)) for lag in (1, self._season))
        return Grid((np.fmin(by_period, by_cycle) + np.fmax(by_period, by_cycle)) / 2)

    @cached_property
    def _surprises(self) -> Grid:
        """Each value less the median of three earlier ones, which brings out holidays and other peaks."""
        stride = self._season if len(self.even_cycles) > 1 or self._season <= 7 else 1
        if self._calendar.period_length < 1:
            stride = round(7 / self._calendar.period_length)
        return Grid(self._targets.cells - middle(*(self._targets.lagged(stride * each) for each in (1, 2, 3))))


def _mean_of_known(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.nansum(arrays, axis=0) / np.count_nonzero(~np.isnan(arrays), axis=0)


def _filled(figures: Figures) -> Figures:
    return {name: np.where(np.isfinite(own), own, 0.0) for name, own in figures.items()}
