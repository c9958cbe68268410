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
_CALIBRATION_BINS = 10
_ROWS_A_CALIBRATION_BIN = 30
_HISTOGRAM_BINS = 30
_MOST_DOTS = 1000
_DIGITS = 5


@form("probability_bins")
class ProbabilityBins:
    """A histogram of one class's predicted probability, split by whether the rows truly are of that class."""

    code: int
    edges: np.ndarray
    """The bins' inclusive upper edges, ascending. The last bin has no edge, and takes all higher values."""
    counts: np.ndarray
    """For each probability bin, the number of rows of other classes and the number of rows of this class."""
    shares: np.ndarray
    """For each probability bin, the share of the total row weight in other classes and in this class."""
    offered: np.ndarray
    """The bin edges that the report lists as possible decision thresholds."""
    calibration: np.ndarray
    """The calibration curve: a row of mean predicted probabilities, and a row of observed class frequencies."""

    @staticmethod
    def of(
        code: int, data: Dataset, probabilities: np.ndarray, threshold: float | None, least_rows: int
    ) -> "ProbabilityBins":
        """Bin the rows by their predicted probability of the class `code`.

        Each bin has at least `least_rows` rows, except that the model's `threshold` is always an edge.
        """
        is_hit = data.target == code
        weights = data.row_weights
        flagged = [share for share in _FLAGGED_SHARES if share * len(data) >= _FEWEST_FLAGGED]
        offered = _short_quantiles(probabilities, weights, 1 - np.array(flagged), 2)
        fine = _short_quantiles(probabilities, weights, np.arange(1, _CURVE_STEPS) / _CURVE_STEPS, 3)
        required = [] if threshold is None else [threshold]
        edges = _spaced_edges(np.sort(probabilities), required, [*offered, *fine], least_rows)
        cells = 2 * edges.searchsorted(probabilities) + is_hit
        size = 2 * (len(edges) + 1)
        return ProbabilityBins(
            code,
            edges,
            np.bincount(cells, minlength=size).reshape(-1, 2),
            significant(np.bincount(cells, weights, size).reshape(-1, 2) / weights.sum(), _DIGITS),
            np.intersect1d(offered, edges),
            _calibration(probabilities, is_hit, weights),
        )

    def above(self, threshold: float) -> np.ndarray:
        """Return a mask of the bins whose midpoints are above `threshold`."""
        return self.middles > threshold

    @property
    def middles(self) -> np.ndarray:
        ends = np.concatenate([[0], self.edges, [1]])
        return (ends[:-1] + ends[1:]) / 2


@form("residual_bins")
class ResidualBins:
    """The data for a regression report's scatter plot of targets against predictions, and its histogram."""

    predicted: np.ndarray
    actual: np.ndarray
    """The target of each dot in the scatter plot, whose prediction is in `predicted`."""
    edges: np.ndarray
    shares: np.ndarray
    """The histogram of the residuals: the share of the row weight between each two neighbouring `edges`."""

    @staticmethod
    def of(data: Dataset, predictions: np.ndarray, shows_rows: bool) -> "ResidualBins":
        """Return the scatter plot's dots and the histogram of residuals for these predictions.

        For privacy, each dot is the centre of five to nine similar rows, unless `shows_rows` is true.
        """
        dots = np.column_stack([predictions, data.target])
        rng = np.random.default_rng(0)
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
    """Each metric's name, the model's score, and the best constant prediction's score; None if undefined."""
    threshold: float | None
    """With two classes, the threshold at which the scores were taken."""
    classes: tuple[ProbabilityBins, ...] = ()
    """Probability histograms of the positive class, or of the commonest classes; empty if rows have one class.
    """
    confused: np.ndarray | None = None
    """The codes of the classes that the confusion matrix covers, which are the commonest ones."""
    confusion: np.ndarray | None = None
    """The confusion matrix: row counts by true and predicted class, with a last column for all other classes.
    """
    residuals: ResidualBins | None = None

    def score(self, name: str) -> tuple[float | None, float | None]:
        """Return the model's score and the best constant prediction's score in the metric called `name`."""
        return next((ours, constant) for own, ours, constant in self.scores if own == name)


def _short_quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray, digits: int) -> list[float]:
    """Return weighted quantiles of probabilities, rounded to `digits` digits of their distance from 0 or 1."""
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
    """Return sorted bin edges: all `required` ones, and each `wanted` one that leaves no bin too small.

    `ordered` holds the sorted values, and a bin is too small with fewer than `least_rows` of them.
    """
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
    """Return a calibration curve: the mean probability and the observed frequency in each bin of rows.

    The bins have equally many rows, but the top bin is halved repeatedly, since users act on the top scores.
    """
    count = int(np.clip(len(weights) // _ROWS_A_CALIBRATION_BIN, 2, _CALIBRATION_BINS))
    bins = np.array_split(np.argsort(probabilities), count)
    while len(bins[-1]) >= 2 * _ROWS_A_CALIBRATION_BIN:
        bins[-1:] = np.array_split(bins[-1], 2)
    means = [[np.average(of[rows], weights=weights[rows]) for rows in bins] for of in (probabilities, is_hit)]
    return significant(np.array(means), _DIGITS - 1)
