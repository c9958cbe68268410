"""What a global model reads of a series at a forecast origin: its level, its latest changes, and its seasons.

Every figure is a mean over a window that ends at the origin or before it. Most are differences from the series'
level, in the target's units, and are zero where the history is too short to give them.
"""

from functools import cached_property

import numpy as np

from game.history.calendar import Calendar
from game.history.cycles import Cycle
from game.history.panel import Count, Grid, Origins, Panel

Figures = dict[str, np.ndarray]
_LEAST_LAGS, _MOST_LAGS = 5, 8
_FEW_CYCLES, _MANY_CYCLES = 3, 10
"""How many cycles the quick and the steady seasonal profile average over."""
_LEAST_AGE_FOR_SPREAD = 4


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
        self._strengths: dict[tuple[int, int], tuple[Origins, np.ndarray]] = {}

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
        for length, _ in self.even_cycles:
            for count in dict.fromkeys((1, 3, window)):
                change = targets.mean(at, count) - targets.mean(at, count, length)
                figures[f"change of {count} over {length}"] = change
            profile = _Profile(targets, at, self.panel.ages(at), length, _MANY_CYCLES)
            trust = profile.trust(self.strength(at, length))
            adjusted = np.array([targets.value(at, lag) - trust * profile.at(lag) for lag in range(4)]) - level
            figures[f"last without {length}"] = adjusted[0]
            figures[f"latest without {length}"] = np.nansum(adjusted, axis=0) / (adjusted == adjusted).sum(
                axis=0
            )
        return _filled(figures)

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
        return _filled(figures)

    def aligned(self, at: Origins, steps: np.ndarray, cycle: Cycle) -> Figures:
        """Return what earlier cycles say about the period that lies `steps` after each origin."""
        distances = cycle.distances(self._calendar, self.panel.periods_of(at), steps, 5 if cycle.unit else 3)
        if cycle.unit:
            surprises = np.array([self._surprises.value(at, each) for each in distances])
            usual = np.nansum(surprises, axis=0) / (surprises == surprises).sum(axis=0)
            return _filled({f"last surprise by {cycle.unit}": surprises[0], f"surprise by {cycle.unit}": usual})
        targets, length, level, ages = self._targets, cycle.length, self.level(at), self.panel.ages(at)
        lags = [targets.value(at, each) - level for each in distances]
        steady = _Profile(targets, at, ages, length, _MANY_CYCLES)
        # The smooth part of a season shows in the periods around the matching one.
        around = 3 if length == self._season else self.window
        then = targets.mean(at, around, np.maximum(distances[0] - around // 2, 0))
        return _filled(
            {
                f"seasonal lag of {length}": np.where(np.isnan(lags[0]), lags[1], lags[0]),
                f"seasonal median of {length}": _middle(*lags),
                f"quick profile of {length}": _Profile(targets, at, ages, length, _FEW_CYCLES).at(distances[0]),
                f"profile of {length}": steady.trust(self.strength(at, length)) * steady.at(distances[0]),
                f"earlier change over {length}": then - targets.mean(at, around, length),
            }
        )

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
        return Grid(self._targets.cells - _middle(*(self._targets.lagged(stride * each) for each in (1, 2, 3))))


class _Profile:
    """A seasonal profile by classical decomposition: each phase's mean over the latest cycles, less a line."""

    def __init__(self, targets: Grid, at: Origins, ages: np.ndarray, length: int, most_cycles: int) -> None:
        self._targets, self._origins, self._length = targets, at, length
        self._cycles = np.clip(ages // length, 1, most_cycles)
        self._mean = targets.mean(at, self._cycles * length)
        apart = (self._cycles - 1) * length
        self._slope = np.nan_to_num((targets.mean(at, length) - targets.mean(at, length, apart)) / apart)

    def at(self, distances: Count) -> np.ndarray:
        """Return the profile at the phase of the periods that lie `distances` before the origins."""
        distances = distances % self._length
        phase_mean = self._targets.mean(self._origins, self._cycles, distances, self._length)
        return phase_mean - self._mean - self._slope * ((self._length - 1) / 2 - distances)

    def trust(self, strength: np.ndarray) -> np.ndarray:
        """Return the share of the profile that is signal, by the Spearman-Brown formula."""
        strength = np.maximum(strength, 0)
        return self._cycles * strength / (1 + (self._cycles - 1) * strength)


def _middle(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return the median of three arrays. Where one is missing, it is another's value."""
    return np.fmax(np.fmin(first, second), np.fmin(np.fmax(first, second), third))


def _filled(figures: Figures) -> Figures:
    return {name: np.where(np.isfinite(own), own, 0.0) for name, own in figures.items()}
