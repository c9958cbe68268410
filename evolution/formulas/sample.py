"""The rows that formulas are fitted to, and the loss on them in the form that Newton's method needs."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evolution.formulas.inputs import Inputs, least_support
from evolution.formulas.nodes import COLUMN, SCORES, Node, number, weight
from evolution.formulas.operations import computed
from game.dataset import Dataset
from game.losses import Loss

_CACHE_BYTES = 32_000_000
_EXACT = 1e-13
"""A deviance below this share of the constant's is rounding error, since tables hold single precision."""
_LEAST_HESSIAN = 1e-7
_COLUMN_PRICE = 0.5
_BEND_PRICE = 5.0
"""A step that was picked among thousands gains about this much by chance, beyond its weights' share."""
_BEND_SHARE = 0.002
"""A step also makes a formula harder to read, so on a large table it has to remove this share of the loss."""
_IMITATING_PRICE = 0.25
"""The share of the prices that is charged if the target is a reference's predictions."""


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

    def matrix(self, scores: Sequence[Any]) -> np.ndarray:
        """Return raw scores, of which some may be single numbers, as a matrix with a column for each."""
        matrix = np.empty((len(scores), len(self)))
        for place, score in enumerate(scores):
            matrix[place] = score
        return matrix.T

    def scores(self, formula: Node) -> np.ndarray:
        return self.matrix([self.values(each) for each in formula.children])


class Sample(Table):
    """Rows with their target.

    The *deviance* is twice the summed training loss, less that of perfect predictions. A formula's *merit* is
    its deviance on the scale of a chi-squared statistic, plus a price for its structure. Less is better.
    """

    def __init__(
        self, inputs: Inputs, cells: np.ndarray, target: np.ndarray, weights: np.ndarray, loss: Loss
    ) -> None:
        super().__init__(cells)
        self.inputs, self.target, self.weights, self.loss = inputs, target, weights, loss
        self.least_support = least_support(len(cells))
        self._mass = float(weights.sum())
        self._column_price = _COLUMN_PRICE * math.log(2 + len(inputs.leaves))
        self._scaling = scaling = loss.scaling(target, weights)
        self._centre, self._spread = scaling.centre, scaling.spread
        self._origin = scaling.centre - scaling.spread * scaling.start
        self._wanted = loss.standardised(target, scaling).astype(float)
        self._perfect = 0.0
        if loss.classes:
            # As in Platt scaling, each class gives up one row. Otherwise weights grow without end if the
            # classes can be separated.
            doubt = 1 / (np.bincount(target, weights, loss.classes) + 2)[target, None]
            self._wanted += doubt * (1 / loss.classes - self._wanted)
        else:
            self._perfect = self._summed_loss(loss.to_scores(np.repeat(target[:, None], loss.width, axis=1)))
        of_constant = self.deviance(self.scores(self.constant))
        self._floor = _EXACT * of_constant + 1e-300
        whole_loss = of_constant / 2 if loss.classes else self._mass / loss.rows_per_event(target, weights)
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
            weights *= chances[counts >= np.median(counts[counts > 0]) / 100].max()
        return Sample(inputs, data.values[rows], data.target[rows], weights, data.loss)

    def imitating(self, scores: np.ndarray) -> "Sample":
        """Return these rows with the predictions of some raw scores as their target.

        Gains still count against the noise in the real target, but there is less of it to fit by chance.
        """
        changed = copy.copy(self)
        predictions = self.loss.to_predictions(scores)
        changed._column_price *= _IMITATING_PRICE
        changed._bend_price *= _IMITATING_PRICE
        if self.loss.classes:
            changed._wanted = predictions[:, -scores.shape[1] :]
        else:
            changed._wanted = self.loss.standardised(predictions[:, 0], self._scaling)
            changed._floor += self.deviance(scores)
            changed._perfect = changed._summed_loss(scores)
        return changed

    @property
    def constant(self) -> Node:
        """The best formula that reads no column. Among several classes, the commonest has a score of zero."""
        if not self.is_softmax:
            return Node(SCORES, [weight(each) for each in self._centre])
        commonest = int(self._centre.argmax())
        scores = [weight(each - self._centre[commonest]) for each in self._centre]
        scores[commonest] = number(0)
        return Node(SCORES, scores)

    @property
    def is_softmax(self) -> bool:
        return self.loss.classes > 2

    def _summed_loss(self, scores: np.ndarray) -> float:
        losses = self.loss.loss_and_gradient((scores - self._origin) / self._spread, self._wanted)[0]
        return 2 * float(self.weights @ losses)

    def deviance(self, scores: np.ndarray) -> float:
        """Return the deviance of these raw scores, which is infinite if any of them is not finite."""
        deviance = self._summed_loss(scores) - self._perfect
        return max(deviance, 0.0) if math.isfinite(deviance + scores.sum()) else math.inf

    def working(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row scales and the residuals of iteratively reweighted least squares, by raw score.

        If a score changes by `change`, the deviance changes about as `|residuals - scales * change|^2` does.
        """
        standardised = (scores - self._origin) / self._spread
        gradients = self.loss.gradient(standardised, self._wanted)
        if self.loss.degree == 1:
            errors = np.abs(standardised - self._wanted)
            hessians = 0.5 / np.maximum(errors, 0.3 * errors.mean() + 1e-9)
        else:
            hessians = np.maximum(self.loss.hessian(standardised, self._wanted), _LEAST_HESSIAN)
        roots = np.sqrt(hessians.T * self.weights)
        return roots / self._spread, -gradients.T * self.weights / roots

    def misfit(self, deviance: Any) -> Any:
        """Return twice the negative log likelihood, up to a constant. A numeric target's noise is estimated."""
        if self.loss.classes:
            return deviance
        return 2 / self.loss.degree * self._mass * np.log(deviance + self._floor)

    def chance_gain(self, deviance: float) -> float:
        """Return the deviance that one needless weight is expected to remove."""
        return 1.0 if self.loss.classes else (deviance + self._floor) / self._mass

    def price(self, columns: Any, bends: Any) -> Any:
        """Return the price of a tree that has so many `Node.columns` and `Node.bends`."""
        return self._column_price * columns + self._bend_price * bends


def _stratum_cap(counts: np.ndarray, total: int) -> float:
    """Return the number of rows at which to cap each stratum, so that `total` rows are left in all."""
    ordered = np.sort(counts)
    caps = (total - (np.cumsum(ordered) - ordered)) / np.arange(len(ordered), 0, -1)
    return float(caps[np.argmax(caps <= ordered)])
