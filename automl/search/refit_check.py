"""A test of whether a forecast's refit, which no held-out row can score, behaves as its fold model did."""

import numpy as np

from automl.validation.origins import RollingOrigins
from game.fitted.base import Fitted
from game.history.statistics import SIMPLE_RULES, SeriesStatistics

_MOST_ROWS = 500
_MOST_RATIO = 3.0
_RECENT_MEAN = SIMPLE_RULES.index("recent mean")


class RefitCheck:
    """Compares how far forecasts lie from the simple rules', in units of the series' noise.

    A learner that has seen only a few origins can extrapolate wildly from the next one. So the refit forecasts
    the latest fold's rows, moved on to the periods after the table. It fails if it strays several times as far
    as both the fold's model and the fold's targets did.
    """

    def __init__(self, origins: RollingOrigins) -> None:
        self._origins = origins
        _, scored = origins.folds[0]
        self._places = np.random.default_rng(0).permutation(len(scored))[:_MOST_ROWS]
        self._rows = scored[self._places]

    def passes(self, refit: Fitted, held_out: np.ndarray) -> bool:
        """`held_out` holds the predictions of the same template for the rows of the latest fold."""
        origins, rows = self._origins, self._rows
        panel, then, now = origins.panel, origins.pasts[0], origins.present
        values = np.array(origins.data.values[rows])
        periods = now.last_periods[panel.series[rows]] + origins.steps_ahead[rows]
        values[:, origins.data.time_place] = origins.calendar.time_of(periods)
        with np.errstate(all="ignore"):
            # After a jump in the last periods, a good forecast is near the last value and far from the mean.
            distance = self._distances(refit.predict(values)[:, 0], periods, now).min()
        before = (held_out[self._places, 0], origins.data.target[rows])
        usual = max(self._distances(each, panel.periods[rows], then)[_RECENT_MEAN] for each in before)
        return bool(distance <= _MOST_RATIO * max(usual, 1.0))

    def _distances(self, forecasts: np.ndarray, periods: np.ndarray, past: SeriesStatistics) -> np.ndarray:
        """Return the mean scaled distance of the forecasts from each simple rule's."""
        series = self._origins.panel.series[self._rows]
        differences = forecasts[:, None] - past.simple_forecasts(series, periods)
        return np.mean(np.abs(differences) / past.scales[series, None], axis=0)
