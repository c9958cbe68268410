"""How a model of counts or amounts does: its deviance, its ranking of risks, and its totals.

All of it is sums over bins of many rows, so a saved model can hold it without holding any row. A bin also has
several claims or none, since the sum of a bin with one claim would be that claim.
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
_LEAST_CLAIMS = 3
_MOST_BINS_OF_FEW_ROWS = 20
_DECILES = 10
_STEPS_IN_A_DECILE = 4
_NUMBER_BINS = 8
_MOST_LEVELS = 14
_MOST_FACTORS = 12
_MOST_SCREENED_COLUMNS = 200
_SCREENED_ROWS = 3000
_DIGITS = 4
_OTHERS = "others"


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
        """The fewest rows in a bin, which is lower in a small table. Smaller bins are merged."""
        fewest = 1 if self.shows_rows else LEAST_ROWS
        return int(np.clip(len(self.actual) // _MOST_BINS_OF_FEW_ROWS, fewest, _USUAL_LEAST_ROWS))

    def counts(self, bins: np.ndarray) -> np.ndarray:
        """Return a line for each bin, with its number of rows and of claims, which are targets other than 0."""
        return np.column_stack([np.bincount(bins), np.bincount(bins, self.actual != 0)])

    def may_show(self, counts: np.ndarray) -> bool:
        """Return whether a bin with these `counts` is large enough to be shown."""
        rows, claims = counts
        return bool(rows >= self.least_rows and (self.shows_rows or not 0 < claims < _LEAST_CLAIMS))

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

    def by_risk(self, steps_in_a_decile: int = 1) -> np.ndarray:
        """Return the `sums` of the deciles of exposure, the lowest rates first, or of finer steps.

        A step never spans two deciles, or the difference between both kinds of sums could be a single claim.
        """
        ranks = self.ranks
        exposure = self.sums(ranks)[0]
        middles = (np.cumsum(exposure) - exposure / 2) / exposure.sum()
        count = _DECILES * steps_in_a_decile
        steps = (middles * count).astype(int).clip(max=count - 1)[ranks]
        counts = self.counts(steps)
        tenths = np.arange(len(counts)) // steps_in_a_decile
        deciles = self._merged(self.counts(tenths[steps]))[tenths]
        bins = np.zeros(len(counts), dtype=int)
        first = 0
        for decile in np.unique(deciles):
            bins[deciles == decile] = first + self._merged(counts[deciles == decile])
            first = bins.max() + 1
        return self.sums(bins[steps])

    def _merged(self, counts: np.ndarray) -> np.ndarray:
        """Return new numbers for ordered bins with these `counts`, which join neighbours that are too small."""
        starts = [0]
        for end in range(1, len(counts)):
            if self.may_show(counts[starts[-1] : end].sum(axis=0)):
                starts.append(end)
        while len(starts) > 1 and not self.may_show(counts[starts[-1] :].sum(axis=0)):
            starts.pop()
        return np.searchsorted(starts, np.arange(len(counts)), "right") - 1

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
            deviance, outcomes.gini, total, significant(outcomes.by_risk(_STEPS_IN_A_DECILE), _DIGITS)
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
            significant(outcomes.by_risk(), _DIGITS),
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
    sample = replace(outcomes.take(rows), shows_rows=True)  # Nothing of it is stored.

    def spread(place: int) -> float:
        exposure, _, expected = _factor(schema, place, values[rows, place], sample).sums
        if len(exposure) < 2:
            return 0.0
        return float(exposure @ np.square(expected / exposure - expected.sum() / exposure.sum()))

    return sorted(places[:_MOST_SCREENED_COLUMNS], key=spread, reverse=True)[:_MOST_FACTORS]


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
    shown, pooled = _shown_and_pooled(outcomes.counts(bins), labels, outcomes)
    sums = outcomes.sums(bins)
    names = [labels[each] for each in shown]
    columns = [sums[:, each] for each in shown]
    if pooled:
        names.append(_pooled_label([labels[each] for each in pooled]))
        columns.append(sums[:, pooled].sum(axis=1))
    return Factor(place, tuple(names), significant(np.column_stack(columns), _DIGITS))


def _shown_and_pooled(counts: np.ndarray, labels: list[str], outcomes: Outcomes) -> tuple[list[int], list[int]]:
    """Return the bins that are shown by themselves, and those that share one line, the largest first.

    A small bin cannot just be left out, since it would be the total less the bins that are shown.
    """
    by_size = [each for each in np.argsort(-counts[:, 0], kind="stable").tolist() if counts[each, 0]]
    shown = [each for each in by_size if outcomes.may_show(counts[each]) and labels[each] != _OTHERS]
    pooled = [each for each in by_size if each not in shown]
    while pooled and shown and not outcomes.shows_rows and not outcomes.may_show(counts[pooled].sum(axis=0)):
        pooled.append(shown.pop())
    return sorted(shown), sorted(pooled, key=by_size.index)


def _pooled_label(labels: list[str]) -> str:
    return labels[0] if len(labels) == 1 or labels[0] == _OTHERS else f"{labels[0]} and {_OTHERS}"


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
    return bin_of_code[codes], [*(labels[code] for code in shown), _OTHERS]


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
