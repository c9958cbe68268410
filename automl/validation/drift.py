"""Measures how much worse a model predicts rows later than its training rows, when the target drifts.

Small "forward" models are trained on the rows before a period, and an "informed" model on rows of all times.
The difference between their predictions for that period is the effect of the drift.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from automl.cores import one_thread
from automl.validation.scorer import Scorer
from game.chunks import buckets_of
from game.dataset import Dataset
from game.losses import plain_loss
from game.metrics import Metric

MOST_SCORED = 2000
_LEAST_SCORED = 10
CLEAR_RISE = 1.1
"""A loss must be at least this many times another for the difference to count as drift."""
_PERIODS = 4
MOST_GROWTH = 4.0
"""Errors are never expected to grow by more than this factor from the held-out rows to later ones."""
_PROBED_ROWS = 50
_WIDENING = 0.4
"""The share of the drift's effect that is added once more when calibrating intervals, to widen them.

The windows span only three independent periods, and Student's t for three is that much wider than a normal.
"""

_LEAST_SHARE = 0.1
"""Under a log link, this share of the mean prediction is added to each of the small models' predictions.

They minimise squared error, so they may predict zero or less, which a deviance would punish without bound.
"""

Predict = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class DateColumn:
    """A date or time column along which drift is looked for: its name, and its encoded column's index."""

    name: str
    place: int


@dataclass(frozen=True, eq=False)
class Window:
    """A period from `start` to `end`, with a small model that was trained only on the rows before it."""

    start: float
    end: float
    predict: Predict
    slope: float
    """The slope of a numeric target against time in the rows before the period."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Predictions for the same rows by models that saw only earlier rows, and by a model that saw all times.

    A row appears once for each window that it lies in.
    """

    rows: np.ndarray
    windows: np.ndarray
    forward: np.ndarray
    informed: np.ndarray


@dataclass(frozen=True, eq=False)
class ForwardResult:
    """The loss to expect on future rows, its standard error, and rows and outputs to calibrate intervals on."""

    rows: Dataset
    outputs: np.ndarray
    loss: float
    error: float


