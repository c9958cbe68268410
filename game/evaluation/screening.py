"""Screening of candidate features, by how much of a model's residuals their bins explain."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from game.evaluation.errors import Residuals
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression

_BINS = 16
_PARTS = 8
_ROWS_FOR_EDGES = 256
_CELLS_AT_ONCE = 60_000
"""The number of feature values that are binned at a time, so that they stay in the processor's cache."""
_FIRST_BLOCK = 3000
"""The number of rows on which all candidates are scored first, if the table is large."""
_RACED = 0.25
"""The share of the candidates, the best on the first block of rows, that is then scored on all breeding rows.
"""
_STEP = 0.7
"""The learning rate with which an accepted feature's fit is subtracted from the residuals."""
Bins = tuple[np.ndarray, int]
"""A binned feature: each row's bin, and the number of bins."""


class Screen:
    """Scores candidate features by how much a Newton step on their bins would lower a model's loss.

    The rows must be shuffled. The first `breeding` rows score candidates during the search, and the others are
    used only to choose among the best. The rows are divided into parts, by group or time if there is one. A bin
    gains only as far as its parts' residuals agree, so noise has no expected gain, however many bins there are.
    """

    def __init__(
        self, evaluator: Evaluator, errors: Residuals, breeding: int, rng: np.random.Generator
    ) -> None:
        data = evaluator.data
        self._evaluator = evaluator
        self._breeding = breeding
        self._residuals, self._hessians = errors.residuals.copy(), errors.hessians
        self._penalties = 1 + 4 * data.rows_per_event * errors.hessians.mean(axis=1)
        self._units = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
        self._is_independent = data.groups is None and data.times is None
        self._parts = (np.arange(len(data)) if self._units is None else self._units) % _PARTS
        if data.times is not None:
            self._parts = np.quantile(data.times, np.arange(1, _PARTS) / _PARTS).searchsorted(data.times)
        # Bins are narrow where the model is unsure.
        doubt = errors.hessians[:, : min(breeding, _FIRST_BLOCK)].sum(axis=0) + 1e-12
        doubt += doubt.mean() / 2
        self._edge_rows = np.sort(rng.choice(len(doubt), _ROWS_FOR_EDGES, p=doubt / doubt.sum()))

    def gains(self, expressions: Sequence[Expression]) -> np.ndarray:
        """Return each expression's estimated loss reduction, in nats, on the rows that guide the search.

        On a large table, the weaker candidates are scored only on a first block of those rows.
        """
        if self._breeding < 2 * _FIRST_BLOCK:
            return self._gains(expressions, self._breeding)
        is_target_encoding = np.array([each.name == "target" for each in expressions], dtype=bool)
        gains, plain = np.zeros(len(expressions)), np.flatnonzero(~is_target_encoding)
        gains[plain] = self._gains([expressions[each] for each in plain.tolist()], _FIRST_BLOCK)
        leading = plain[np.argsort(-gains[plain], kind="stable")[: 8 + int(_RACED * len(plain))]]
        raced = np.concatenate([leading, np.flatnonzero(is_target_encoding)])
        gains[raced] = self._gains([expressions[each] for each in raced.tolist()], self._breeding)
        return gains

    def _gains(self, expressions: Sequence[Expression], rows: int) -> np.ndarray:
        gains, size = np.zeros(len(expressions)), max(1, _CELLS_AT_ONCE // rows)
        plain = [place for place, each in enumerate(expressions) if each.name != "target"]
        for first in range(0, len(plain), size):
            places = plain[first : first + size]
            gains[places] = self._agreement(
                self._binned([expressions[each] for each in places], rows), _BINS + 1
            )
        for place, each in enumerate(expressions):
            if each.name == "target":
                codes, count = self._bins(each)
                gains[place] = self._agreement(codes[None, :rows], count)[0]
        return gains

    def _binned(self, expressions: Sequence[Expression], rows: int) -> np.ndarray:
        """Return each expression's quantile bins on the first `rows` rows. Missing values get the last bin."""
        values = np.empty((len(expressions), rows), dtype=np.float32)
        for own, expression in zip(values, expressions, strict=True):
            own[:] = self._evaluator.values(expression)[:rows]
        ordered = np.sort(values[:, self._edge_rows], axis=1)
        places = np.arange(1, _BINS) * (~np.isnan(ordered)).sum(axis=1, keepdims=True) // _BINS
        edges = np.take_along_axis(ordered, places, axis=1)
        # A value that fills several bins, such as zero, gets one to itself.
        is_common = edges[:, :-1] == edges[:, 1:]
        edges[:, :-1] = np.where(is_common, np.nextafter(edges[:, :-1], np.float32(-np.inf)), edges[:, :-1])
        bins = np.isnan(values).view(np.uint8) * np.uint8(_BINS)
        for edge in edges.T:
            bins += (values > edge[:, None]).view(np.uint8)
        return bins

    def _bins(self, expression: Expression) -> Bins:
        """Return an expression's bin for every row, and the number of bins.

        A target encoding is binned by the categories that it encodes. Its values are never computed, so the
        search cannot exploit target leakage.
        """
        if expression.name == "target":
            key = self._evaluator.key(expression.operands[0])
            return key.codes, len(key.levels)
        return self._binned([expression], len(self._parts))[0].astype(np.intp), _BINS + 1

    def _agreement(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Return the loss reduction, in nats, of each binned feature (one row of `bins`).

        It is the usual Newton gain, squared gradient sum over hessian sum, but counts only products of
        gradients from different parts of the rows. One standard deviation of the gain of pure noise is
        subtracted.
        """
        rows, shape = bins.shape[1], (len(bins), len(self._residuals), count)
        # Where most bins have few rows, each row is a part by itself if it can be.
        parts = 1 if self._is_independent and count > _BINS + 1 else _PARTS
        sums, masses = np.empty((*shape[:2], parts * count)), np.empty(shape)
        squares, starts = np.empty(shape), self._parts[:rows] * (count if parts > 1 else 0)
        for place, own in enumerate(bins):
            own = own.astype(np.intp, copy=False)
            cells = own + starts
            for output, residuals in enumerate(self._residuals[:, :rows]):
                sums[place, output] = np.bincount(cells, residuals, parts * count)
                masses[place, output] = np.bincount(own, self._hessians[output, :rows], count)
                if parts == 1:
                    squares[place, output] = np.bincount(own, np.square(residuals), count)
        if parts > 1:
            by_part = sums.reshape(*shape[:2], parts, count)
            sums, squares = by_part.sum(axis=2), np.square(by_part).sum(axis=2)
        damped = masses + self._penalties[:, None]
        agreement = ((np.square(sums) - squares) / damped).sum(axis=(1, 2)) * parts / max(1, parts - 1)
        # The gain of pure noise has a mean of zero, but its variance grows with the number of bins.
        return (agreement - np.sqrt(2 * np.square(masses / damped).sum(axis=(1, 2)))) / 2

    def _steps(self, bins: Bins, rows: int) -> np.ndarray:
        """Return the Newton step of each row's bin for each output, estimated on the first `rows` rows."""
        codes, count = bins
        triples = zip(self._residuals, self._hessians, self._penalties, strict=True)
        own = codes[:rows]
        return np.array(
            [
                (
                    np.bincount(own, residuals[:rows], count)
                    / (np.bincount(own, hessians[:rows], count) + penalty)
                )
                for residuals, hessians, penalty in triples
            ]
        )[:, codes]

    def certainty(self, steps: np.ndarray) -> float:
        """Return the z-score of the loss reduction from these Newton steps, on the rows after `breeding`."""
        rises = (self._residuals * steps)[:, self._breeding :].sum(axis=0)
        rises = rises if self._units is None else np.bincount(self._units[self._breeding :], rises)
        return float(rises.sum() / (np.linalg.norm(rises) or 1))

    def discount(self, known: Iterable[Expression]) -> None:
        """Subtract from the residuals what the `known` features explain, so that similar candidates gain
        little.
        """
        for expression in known:
            self._discount(self._bins(expression))

    def _discount(self, bins: Bins) -> None:
        self._residuals -= _STEP * self._hessians * self._steps(bins, len(self._parts))

    def chosen(
        self, offered: Sequence[Expression], least_certainty: float = 0, discount: float = 0
    ) -> Iterator[Expression]:
        """Yield features by greedy forward selection on the residuals, until none has a positive gain.

        A feature must reach the z-score `least_certainty` on the rows after `breeding`. Its gain is reduced by
        the share `discount` for each node of its expression.
        """
        binned = {each: self._bins(each) for each in offered}

        def gain(expression: Expression) -> float:
            codes, count = bins = binned[expression]
            if self.certainty(self._steps(bins, self._breeding)) < least_certainty:
                return 0.0
            return float(self._agreement(codes[None], count)[0]) * (1 - discount) ** expression.size

        # Gains mostly fall, so an earlier one is a bound, and few need to be worked out again.
        first_gains = {each: gain(each) for each in binned}
        bounds = {each: own for each, own in first_gains.items() if own > 0}
        while bounds:
            best = max(bounds, key=bounds.__getitem__)
            del bounds[best]
            own = gain(best)
            if own > 0 and own >= max(bounds.values(), default=0):
                self._discount(binned[best])
                yield best
            elif own > 0:
                bounds[best] = own
