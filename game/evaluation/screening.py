"""A cheap test of many expressions: how much of a model's errors the bins of each would explain."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from game.evaluation.errors import Errors
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression

_BINS = 16
_PARTS = 8
_ROWS_FOR_EDGES = 256
_CELLS_AT_ONCE = 60_000
"""So many values stay in the processor's cache."""
_FIRST_BLOCK, _RACED = 3000, 0.25
"""Candidates are scored on so many rows, and then this share of them on all."""
_STEP = 0.7
"""A feature that is known or chosen takes this share of what it explains from the errors."""
Bins = tuple[np.ndarray, int]
"""These are each row's bin, and the number of bins."""


class Screen:
    """The first `breeding` rows score candidates, and the others only choose among the best.

    The rows are in a drawn order. They fall into parts, by group or by time if they have any, and a bin gains
    only as far as its parts agree: so noise gains nothing, however many bins there are.
    """

    def __init__(self, evaluator: Evaluator, errors: Errors, breeding: int, rng: np.random.Generator) -> None:
        data = evaluator.data
        self._evaluator = evaluator
        self._breeding = breeding
        self._residuals, self._hessians = errors.residuals.copy(), errors.hessians
        self._penalties = 1 + 4 * errors.hessians.mean(axis=1)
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
        """Return each expression's Newton gain on the breeding rows, in nats."""
        if self._breeding < 2 * _FIRST_BLOCK:
            return self._gains(expressions, self._breeding)
        is_keyed = np.array([each.name == "target" for each in expressions], dtype=bool)
        gains, plain = np.zeros(len(expressions)), np.flatnonzero(~is_keyed)
        gains[plain] = self._gains([expressions[each] for each in plain.tolist()], _FIRST_BLOCK)
        leading = plain[np.argsort(-gains[plain], kind="stable")[: 8 + int(_RACED * len(plain))]]
        raced = np.concatenate([leading, np.flatnonzero(is_keyed)])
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
        """Return a row of quantile bins for each expression. Gaps have the last bin."""
        values = np.empty((len(expressions), rows), dtype=np.float32)
        for own, expression in zip(values, expressions, strict=True):
            own[:] = self._evaluator.values(expression)[:rows]
        ordered = np.sort(values[:, self._edge_rows], axis=1)
        places = np.arange(1, _BINS) * (ordered == ordered).sum(axis=1, keepdims=True) // _BINS
        edges = np.take_along_axis(ordered, places, axis=1)
        # A value that fills several bins, such as zero, gets one to itself.
        is_common = edges[:, :-1] == edges[:, 1:]
        edges[:, :-1] = np.where(is_common, np.nextafter(edges[:, :-1], np.float32(-np.inf)), edges[:, :-1])
        bins = np.isnan(values).view(np.uint8) * np.uint8(_BINS)
        for edge in edges.T:
            bins += (values > edge[:, None]).view(np.uint8)
        return bins

    def _bins(self, expression: Expression) -> Bins:
        """A mean target's levels are its bins. It is not worked out, so no breeding can find a leak in it."""
        if expression.name == "target":
            key = self._evaluator.key(expression.operands[0])
            return key.codes, len(key.levels)
        return self._binned([expression], len(self._parts))[0].astype(np.intp), _BINS + 1

    def _agreement(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Return the gain of each row of bins."""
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
        # What chance gives has a mean of zero, but spreads with the number of bins.
        return (agreement - np.sqrt(2 * np.square(masses / damped).sum(axis=(1, 2)))) / 2

    def _steps(self, bins: Bins, rows: int) -> np.ndarray:
        """Return each row's Newton step for each output, as learned from the first `rows`."""
        (codes, count), triples = bins, zip(self._residuals, self._hessians, self._penalties, strict=True)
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
        """Return by how many standard errors these steps lower the loss on the choosing rows."""
        rises = (self._residuals * steps)[:, self._breeding :].sum(axis=0)
        rises = rises if self._units is None else np.bincount(self._units[self._breeding :], rises)
        return float(rises.sum() / (np.linalg.norm(rises) or 1))

    def discount(self, known: Iterable[Expression]) -> None:
        """Take from the errors what these features explain, so that their twins gain little."""
        for expression in known:
            self._discount(self._bins(expression))

    def _discount(self, bins: Bins) -> None:
        self._residuals -= _STEP * self._hessians * self._steps(bins, len(self._parts))

    def chosen(
        self, offered: Sequence[Expression], least_certainty: float = 0, discount: float = 0
    ) -> Iterator[Expression]:
        """Yield features, each the best on the errors that the earlier ones have left, until none gains.

        Each part of an expression costs the share `discount` of its gain.
        """
        binned = {each: self._bins(each) for each in offered}

        def gain(expression: Expression) -> float:
            codes, count = bins = binned[expression]
            if self.certainty(self._steps(bins, self._breeding)) < least_certainty:
                return 0.0
            return float(self._agreement(codes[None], count)[0]) * (1 - discount) ** expression.size

        # Gains mostly fall, so an earlier one is a bound, and few need to be worked out again.
        bounds = {each: own for each in binned if (own := gain(each)) > 0}
        while bounds:
            del bounds[best := max(bounds, key=bounds.__getitem__)]
            if (own := gain(best)) > 0 and own >= max(bounds.values(), default=0):
                self._discount(binned[best])
                yield best
            elif own > 0:
                bounds[best] = own