@dataclass(frozen=True, eq=False)
class TargetDrift:
    """A drift of the target along a date column, with the small models that were fitted to measure it."""

    date: DateColumn
    latest: float
    columns: np.ndarray
    informed: Predict
    """The prediction function of a small model that was trained on rows of all times."""
    windows: list[Window]
    scored: Dataset
    """Held-out rows of all times, which none of the small models was trained on."""
    followed: float = 0.0
    """The share of the target's earlier trend that is added to each window's predictions, to extrapolate."""

    def compared(self, data: Dataset) -> Comparison | None:
        """Return the forward and the informed predictions for the rows of `data` in each window, if any."""
        times = data.values[:, self.date.place]
        parts = []
        for number, window in enumerate(self.windows):
            rows = np.flatnonzero((times > window.start) & (times <= window.end))
            if len(rows) >= _LEAST_SCORED:
                values = data.values[np.ix_(rows, self.columns)]
                trend = self.followed * window.slope * (times[rows, None] - window.start)
                outputs = window.predict(values) + trend, self.informed(values)
                parts.append((rows, np.full(len(rows), number), *outputs))
        return Comparison(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def rise(self) -> tuple[float, float]:
        """Return the ratio of the forward loss to the informed loss, and their difference in standard errors.

        The ratio is divided by the same ratio on rows before each window, if that is above 1. A model that is
        worse there too is just a poorer fit, which is no sign of drift.
        """
        ratio, errors = self._loss_ratio()
        first = np.nanmin(self.scored.values[:, self.date.place]) - 1
        earlier = [replace(window, start=first, end=window.start) for window in self.windows]
        earlier_ratio, _ = replace(self, windows=earlier, followed=0)._loss_ratio()
        return ratio / max(1, earlier_ratio), errors

    def _loss_ratio(self) -> tuple[float, float]:
        """Return the forward models' loss over the informed model's, and the difference in standard errors."""
        found = self.compared(self.scored)
        if not found:
            return 0, 0
        rows = self.scored.take(found.rows)
        later, among = (_row_losses(rows, each) * rows.row_weights for each in (found.forward, found.informed))
        units = np.unique(found.rows if rows.groups is None else rows.groups, return_inverse=True)[1]
        differences = np.bincount(units, later - among)
        if not (among.sum() and differences.std()):
            return 0, 0
        return later.sum() / among.sum(), differences.mean() / differences.std() * math.sqrt(len(differences))

    def followed_by(self, predict: Predict) -> "TargetDrift":
        """Return a copy whose small models extrapolate the target's trend as much as `predict` does."""
        place = self.date.place
        ahead = self.latest - self.windows[-1].start
        rise = trend_of(self.scored, place) * ahead
        if not rise:
            return self
        values = np.tile(self.scored.values[:_PROBED_ROWS], (2, 1))
        values[:, place] = np.repeat([self.latest, self.latest + ahead], len(values) // 2)
        now, later = predict(values).reshape(2, -1).mean(axis=1)
        share = float(np.clip((later - now) / rise, 0, 1))
        return replace(self, followed=share)

    def result(
        self, data: Dataset, outputs: np.ndarray, metric: Metric, decision: np.ndarray | None
    ) -> ForwardResult | None:
        """Estimate the loss on future rows of the model whose held-out predictions are `outputs`.

        Return None if the drift does that model no harm.
        """
        multiplies = metric.surrogate.link == "log"
        chosen = fixed_sample(np.flatnonzero(~is_learned(data) & ~np.isnan(outputs[:, 0])), MOST_SCORED)
        with one_thread():
            held = data.take(chosen)
            found = self.compared(held)
            if not found:
                return None
            rows = held.take(found.rows)
            own = outputs[chosen[found.rows]]
            own_loss = _mean_loss(rows, own)
            times = held.values[:, self.date.place]
            if data.times is None and np.nanmin(times) < np.nanmedian(self.scored.values[:, self.date.place]):
                # The model is better than the small ones, but as blind to a later period.
                forward = _shifted(own, found, 1, multiplies)
            elif own_loss < min(_mean_loss(rows, found.informed), _mean_loss(rows, found.forward) / 2):
                return None  # It was scored on later rows already, and it follows the drift.
            else:
                # Its folds look less far ahead than the windows do, and at fewer periods.
                ahead = self.compared(self.scored)
                assert ahead
                forward = own
                further = self.scored.take(ahead.rows)
                if _mean_loss(further, ahead.forward) > own_loss:
                    found, rows, own = ahead, further, ahead.informed
                    forward = _positive(ahead.forward, ahead) if multiplies else ahead.forward
        if data.times is None and _mean_loss(rows, forward) <= CLEAR_RISE * own_loss:
            return None
        widened = _shifted(forward, found, _WIDENING, multiplies)
        if data.times is None and not data.classes:
            of_level, of_noise = self._growth_since_each_window(held, outputs[chosen, 0])[:, found.windows]
            level = np.clip(own[:, 0], data.target.min(), None)
            rows = replace(rows, target=of_level * level + of_noise * (rows.target - level))
            forward, widened = forward * of_level[:, None], widened * of_level[:, None]
            metric = replace(metric, limits=None)
        scorer = Scorer.on(rows, metric)
        decided = forward * (1 if decision is None else decision)
        # Rows of one period err together, so the loss is as uncertain as periods differ.
        periods = np.array_split(np.lexsort([rows.values[:, self.date.place], found.windows]), _PERIODS)
        error = float(np.std([scorer.of(period).loss(decided[period]) for period in periods], ddof=1))
        return ForwardResult(rows, widened, scorer.loss(decided), error)

    def _growth_since_each_window(self, held: Dataset, predictions: np.ndarray) -> np.ndarray:
        """Return for each window how many times larger its level, and its noise, would be after the table.

        The held-out errors show that, in the latest rows and in as many before the window. Growing amounts have
        growing errors. A rise with steady noise has not, and its drift does not grow either.
        """
        order = np.argsort(held.values[:, self.date.place])
        order = order[~np.isnan(held.values[order, self.date.place])]
        times, errors = held.values[order, self.date.place], np.abs(held.target - predictions)[order]
        sizes = np.abs(predictions[order])
        count = max(1, len(order) // _PERIODS)
        factors = np.ones((2, len(self.windows)))
        for number, window in enumerate(self.windows):
            end = times.searchsorted(window.start, side="right")
            before = slice(max(0, end - count), end)
            if errors[before].any() and sizes[before].any():
                of_errors, of_sizes = (each[-count:].mean() / each[before].mean() for each in (errors, sizes))
                # The drift grows with the level, and the errors of a count only with the root of that.
                factors[:, number] = np.clip(of_sizes, *sorted((of_errors, of_errors**2))), of_errors
        # A fall shrinks the noise, but not the error of a model that stays at the old level.
        return np.clip(factors, 1, MOST_GROWTH)


def trend_of(data: Dataset, place: int) -> float:
    """Return the slope of a numeric target along a column, or else zero."""
    times = data.values[:, place]
    known = ~np.isnan(times)
    times = times[known] - times[known].sum() / max(1, known.sum())
    return 0.0 if data.classes or not times.any() else float(times @ data.target[known] / (times @ times))


def is_learned(data: Dataset) -> np.ndarray:
    """Return a mask of the half of the rows, in whole groups, on which the drift check trains its models."""
    return buckets_of(np.arange(len(data)) if data.groups is None else data.groups, 1) % 2 == 0


def fixed_sample(rows: np.ndarray, most: int) -> np.ndarray:
    """Return the rows, or a sample of them that is the same each time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _positive(predictions: np.ndarray, drift: Comparison) -> np.ndarray:
    return np.maximum(predictions, 0) + _LEAST_SHARE * np.abs(drift.informed).mean()


def _shifted(outputs: np.ndarray, drift: Comparison, share: float, multiplies: bool) -> np.ndarray:
    """Return `outputs` plus a share of the difference between the forward and the informed predictions.

    Class probabilities are shifted on the log scale, and so are numbers if the drift `multiplies` them.
    """
    if multiplies:
        return outputs * (_positive(drift.forward, drift) / _positive(drift.informed, drift)) ** share
    if outputs.shape[1] == 1:
        return outputs + share * (drift.forward - drift.informed)
    own, forward, informed = (
        np.log(np.maximum(each, 1e-6)) for each in (outputs, drift.forward, drift.informed)
    )
    return softmax(own + share * (forward - informed), axis=1)


def _row_losses(data: Dataset, outputs: np.ndarray) -> np.ndarray:
    return plain_loss(data.classes).per_row(data.target, outputs)


def _mean_loss(data: Dataset, outputs: np.ndarray) -> float:
    return float(np.average(_row_losses(data, outputs), weights=data.row_weights))
