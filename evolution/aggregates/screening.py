"""Scores candidate aggregates by what they add to a model and to the aggregates that it has.

Aggregates are highly correlated: most are the same column over another window. A better window then explains
little of the residuals by itself, and much once the features in hand are partialled out. So this is a score
test in a ridge regression on normal scores, as in forward stepwise selection, with cluster-robust variances.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from evolution.aggregates.candidates import MISSING, Binned
from evolution.aggregates.rows import SearchRows
from game.evaluation.errors import Residuals

_TERMS = 4
"""A number enters as its normal score, the square of that, a flag for missing, and score times prediction."""
_RIDGE = 0.02
"""The ridge penalty as a share of a term's own sum of squares. It keeps a near copy from seeming new."""
_PRICE = 3.5
_PRICE_OF_A_PART = 0.8
_PRICE_OF_A_TERM = 2.0
"""The prices add up to the chi-square that a candidate must exceed, for being the best of many of its size."""
_CONFIRMED_CERTAINTY = 1.0
"""The effect, in standard errors, that a bred aggregate needs on the rows that took no part in breeding."""
_LEAST_PERIODS = 5
_SPARSE_KURTOSIS = 4


@dataclass(frozen=True)
class Score:
    gain: float
    """The expected drop in the loss of new rows, in nats. It is negative for noise."""
    p_value: float
    """The chance that noise would fit as well."""
    terms: int
    """How many of the feature's terms that gain uses."""


