"""Tests of whether some rows have a higher mean loss than the others."""

from statistics import NormalDist

import numpy as np

_LEAST_ERRORS = 3
"""How many standard errors a slice's mean loss must be above the table's. Many slices are tested, so 3."""
_CAPS = (0.9, 0.98, 0.997)
"""The quantiles at which losses are winsorised: from errors that are larger throughout to a few huge ones."""
_FALSE_ALARMS = 0.01
"""The probability that the test on winsorised losses reports any slice when no slice is truly worse."""
_LEAST_RATIO = 1.5
"""The least ratio of a slice's mean loss to the other rows' for the test on winsorised losses to apply.

Winsorising hides the other rows' outliers, so the unclipped losses must show a difference too.
"""
_TINY = 1e-300


class ExcessLoss:
    """Finds the slices of a table whose loss is above the mean by more than chance.

    A slice passes if its mean loss is three of its own standard errors above the table's. Large errors inflate
    that standard error as much as the mean, so heavy tails never pass. They get a permutation test instead, on
    winsorised losses, with Bonferroni's correction for the `slices` that are tested. `losses` have a mean of 1.
    """

    def __init__(self, losses: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, slices: int) -> None:
        self._losses = losses
        self._weights = weights / weights.sum()
        self._groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self._capped = [np.minimum(losses, cap) for cap in np.quantile(losses[weights > 0], _CAPS)]
        self._least_score = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(_CAPS) / max(1, slices))

    def worst_among(self, codes: np.ndarray, is_tested: np.ndarray) -> int | None:
        """Return the code of the slice whose loss is most significantly above the mean, or None if none is.

        `codes` gives each row's slice, and `is_tested` marks the slices that may be returned.
        """
        shares = np.maximum(np.bincount(codes, self._weights), _TINY)
        means = np.bincount(codes, self._weights * self._losses) / shares
        deviations = self._weights * (self._losses - means[codes])
        variances = np.bincount(codes, deviations**2)
        if self._groups is not None:
            variances = np.maximum(variances, self._by_group(deviations, codes))
        lower_bounds = np.where(is_tested, means - _LEAST_ERRORS * np.sqrt(variances) / shares, 0)
        if lower_bounds.max() > 1:
            return int(lower_bounds.argmax())

        others = (1 - shares * means) / np.maximum(1 - shares, _TINY)
        candidates = np.flatnonzero(is_tested & (means > 1) & (means >= _LEAST_RATIO * others))
        scores = [max(self._score(codes == code, losses) for losses in self._capped) for code in candidates]
        if max(scores, default=0) > self._least_score:
            return int(candidates[np.argmax(scores)])
        return None

    def _by_group(self, deviations: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the cluster-robust variance of each slice's sum."""
        assert self._groups is not None
        count = codes.max() + 1
        cells, places = np.unique(self._groups * count + codes, return_inverse=True)
        sums = np.bincount(places, deviations)
        groups = np.bincount(cells % count, minlength=count)
        # With few groups, three standard errors of Student's t are this much wider. One group proves nothing.
        widening = np.where(groups > 2, (1 + 3 / np.maximum(groups - 2, 1)) ** 2, np.inf)
        return np.maximum(np.bincount(cells % count, sums**2, count), _TINY) * widening

    def _score(self, rows: np.ndarray, losses: np.ndarray) -> float:
        """Return how far the rows' mean loss is above what shuffled losses give, as a standard normal score."""
        contrast = self._weights * (rows - self._weights[rows].sum())
        centred = losses - losses.mean()
        variance = np.mean(centred**2) * np.sum(contrast**2)
        if variance <= 0:
            return 0.0
        skew = max(1e-3, np.mean(centred**3) * np.sum(contrast**3) / variance**1.5)
        score = contrast @ centred / np.sqrt(variance)
        if self._groups is not None:
            # The rows of a group err together, and then count as fewer rows: Kish's design effect.
            terms = contrast * centred
            effect = max(1, np.sum(np.bincount(self._groups, terms) ** 2) / max(terms @ terms, _TINY))
            score = score / np.sqrt(effect)
            skew = skew * np.sqrt(effect)
        # Wilson and Hilferty's cube root turns a gamma variable of this skew into a normal one.
        return float(6 / skew * (np.cbrt(1 + skew * score / 2) - 1) + skew / 6)
