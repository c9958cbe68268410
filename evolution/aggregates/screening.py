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
_PRICE = 7.0
"""The chi-square that a candidate must exceed, for being the best of many. Each further term costs 2 more."""
_LEAST_PERIODS = 5
_SPARSE_KURTOSIS = 4


@dataclass(frozen=True)
class Score:
    gain: float
    """The expected drop in the loss of new rows, in nats. It is negative for noise."""
    p_value: float
    """The chance that noise would fit as well."""


class PartialScreen:
    """Scores candidates against the residuals of a model, given the features in hand."""

    def __init__(self, rows: SearchRows, predictions: np.ndarray, known: Sequence[Binned]) -> None:
        self._rows = rows
        errors = Residuals.of(rows.data, predictions)
        hessians = errors.hessians.mean(axis=0)
        self._roots = np.sqrt(hessians + 0.02 * hessians.mean() + 1e-12).astype(np.float32)
        level = Binned.of(np.nan_to_num(predictions[:, -1])) if known else None
        self._level = np.zeros(len(hessians), np.float32) if level is None else level.scores[level.bins]
        # Each period has its own intercept, so a feature gains nothing by telling the time.
        periods = rows.periods == np.arange(rows.periods.max() + 1)[:, None]
        fixed = np.linalg.qr((np.vstack([periods, self._level]) * self._roots).T[:, : None if level else -1])[0]
        self._basis = np.ascontiguousarray(fixed.T, np.float32)
        """Rows whose outer products sum to the hat matrix of the regression on all that is in hand."""
        if known:
            terms = np.vstack([self._terms(each) for each in known])
            terms = self._partialled(terms / np.maximum(np.linalg.norm(terms, axis=1, keepdims=True), 1e-6))
            sizes, directions = np.linalg.eigh((terms @ terms.T).astype(float))
            is_kept = sizes > _RIDGE / 4
            ridge = _RIDGE + 5 / len(hessians)
            scaled = (directions[:, is_kept] / np.sqrt(sizes[is_kept] + ridge)).astype(np.float32)
            self._basis = np.vstack([self._basis, scaled.T @ terms])
        self._residuals = self._partialled((errors.residuals / self._roots).astype(np.float32))

    def _terms(self, feature: Binned) -> np.ndarray:
        """Return the feature's centred and weighted terms. A category's are flags for its commonest levels."""
        if feature.is_category:
            terms = (feature.bins == np.arange(_TERMS)[:, None]).astype(np.float32)
        else:
            scores = feature.scores[feature.bins]
            terms = np.stack([scores, scores * scores, feature.bins == MISSING, scores * self._level])
        terms -= terms.mean(axis=1, keepdims=True)
        return terms * self._roots

    def _partialled(self, terms: np.ndarray) -> np.ndarray:
        return terms - (terms @ self._basis.T) @ self._basis

    def _whitened(self, features: Sequence[Binned]) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's terms made orthonormal, with the basis partialled out and without."""
        terms = np.stack([self._terms(each) for each in features])
        flat = terms.reshape(-1, terms.shape[-1])
        rest = self._partialled(flat).reshape(terms.shape)
        products = (terms @ rest.transpose(0, 2, 1)).astype(float)
        ridges = _RIDGE * np.einsum("ftr,ftr->ft", terms, terms) + np.mean(np.square(self._roots))
        factors = np.linalg.cholesky(products + ridges[:, :, None] * np.eye(_TERMS))
        whitening = np.linalg.inv(factors).astype(np.float32)
        return whitening @ rest, whitening @ terms

    def scores(self, features: Sequence[Binned]) -> list[Score]:
        whitened, unpartialled = self._whitened(features)
        steps = unpartialled @ self._residuals.T
        return [self._score(*each) for each in zip(whitened, steps, strict=True)]

    def _score(self, terms: np.ndarray, steps: np.ndarray) -> Score:
        """Score the first term alone and all terms together, and return the better."""
        is_live = np.einsum("tr,tr->t", terms, terms) > 1e-3
        gains, p_values = [], []
        for used in (slice(1), slice(None)):
            statistic = float(np.square(steps[used]).sum())
            freedom = max(1, int(is_live[used].sum())) * len(self._residuals)
            price = _PRICE + 2 * (freedom - 1)
            inflation = null_inflation = 1.0
            if statistic > price / 2:
                inflation, null_inflation = self._inflations(steps[used].T @ terms[used])
            gains.append((statistic - price * inflation) / 2)
            p_values.append(2 * chdtrc(freedom, statistic / null_inflation) if statistic > price else 1.0)
        return Score(max(gains), min(p_values))

    def _inflations(self, fitted: np.ndarray) -> tuple[float, float]:
        """Return how many times the variance of a fit's score exceeds that for independent, equal rows.

        The first factor is for ranking features, and the second for testing whether the target is noise.
        """
        rows = self._rows
        parts = (fitted * self._residuals).sum(axis=0).astype(float)
        sizes = np.square(fitted).sum(axis=0).astype(float)
        expected = sizes.sum() or 1.0
        by_row = parts @ parts or 1.0
        by_entity = np.square(np.bincount(rows.entities, parts)).sum()
        variance = max(expected, by_row, by_entity)
        periods = rows.periods.max() + 1
        if periods >= _LEAST_PERIODS:
            beyond_share = np.bincount(rows.periods, parts - sizes * parts.sum() / expected)
            variance = max(variance, np.square(beyond_share).sum() * periods / (periods - 1))
        # Under noise the expected variance holds, but a sum over a few rows is too far from normal to trust it.
        is_sparse = len(sizes) * (sizes @ sizes) > _SPARSE_KURTOSIS * expected**2
        under_noise = max(1.0, by_row / expected if is_sparse else 1.0) * max(1.0, by_entity / by_row)
        return variance / expected, under_noise

    def chosen(self, features: Sequence[Binned], factors: Sequence[float]) -> Iterator[int]:
        """Yield positions by greedy forward selection, until no gain is positive. `factors` scale the gains."""
        # Gains mostly fall as features are added, so an earlier one is a bound, and few are worked out again.
        bounds = dict.fromkeys(range(len(features)), np.inf)
        while bounds:
            best = max(bounds, key=bounds.__getitem__)
            del bounds[best]
            gain = self.scores([features[best]])[0].gain * factors[best]
            if gain > 0 and gain >= max(bounds.values(), default=0):
                [whitened], [unpartialled] = self._whitened([features[best]])
                self._residuals = self._residuals - (self._residuals @ unpartialled.T) @ whitened
                self._basis = np.vstack([self._basis, whitened])
                yield best
            elif gain > 0:
                bounds[best] = gain
