"""The real fit that new features have to pass: a booster with them against the same booster without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import piloted
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression

PROXY_ROUNDS = 75
MOST_FEATURES = 40
_LEAST_USE = 0.002
"""A feature with less than this share of the booster's gain is dropped."""


@dataclass(frozen=True, eq=False)
class Tested:
    """A set of features, with the losses on the confirming rows of a booster that had them."""

    features: tuple[Expression, ...]
    losses: np.ndarray
    """There is one for each row, or for each group."""

    def gain_over(self, other: "Tested") -> tuple[float, float]:
        """Return the share of the other's loss that these take away, and that in standard errors."""
        drops = other.losses - self.losses
        error = np.linalg.norm(drops - drops.mean())
        return float(drops.sum() / (other.losses.sum() or 1)), float(drops.sum() / (error or 1))


def with_features(evaluator: Evaluator, features: Sequence[Expression]) -> Dataset:
    return widened(evaluator, features)[1] if features else evaluator.data


def tested(evaluator: Evaluator, features: Sequence[Expression], context: FitContext) -> Tested:
    """Fit on the evaluator's rows, score on their eval set, and drop the features that go unused."""
    data = with_features(evaluator, features)
    assert data.eval_set
    rows = np.arange(len(data) + len(data.eval_set))
    joined = replace(Dataset.joined([data, data.eval_set]), eval_set=None)
    predictions, uses = piloted(joined, [(rows[: len(data)], rows[len(data) :])], PROXY_ROUNDS, context)
    use = dict.fromkeys(map(str, features), 0.0)
    for column, own in list(zip(data.columns, uses, strict=True))[len(evaluator.data.columns) :]:
        use[column.name] += own / (uses.sum() or 1)
    kept = sorted((each for each in features if use[each.text] >= _LEAST_USE), key=lambda each: -use[each.text])
    return Tested(tuple(kept[:MOST_FEATURES]), held_out_losses(data.eval_set, predictions[len(data) :]))


def constant_test(data: Dataset, like: np.ndarray) -> Tested:
    """Return the test of the best constant, for the classes that have predictions in `like`."""
    assert data.eval_set
    prior = np.where(np.isnan(like).all(axis=0), np.nan, data.prior)
    return Tested((), held_out_losses(data.eval_set, np.tile(prior, (len(data.eval_set), 1))))


def held_out_losses(rows: Dataset, predictions: np.ndarray) -> np.ndarray:
    """Return the weighted loss of each row, or of each group if there are groups.

    Each class is scored against the rest, since only the commonest have predictions.
    """
    losses = rows.row_weights * rows.loss.per_row_of_single_outputs(rows.target, predictions)
    if rows.groups is None:
        return losses
    return np.bincount(np.unique(rows.groups, return_inverse=True)[1], losses)
