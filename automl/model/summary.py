"""Binned summaries of predictions against their targets: all that a report needs, without any single row."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from automl.model.rounding import significant
from game.centres import clusters_of
from game.dataset import Dataset
from game.fitted.base import form

_FLAGGED_SHARES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
_FEWEST_FLAGGED = 20
_CURVE_STEPS = 120
_CALIBRATION_BINS, _ROWS_A_CALIBRATION_BIN = 10, 30
_HISTOGRAM_BINS, _MOST_DOTS = 30, 1000
_DIGITS = 5


@form("probability_bins")
class ProbabilityBins:
    """One class against the rest, with the rows in bins by that class's predicted probability."""

    code: int
    edges: np.ndarray
    """These ascend. A row lies in the first bin whose edge is at least its probability, or else in the last."""
    counts: np.ndarray
    shares: np.ndarray
    """These have a row for each bin: its rows, and its share of all weight, of other classes and of this."""
    offered: np.ndarray
    """The edges that are worth listing as thresholds."""
    calibration: np.ndarray
    """Over fewer and larger bins, a row of mean probabilities and a row of observed shares."""

    @staticmethod
    def of(
        code: int, data: Dataset, probabilities: np.ndarray, threshold: float | None, least_rows: int
    ) -> "ProbabilityBins":
        """No bin has under `least_rows` rows, unless the model's own `threshold` makes it so."""
        is_hit, weights = data.target == code, data.row_weights
        flagged = [share for share in _FLAGGED_SHARES if share * len(data) >= _FEWEST_FLAGGED]
        offered = _short_quantiles(probabilities, weights, 1 - np.array(flagged), 2)
        fine = _short_quantiles(probabilities, weights, np.arange(1, _CURVE_STEPS) / _CURVE_STEPS, 3)
        required = [] if threshold is None else [threshold]
        edges = _spaced_edges(np.sort(probabilities), required, [*offered, *fine], least_rows)
        cells, size = 2 * edges.searchsorted(probabilities) + is_hit, 2 * (len(edges) + 1)
        return ProbabilityBins(
            code,
            edges,
            np.bincount(cells, minlength=size).reshape(-1, 2),
            significant(np.bincount(cells, weights, size).reshape(-1, 2) / weights.sum(), _DIGITS),
            np.intersect1d(offered, edges),
            _calibration(probabilities, is_hit, weights),
        )

    def above(self, threshold: float) -> np.ndarray:
        """Mark the bins above a threshold. A bin that it cuts goes to the side where most of its width lies."""
        return self.middles > threshold

    @property
    def middles(self) -> np.ndarray:
        ends = np.concatenate([[0], self.edges, [1]])
        return (ends[:-1] + ends[1:]) / 2


@form("residual_bins")
class ResidualBins:
    predicted: np.ndarray
    actual: np.ndarray
    """These are the dots of a scatter plot."""
    edges: np.ndarray
    shares: np.ndarray
    """These are the histogram of the residuals."""

    @staticmethod
    def of(data: Dataset, predictions: np.ndarray, shows_rows: bool) -> "ResidualBins":
        """Unless it `shows_rows`, each dot is the centre of five to nine alike rows."""
        dots, rng = np.column_stack([predictions, data.target]), np.random.default_rng(0)
        if not shows_rows:
            clusters = clusters_of(dots, data, rng)
            dots = clusters.centres(dots, rng) if clusters else dots[:0]
        dots = dots[rng.permutation(len(dots))[:_MOST_DOTS]]
        weights = data.row_weights / data.row_weights.sum()
        shares, edges = np.histogram(data.target - predictions, _HISTOGRAM_BINS, weights=weights)
        return ResidualBins(dots[:, 0], dots[:, 1], significant(edges, _DIGITS), significant(shares, _DIGITS))


@form("summary")
class Summary:
    rows: int
    is_weighted: bool
    scores: tuple[tuple[str, float | None, float | None], ...]
    """Each metric's name, the model's figure, and that of the best constant. None stands for undefined."""
    threshold: float | None
    """With two classes, the threshold at which the scores were taken."""
    classes: tuple[ProbabilityBins, ...] = ()
    """These are of the positive class, or of the commonest few. There are none if the rows have one class."""
    confused: np.ndarray | None = None
    """The codes of the commonest classes."""
    confusion: np.ndarray | None = None
    """For each of those, how many of its rows are given to each of them, and last to any other."""
    residuals: ResidualBins | None = None

    def score(self, name: str) -> tuple[float | None, float | None]:
        """Return the model's figure and the constant's."""
        return next((ours, constant) for own, ours, constant in self.scores if own == name)


def _short_quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray, digits: int) -> list[float]:
    """Return quantiles of probabilities, with few digits in their distance from 0 or 1, whichever is nearer."""
    if not len(shares):
        return []
    quantiles = np.quantile(values, shares, method="inverted_cdf", weights=weights).tolist()
    return [
        float(f"{each:.{digits}g}") if each < 0.5 else round(1 - float(f"{1 - each:.{digits}g}"), 12)
        for each in quantiles
    ]


def _spaced_edges(
    ordered: np.ndarray, required: list[float], wanted: Iterable[float], least_rows: int
) -> np.ndarray:
    """Return the required edges, and each wanted one that leaves enough rows on both of its sides."""
    edges = list(required)
    rows_below = sorted({0, len(ordered), *ordered.searchsorted(required, "right").tolist()})
    for edge in wanted:
        rows = int(ordered.searchsorted(edge, "right"))
        place = max(1, bisect_left(rows_below, rows))
        if min(rows - rows_below[place - 1], rows_below[place] - rows) >= least_rows:
            rows_below.insert(place, rows)
            edges.append(edge)
    return np.sort(np.array(edges, dtype=float))


def _calibration(probabilities: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The bins are equal, but the last is halved again and again, since the top scores are those acted on."""
    count = int(np.clip(len(weights) // _ROWS_A_CALIBRATION_BIN, 2, _CALIBRATION_BINS))
    bins = np.array_split(np.argsort(probabilities), count)
    while len(bins[-1]) >= 2 * _ROWS_A_CALIBRATION_BIN:
        bins[-1:] = np.array_split(bins[-1], 2)
    means = [[np.average(of[rows], weights=weights[rows]) for rows in bins] for of in (probabilities, is_hit)]
    return significant(np.array(means), _DIGITS - 1)
