"""The rows that formulas are fitted to, and the merit by which formulas are ranked on them."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from evolution.formulas.inputs import Inputs, least_support
from evolution.formulas.nodes import COLUMN, SCORES, Node, number, weight
from evolution.formulas.operations import computed
from evolution.formulas.probes import probes_near
from game.dataset import Dataset
from game.formulas.objective import Objective
from game.formulas.tape import score_matrix
from game.losses import Loss

_CACHE_BYTES = 32_000_000
_COLUMN_PRICE = 0.5
"""Naming a column costs this multiple of the logarithm of the number of columns that it was picked from."""
_BEND_PRICE = 5.0
"""A nonlinear step (`Node.bends`) is picked among thousands, and so gains about this much by chance."""
_BEND_SHARE = 0.002
"""A step also makes a formula harder to read, so on a large table it has to remove this share of the loss."""
_IMITATING_PRICE = 0.25
"""The share of the prices that is charged if the target is a reference's predictions."""
_FREE_REACH = 0.25
"""On new rows, predictions may leave their range on the training rows by this share of it, at no price."""
_BLOW_UP_PRICE = 3.0
"""An excess beyond that counts as if the noise were a third of the target's variance."""


class Table:
    """Computes trees on some rows. The values of trees without weights are cached, and must not be changed."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells
        self._cache: dict[str, np.ndarray] = {}
        self._room = max(50, _CACHE_BYTES // (8 * max(1, len(cells))))

    def __len__(self) -> int:
        return len(self.cells)

    def values(self, node: Node) -> Any:
        """Return a tree's value in each row, or one number for a constant."""
        if node.is_constant:
            return node.value
        if node.weights:
            return computed(node.op, [self.values(each) for each in node.children])
        found = self._cache.get(node.key)
        if found is None:
            if len(self._cache) > self._room:
                self._cache.clear()
            if node.op == COLUMN:
                found = self.cells[:, int(node.value)].astype(float)
            else:
                found = computed(node.op, [self.values(each) for each in node.children])
            self._cache[node.key] = found
        return found

    def scores(self, formula: Node) -> np.ndarray:
        return score_matrix([self.values(each) for each in formula.children], len(self))


class Sample(Table, Objective):
    """Rows with their target.

    A formula's *misfit* is its deviance on the scale of a chi-squared statistic. Its *merit* is the misfit to
    expect on new rows, plus a *price* for its structure, and its `blow_up`. Less is better.
    """

    def __init__(
        self, inputs: Inputs, cells: np.ndarray, target: np.ndarray, weights: np.ndarray, loss: Loss
    ) -> None:
        Table.__init__(self, cells)
        Objective.__init__(self, target, weights, loss)
        self.inputs = inputs
        self.least_support = least_support(len(cells))
        self._column_price = _COLUMN_PRICE * math.log(2 + len(inputs.leaves))
        if loss.classes:
            whole_loss = self.constant_deviance / 2
        else:
            whole_loss = self.total_weight / loss.rows_per_event(target, weights)
        self.reading_price = _BEND_SHARE * whole_loss
        """The part of a bend's price that is for the reader's sake, and not for selection bias."""
        self._bend_price = _BEND_PRICE + self.reading_price

    @staticmethod
    def drawn(data: Dataset, inputs: Inputs, rows: np.ndarray, most: int, rng: np.random.Generator) -> "Sample":
        """Return about `most` of these rows. Rare classes or events are all kept, and the rest reweighted."""
        rows = rows[data.row_weights[rows] > 0]
        weights = data.row_weights[rows] / data.row_weights[rows].mean()
        if len(rows) > most:
            strata = data.loss.strata(data.target[rows])
            counts = np.bincount(strata)
            chances = np.minimum(1, _stratum_cap(counts, most) / np.maximum(counts, 1))
            is_drawn = rng.random(len(rows)) < chances[strata]
            rows, weights = rows[is_drawn], (weights / chances[strata])[is_drawn]
            # A row of the rarest stratum that matters keeps a weight of 1, and so counts as one row.
            weights *= chances[counts >= np.median(counts[counts > 0]) / 100].max()
        return Sample(inputs, data.values[rows], data.target[rows], weights, data.loss)

    def imitating(self, scores: np.ndarray) -> Self:
        """Also lower the prices, since predictions have less noise to fit by chance than the target has."""
        changed = super().imitating(scores)
        changed._column_price *= _IMITATING_PRICE
        changed._bend_price *= _IMITATING_PRICE
        return changed

    @property
    def constant(self) -> Node:
        """The best formula that reads no column. Among several classes, the commonest has a score of zero."""
        if not self.is_softmax:
            return Node(SCORES, [weight(each) for each in self.constant_scores])
        commonest = int(self.constant_scores.argmax())
        scores = [weight(each - self.constant_scores[commonest]) for each in self.constant_scores]
        scores[commonest] = number(0)
        return Node(SCORES, scores)

    def misfit(self, deviance: Any) -> Any:
        """Return twice the negative log likelihood, up to a constant. A numeric target's noise is estimated."""
        if self.loss.classes:
            return deviance
        return 2 / self.loss.degree * self.total_weight * np.log(deviance + self.noise_floor)

    def price(self, columns: Any, bends: Any) -> Any:
        """Return the price of a tree that has so many `Node.columns` and `Node.bends`."""
        return self._column_price * columns + self._bend_price * bends

    def blow_up(self, formula: Node, scores: np.ndarray) -> float:
        """Return the misfit to add for predictions that run away just outside these rows, which get `scores`.

        The excess counts against the target's whole variance, and not against its noise. So it weighs little
        beside what a law gains, and a law that rises steeply still wins.
        """
        if self.loss.classes or not formula.columns:  # A probability cannot run away.
            return 0.0
        usual, probed = (self.loss.to_predictions(each) for each in (scores, self._probes.scores(formula)))
        low, high = usual.min(), usual.max()
        excess = np.fmax(np.maximum(probed - high, low - probed) - _FREE_REACH * (high - low), 0)
        return _BLOW_UP_PRICE * self.total_weight * math.log1p(np.square(excess).mean() / self._target_variance)

    @cached_property
    def _probes(self) -> Table:
        return Table(probes_near(self.cells, list(self.inputs.ranges)))

    @cached_property
    def _target_variance(self) -> float:
        centred = self.target - np.average(self.target, weights=self.weights)
        return float(np.average(np.square(centred), weights=self.weights)) + 1e-300


def _stratum_cap(counts: np.ndarray, total: int) -> float:
    """Return the number of rows at which to cap each stratum, so that `total` rows are left in all."""
    ordered = np.sort(counts)
    caps = (total - (np.cumsum(ordered) - ordered)) / np.arange(len(ordered), 0, -1)
    return float(caps[np.argmax(caps <= ordered)])
