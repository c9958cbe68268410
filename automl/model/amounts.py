"""How a model of counts or amounts does: its deviance, its ranking of risks, and its totals.

All of it is sums over bins of many rows, so a saved model can hold it without holding any row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from automl.model.codes import is_code
from automl.model.rounding import significant
from automl.model.slices import readable_places
from automl.tables.schema import Schema
from automl.validation.metrics import deviance_for
from game.anonymity import LEAST_ROWS
from game.fitted.base import form
from game.losses import TweedieDeviance
from game.metrics import DEVIANCES, TWEEDIE_POWER, all_metrics

_USUAL_LEAST_ROWS = 20
_MOST_BINS_OF_FEW_ROWS = 20
_DECILES = 10
_CURVE_STEPS = 40
_NUMBER_BINS = 8
_MOST_LEVELS = 14
_MOST_FACTORS = 12
_MOST_SCREENED_COLUMNS = 200
_SCREENED_ROWS = 3000
_DIGITS = 4


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The targets of some rows beside their predictions. Without an exposure column, each row has one unit."""

    actual: np.ndarray
    expected: np.ndarray
    exposure: np.ndarray
    weights: np.ndarray
    shows_rows: bool = False
    """Whether a bin may have a single row. That is for rows that the user has given to a report."""

    @staticmethod
    def of(
        actual: np.ndarray, expected: np.ndarray, exposure: np.ndarray | None, weights: np.ndarray | None
    ) -> "Outcomes":
        ones = np.ones(len(actual))
        return Outcomes(
            actual, expected, ones if exposure is None else exposure, ones if weights is None else weights
        )

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(
            self.actual[rows], self.expected[rows], self.exposure[rows], self.weights[rows], self.shows_rows
        )

    @property
    def least_rows(self) -> int:
        """The fewest rows in a bin, which is lower in a small table. Smaller bins are merged or left out."""
        fewest = 1 if self.shows_rows else LEAST_ROWS
        return int(np.clip(len(self.actual) // _MOST_BINS_OF_FEW_ROWS, fewest, _USUAL_LEAST_ROWS))

    @property
    def of_constant(self) -> "Outcomes":
        """The same rows, predicted by their own overall rate."""
        rate = self.weights @ self.actual / (self.weights @ self.exposure)
        return replace(self, expected=rate * self.exposure)

    def sums(self, bins: np.ndarray) -> np.ndarray:
        """Return the exposure, the actual total and the expected total of each bin, in three rows."""
        parts = self.exposure, self.actual, self.expected
        return np.array([np.bincount(bins, self.weights * part) for part in parts])

    @property
    def ranks(self) -> np.ndarray:
        """Each row's rank by its predicted rate. Rates that differ only by rounding share a rank."""
        return np.unique(significant(self.expected / self.exposure, 10), return_inverse=True)[1]

    def by_risk(self, count: int) -> np.ndarray:
        """Return the `sums` of up to `count` bins of about equal exposure, the lowest rates first."""
        ranks = self.ranks
        exposure = self.sums(ranks)[0]
        middles = (np.cumsum(exposure) - exposure / 2) / exposure.sum()
        bins = (middles * count).astype(int).clip(max=count - 1)[ranks]
        return self.sums(_without_small_bins(bins, self.least_rows))

    @property
    def gini(self) -> float | None:
        """Twice the area between the diagonal and the Lorenz curve; None if there is no claim."""
        sums = self.sums(self.ranks)
        if not sums[1].sum() > 0:
            return None
        exposure, actual = lorenz_curve(sums)
        return float(1 - np.diff(exposure) @ (actual[1:] + actual[:-1]))


def lorenz_curve(sums: np.ndarray) -> np.ndarray:
    """Return the cumulative shares of the exposure and of the actual total, over bins of rising risk."""
    cumulative = np.pad(sums[:2].cumsum(axis=1), ((0, 0), (1, 0)))
    return cumulative / cumulative[:, -1:]


@form("amount_scores")
class AmountScores:
    """How one predictor does on the rows: the model, the GLM that it is compared with, or a constant."""

    deviance: float | None
    gini: float | None
    total: float
    curve: np.ndarray
    """`Outcomes.by_risk` in fine steps, for the Lorenz curve."""

    @staticmethod
    def of(outcomes: Outcomes, loss: TweedieDeviance) -> "AmountScores":
        deviance = None
        if loss.is_defined_for(0, outcomes.actual.min()):
            deviance = loss.mean(outcomes.actual, outcomes.expected[:, None], outcomes.weights)
        total = float(outcomes.weights @ outcomes.expected)
        return AmountScores(
            deviance, outcomes.gini, total, significant(outcomes.by_risk(_CURVE_STEPS), _DIGITS)
        )


@form("factor")
class Factor:
    """Actual against expected totals, by the levels or the ranges of one column."""

    place: int
    labels: tuple[str, ...]
    sums: np.ndarray
    """The exposure, the actual total and the expected total of each label, in three rows."""


@form("amount_summary")
class AmountSummary:
    rows: int
    power: float
    """The Tweedie power of the deviances."""
    exposure: float
    actual: float
    dispersion: float
    """The variance of a total of actual targets, as a multiple of its expected value."""
    ours: AmountScores
    constant: AmountScores
    glm: AmountScores | None
    deciles: np.ndarray
    factors: tuple[Factor, ...]

    @staticmethod
    def of(
        outcomes: Outcomes,
        loss: TweedieDeviance,
        of_glm: np.ndarray | None,
        schema: Schema,
        columns: dict[int, np.ndarray],
    ) -> "AmountSummary":
        """Summarise the rows. `of_glm` has the GLM's predictions, and `columns` the factors by place."""
        weights = outcomes.weights
        ours = AmountScores.of(outcomes, loss)
        squares = np.square(weights * (outcomes.actual - outcomes.expected)).sum()
        factors = (_factor(schema, place, values, outcomes) for place, values in columns.items())
        return AmountSummary(
            len(weights),
            loss.power,
            float(weights @ outcomes.exposure),
            float(weights @ outcomes.actual),
            float(squares / (ours.total or 1)),
            ours,
            AmountScores.of(outcomes.of_constant, loss),
            None if of_glm is None else AmountScores.of(replace(outcomes, expected=of_glm), loss),
            significant(outcomes.by_risk(_DECILES), _DIGITS),
            tuple(factor for factor in factors if len(factor.labels) > 1),
        )


def reported_deviance(metric: object, tweedie_power: float, target: np.ndarray) -> TweedieDeviance:
    """Return the deviance to report: the metric if it is one, or else the one that suits the target."""
    is_deviance = metric in DEVIANCES
    name = str(metric) if is_deviance else deviance_for(target)
    loss = all_metrics(tweedie_power=tweedie_power if is_deviance else TWEEDIE_POWER)[name].surrogate
    assert isinstance(loss, TweedieDeviance)
    return loss


def main_factors(schema: Schema, values: np.ndarray, outcomes: Outcomes) -> list[int]:
    """Return the places of the columns along which the expected rate varies most, as a sample of rows shows."""
    places = [place for place in readable_places(schema) if place != schema.exposure_place]
    rows = np.random.default_rng(0).permutation(len(values))[:_SCREENED_ROWS]
    sample = outcomes.take(rows)

    def spread(place: int) -> float:
        exposure, _, expected = _factor(schema, place, values[rows, place], sample).sums
        if len(exposure) < 2:
            return 0.0
        return float(exposure @ np.square(expected / exposure - expected.sum() / exposure.sum()))

    return sorted(places[:_MOST_SCREENED_COLUMNS], key=spread, reverse=True)[:_MOST_FACTORS]


def _without_small_bins(bins: np.ndarray, least_rows: int) -> np.ndarray:
    """Renumber ordered bins from zero, merging each that has too few rows into its neighbour."""
    merged = []
    current = rows = 0
    for count in np.bincount(bins).tolist():
        merged.append(current)
        rows += count
        if rows >= least_rows:
            current, rows = current + 1, 0
    return np.minimum(merged, max(0, current - 1))[bins]


def _factor(schema: Schema, place: int, values: np.ndarray, outcomes: Outcomes) -> Factor:
    column = schema.columns[place]
    is_missing = np.isnan(values)
    present = values[~is_missing]
    if column.levels or is_code(column.name, present):
        own_bins, labels = _by_level(present, column.labels if column.levels else None, outcomes.least_rows)
    else:
        own_bins, labels = _by_range(present, column.part == "time")
    bins = np.full(len(values), len(labels))
    bins[~is_missing] = own_bins
    labels.append("missing")
    shown = np.flatnonzero(np.bincount(bins) >= outcomes.least_rows)
    return Factor(
        place, tuple(labels[each] for each in shown), significant(outcomes.sums(bins)[:, shown], _DIGITS)
    )


def _by_level(values: np.ndarray, names: Sequence[str] | None, least_rows: int) -> tuple[np.ndarray, list[str]]:
    """Return each row's bin and the bins' labels, with a bin for each common level and one for all others."""
    levels, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    labels = {}
    for code in sorted(commonest[counts[commonest] >= least_rows].tolist()):
        level = int(levels[code])
        if names is None:
            labels[code] = str(level)
        elif level < len(names):  # The code after the last name is that of rare and new values.
            labels[code] = names[level]
    shown = list(labels) if names is None else sorted(labels, key=labels.__getitem__)
    bin_of_code = np.full(len(levels), len(shown))
    bin_of_code[shown] = np.arange(len(shown))
    return bin_of_code[codes], [*(labels[code] for code in shown), "others"]


def _by_range(values: np.ndarray, is_date: bool) -> tuple[np.ndarray, list[str]]:
    """Return each row's bin and the bins' labels, for about equally many rows between rounded edges."""
    quantiles = np.quantile(values, np.arange(1, _NUMBER_BINS) / _NUMBER_BINS, method="lower")
    step = 10.0 ** np.floor(np.log10(np.diff(np.unique(quantiles)).min(initial=np.ptp(values) or 1)) - 0.5)
    if is_date:
        step = max(1.0, step)
    edges = np.unique(np.round(quantiles / step) * step)
    texts = [str(np.datetime64(int(edge), "D")) if is_date else f"{edge:.10g}" for edge in edges]
    between = [f"{low} to {high}" for low, high in pairwise(texts)]
    # The small margin keeps a value that equals an edge on the side that the label says, despite rounding.
    bins = (edges + 1e-6 * step).searchsorted(values)
    return bins, [f"up to {texts[0]}", *between, f"over {texts[-1]}"]
