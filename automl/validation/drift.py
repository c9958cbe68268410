"""A drift in time, and what it costs a model on rows later than those that it learned from."""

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

MOST_SCORED, _LEAST_SCORED = 2000, 10
CLEAR_RISE = 1.1
"""The ratio of two losses from which their difference matters."""
_PERIODS, _PROBED_ROWS = 4, 50
_WIDENING = 0.4
"""The windows span three independent periods, and Student's t for three is that much wider than a normal."""

Predict = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Clock:
    """An input that puts the rows in time order."""

    name: str
    place: int


@dataclass(frozen=True, eq=False)
class Window:
    """A period, and the model of the rows before it."""

    start: float
    end: float
    predict: Predict
    slope: float
    """The trend of the target before the period."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Rows, once for each window that they lie in, with the outputs of its model and of the informed one."""

    rows: np.ndarray
    windows: np.ndarray
    forward: np.ndarray
    informed: np.ndarray


@dataclass(frozen=True, eq=False)
class ForwardResult:
    """Rows that were scored by a model of earlier rows, the outputs to base intervals on, and the loss."""

    rows: Dataset
    outputs: np.ndarray
    loss: float
    error: float


@dataclass(frozen=True, eq=False)
class Drift:
    """A drift that the check has found, with the small models that show it."""

    clock: Clock
    latest: float
    columns: np.ndarray
    informed: Predict
    """The model of rows of all times."""
    windows: list[Window]
    scored: Dataset
    """Rows of all times that none of the small models has learned from."""
    followed: float = 0.0
    """The share of its trend by which each window's model is carried on."""

    def compared(self, data: Dataset) -> Comparison | None:
        times, parts = data.values[:, self.clock.place], []
        for number, window in enumerate(self.windows):
            if len(rows := np.flatnonzero((times > window.start) & (times <= window.end))) >= _LEAST_SCORED:
                values = data.values[np.ix_(rows, self.columns)]
                trend = self.followed * window.slope * (times[rows, None] - window.start)
                outputs = window.predict(values) + trend, self.informed(values)
                parts.append((rows, np.full(len(rows), number), *outputs))
        return Comparison(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def rise(self) -> tuple[float, float]:
        """Return what `_gap` does, less the part of the multiple that the models show on earlier rows too.

        That part is one fit's bad luck, and no drift.
        """
        multiple, errors = self._gap()
        first = np.nanmin(self.scored.values[:, self.clock.place]) - 1
        earlier = [replace(window, start=first, end=window.start) for window in self.windows]
        return multiple / max(1, replace(self, windows=earlier, followed=0)._gap()[0]), errors

    def _gap(self) -> tuple[float, float]:
        """Return the forward loss as a multiple of the informed one, and their gap in standard errors."""
        if not (found := self.compared(self.scored)):
            return 0, 0
        rows = self.scored.take(found.rows)
        later, among = (_row_losses(rows, each) * rows.row_weights for each in (found.forward, found.informed))
        units = np.unique(found.rows if rows.groups is None else rows.groups, return_inverse=True)[1]
        gaps = np.bincount(units, later - among)
        if not (among.sum() and gaps.std()):
            return 0, 0
        return later.sum() / among.sum(), gaps.mean() / gaps.std() * math.sqrt(len(gaps))

    def followed_by(self, predict: Predict) -> "Drift":
        """Return the drift with small models that follow a trend as far as the model that so predicts does."""
        place, ahead = self.clock.place, self.latest - self.windows[-1].start
        if not (rise := trend_of(self.scored, place) * ahead):
            return self
        values = np.tile(self.scored.values[:_PROBED_ROWS], (2, 1))
        values[:, place] = np.repeat([self.latest, self.latest + ahead], len(values) // 2)
        now, later = predict(values).reshape(2, -1).mean(axis=1)
        share = float(np.clip((later - now) / rise, 0, 1))
        return replace(self, followed=share)

    def result(
        self, data: Dataset, outputs: np.ndarray, metric: Metric, decision: np.ndarray | None
    ) -> ForwardResult | None:
        """Return what the drift does to a model with these held-out outputs; None if it does no harm."""
        chosen = at_most(np.flatnonzero(~is_learned(data) & ~np.isnan(outputs[:, 0])), MOST_SCORED)
        with one_thread():
            if not (found := self.compared(held := data.take(chosen))):
                return None
            rows, own = held.take(found.rows), outputs[chosen[found.rows]]
            own_loss, times = _mean_loss(rows, own), held.values[:, self.clock.place]
            if data.times is None and np.nanmin(times) < np.nanmedian(self.scored.values[:, self.clock.place]):
                # The model is better than the small ones, but as blind to a later period.
                forward = _shifted(own, found, 1)
            elif own_loss < min(_mean_loss(rows, found.informed), _mean_loss(rows, found.forward) / 2):
                return None  # It was scored on later rows already, and it follows the drift.
            else:
                # Its folds look less far ahead than the windows do, and at fewer periods.
                ahead = self.compared(self.scored)
                assert ahead
                forward = own
                if _mean_loss(further := self.scored.take(ahead.rows), ahead.forward) > own_loss:
                    found, rows, forward = ahead, further, ahead.forward
        if data.times is None and _mean_loss(rows, forward) <= CLEAR_RISE * own_loss:
            return None
        scorer, decided = Scorer.on(rows, metric), forward * (1 if decision is None else decision)
        # Rows of one period err together, so the loss is as uncertain as periods differ.
        periods = np.array_split(np.lexsort([rows.values[:, self.clock.place], found.windows]), _PERIODS)
        error = float(np.std([scorer.of(period).loss(decided[period]) for period in periods], ddof=1))
        return ForwardResult(rows, _shifted(forward, found, _WIDENING), scorer.loss(decided), error)


def trend_of(data: Dataset, place: int) -> float:
    """Return the slope of a numeric target along a column, or else zero."""
    known = ~np.isnan(times := data.values[:, place])
    times = times[known] - times[known].sum() / max(1, known.sum())
    return 0.0 if data.classes or not times.any() else float(times @ data.target[known] / (times @ times))


def is_learned(data: Dataset) -> np.ndarray:
    """Mark the half of the rows, in whole groups, that the small models may learn from."""
    return buckets_of(np.arange(len(data)) if data.groups is None else data.groups, 1) % 2 == 0


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """Return the rows, or a sample of them that is the same each time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _shifted(outputs: np.ndarray, drift: Comparison, share: float) -> np.ndarray:
    """Return the outputs moved by a share of what the drift does, which for classes is in log probabilities."""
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