class PartialScreen:
    """Scores candidates against the residuals of a model, given the features in hand."""

    def __init__(
        self, rows: SearchRows, predictions: np.ndarray, known: Sequence[Binned], for_breeding: bool = False
    ) -> None:
        """A screen `for_breeding` leaves out the confirming rows."""
        self._used = np.flatnonzero(~rows.is_confirming) if for_breeding else np.arange(len(rows.data))
        self._share = len(self._used) / len(rows.data)
        self._is_confirming = rows.is_confirming[self._used]
        self._entities = rows.entities[self._used]
        self._periods = np.unique(rows.periods[self._used], return_inverse=True)[1]
        predictions = predictions[self._used]
        errors = Residuals.of(rows.data.take(self._used), predictions)
        hessians = errors.hessians.mean(axis=0)
        self._roots = np.sqrt(hessians + 0.02 * hessians.mean() + 1e-12).astype(np.float32)
        # Each period has its own intercept, so a feature gains nothing by telling the time.
        fixed = [self._periods == period for period in range(self._periods.max() + 1)]
        self._level = np.zeros(len(hessians), np.float32)
        if known and (level := Binned.of(np.nan_to_num(predictions[:, np.nanargmax(predictions.std(axis=0))]))):
            self._level = level.scores[level.bins]
            fixed.append(self._level)
        self._basis = np.ascontiguousarray(np.linalg.qr((np.array(fixed) * self._roots).T)[0].T, np.float32)
        """Rows whose outer products sum to the hat matrix of the regression on all that is in hand."""
        if known:
            self._basis = np.vstack([self._basis, self._ridge_basis(known)])
        self._residuals = self._partialled((errors.residuals / self._roots).astype(np.float32))

    def _ridge_basis(self, known: Sequence[Binned]) -> np.ndarray:
        terms = np.vstack([self._terms(each) for each in known])
        terms = self._partialled(terms / np.maximum(np.linalg.norm(terms, axis=1, keepdims=True), 1e-6))
        sizes, directions = np.linalg.eigh((terms @ terms.T).astype(float))
        is_kept = sizes > _RIDGE / 4
        ridge = _RIDGE + 5 / len(self._used)
        return (directions[:, is_kept] / np.sqrt(sizes[is_kept] + ridge)).astype(np.float32).T @ terms

    def _terms(self, feature: Binned) -> np.ndarray:
        """Return the feature's centred and weighted terms. A category's are flags for its commonest levels."""
        bins = feature.bins[self._used]
        if feature.is_category:
            terms = (bins == np.arange(_TERMS)[:, None]).astype(np.float32)
        else:
            scores = feature.scores.take(bins)
            terms = np.stack([scores, scores * scores, bins == MISSING, scores * self._level])
        terms -= terms.mean(axis=1, keepdims=True)
        return terms * self._roots

    def _partialled(self, terms: np.ndarray) -> np.ndarray:
        return terms - (terms @ self._basis.T) @ self._basis

    def _whitened(self, features: Sequence[Binned]) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's terms, made orthonormal to the basis and each other, and their coefficients."""
        terms = np.stack([self._terms(each) for each in features])
        rest = self._partialled(terms.reshape(-1, terms.shape[-1])).reshape(terms.shape)
        products = (terms @ rest.transpose(0, 2, 1)).astype(float)
        ridges = _RIDGE * np.einsum("ftr,ftr->ft", terms, terms) + np.mean(np.square(self._roots))
        factors = np.linalg.cholesky(products + ridges[:, :, None] * np.eye(_TERMS))
        whitening = np.linalg.inv(factors).astype(np.float32)
        return whitening @ rest, whitening @ (terms @ self._residuals.T)

    def rough_statistics(self, values: np.ndarray) -> np.ndarray:
        """Return the chi-square of each row of `values`, taken as one linear term. This is for many at once."""
        terms = values[:, self._used] * self._roots
        sizes = np.einsum("fr,fr->f", terms, terms)
        shared = np.square(terms @ self._basis.T).sum(axis=1)
        rest = np.maximum(sizes - shared, 0) + _RIDGE * sizes + np.mean(np.square(self._roots))
        return np.square(terms @ self._residuals.T).sum(axis=1) / rest

    def scores(self, features: Sequence[Binned]) -> list[Score]:
        return [self._score(*each) for each in zip(features, *self._whitened(features), strict=True)]

    def _score(
        self, feature: Binned, terms: np.ndarray, coefficients: np.ndarray, strictness: float = 1.0
    ) -> Score:
        """Score the first term alone and all terms together, and return the better."""
        is_live = np.einsum("tr,tr->t", terms, terms) > 1e-3
        gains, p_values = {}, [1.0]
        for count in (1, _TERMS):
            statistic = float(np.square(coefficients[:count]).sum())
            freedom = max(1, int(is_live[:count].sum())) * len(self._residuals)
            price = strictness * (_PRICE + _PRICE_OF_A_PART * feature.parts) + _PRICE_OF_A_TERM * (freedom - 1)
            inflation = 1.0
            if statistic > price / 2:
                inflation, under_noise = self._inflations(feature, coefficients[:count].T @ terms[:count])
                p_values.append(2 * chdtrc(freedom, statistic / under_noise))
            gains[count] = (statistic / self._share - price * inflation) / 2
        best = max(gains, key=gains.__getitem__)
        return Score(gains[best], min(p_values), best)

    def _inflations(self, feature: Binned, fitted: np.ndarray) -> tuple[float, float]:
        """Return how many times the variance of a fit's score exceeds that for independent, equal rows.

        The first factor is for ranking features, and the second for testing whether the target is noise.
        """
        parts = (fitted * self._residuals).sum(axis=0).astype(float)
        sizes = np.square(fitted).sum(axis=0).astype(float)
        expected = sizes.sum() or 1.0
        # What a true effect adds to each row is no variance.
        deviations = parts - sizes * parts.sum() / expected
        # Rows that share a period and a value may share a parent, such as a shop, and then its luck too.
        cells = self._periods * (MISSING + 1) + feature.bins[self._used]
        clusters = [self._entities, cells] if self._periods.any() else [self._entities]
        by_cluster = [np.square(np.bincount(each, deviations)).sum() for each in clusters]
        variance = max(expected, deviations @ deviations, *by_cluster)
        if (periods := self._periods.max() + 1) >= _LEAST_PERIODS:
            by_period = np.square(np.bincount(self._periods, deviations)).sum()
            variance = max(variance, by_period * periods / (periods - 1))
        by_row = parts @ parts or 1.0
        by_entity = np.square(np.bincount(self._entities, parts)).sum()
        clustering = max(1.0, by_entity / by_row, by_cluster[-1] / (deviations @ deviations or 1.0))
        # Under noise the expected variance holds, but a sum over a few rows is too far from normal to trust it.
        is_sparse = len(sizes) * (sizes @ sizes) > _SPARSE_KURTOSIS * expected**2
        under_noise = max(1.0, by_row / expected if is_sparse else 1.0) * clustering
        return variance / expected, under_noise

    def joint_certainty(self, features: Sequence[Binned]) -> float:
        """Return in standard errors how far the features' effects together recur on the confirming rows."""
        return self._certainty(self._whitened(features)[0][:, 0])

    def _certainty(self, terms: np.ndarray) -> float:
        """Return in standard errors how far the fit on the breeding rows lowers the confirming rows' loss."""
        later = self._is_confirming
        coefficients = terms[:, ~later] @ self._residuals[:, ~later].T
        parts = ((coefficients.T @ terms[:, later]) * self._residuals[:, later]).sum(axis=0)
        return float(parts.sum() / (np.linalg.norm(np.bincount(self._entities[later], parts)) or 1))

    def chosen(
        self, features: Sequence[Binned], confirms: bool = False, strictness: float = 1.0
    ) -> Iterator[int]:
        """Yield positions by greedy forward selection, until no gain is positive.

        With `confirms`, a feature has to pay on the confirming rows too. `strictness` scales its price.
        """
        # Gains mostly fall as features are added, so an earlier one is a bound, and few are worked out again.
        bounds = dict.fromkeys(range(len(features)), np.inf)
        while bounds:
            best = max(bounds, key=bounds.__getitem__)
            del bounds[best]
            [terms], [coefficients] = self._whitened([features[best]])
            score = self._score(features[best], terms, coefficients, strictness)
            if score.gain <= 0 or (confirms and self._certainty(terms[: score.terms]) <= _CONFIRMED_CERTAINTY):
                continue
            if score.gain < max(bounds.values(), default=0):
                bounds[best] = score.gain
                continue
            self._residuals = self._residuals - coefficients.T @ terms
            self._basis = np.vstack([self._basis, terms])
            yield best


def adjusted_p_values(p_values: Sequence[float]) -> np.ndarray:
    """Return Benjamini and Hochberg's adjusted p-values."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * len(order) / np.arange(1, len(order) + 1)
    return np.minimum.accumulate(scaled[::-1])[::-1][np.argsort(order)]
