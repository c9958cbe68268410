"""The held-out test that new features must pass: a small booster with them against the same booster without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import fit_proxy
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression
from game.splitting import Split

PROXY_ROUNDS = 75
"""The number of boosting rounds of the proxy model, the small booster with which features are judged."""
MOST_FEATURES = 40
"""The largest number of features that the search keeps confirmed at one time."""
_MANY_ROWS = 8000
"""Above this number of rows, the proxy model is cross-validated in two folds and not three."""
_LEAST_USE = 0.002
"""A feature is dropped if it accounts for less than this share of the booster's total split gain."""


@dataclass(frozen=True, eq=False)
class Tested:
    """A set of features, with the held-out losses of a booster that was trained with them."""

    features: tuple[Expression, ...]
    losses: np.ndarray
    """The weighted loss of each held-out row, or of each group if the rows are grouped."""
    predictions: np.ndarray | None = None
    """The booster's predictions for the held-out rows."""

    def gain_over(self, other: "Tested") -> tuple[float, float]:
        """Return the relative drop in loss from `other` to this feature set, and the drop in
        standard errors."""
        drops = other.losses - self.losses
        error = np.linalg.norm(drops - drops.mean())
        return float(drops.sum() / (other.losses.sum() or 1)), float(drops.sum() / (error or 1))


def proxy_folds(data: Dataset, context: FitContext) -> list[Split]:
    """Return the folds in which the proxy model is cross-validated."""
    return data.folds(2 if len(data) > _MANY_ROWS and data.times is None else 3, context.rng)


def with_features(evaluator: Evaluator, features: Sequence[Expression]) -> Dataset:
    """Return the evaluator's dataset with the features appended as columns."""
    return widened(evaluator, features)[1] if features else evaluator.data


def tested(evaluator: Evaluator, features: Sequence[Expression], context: FitContext) -> Tested:
    """Fit a small booster with the features, and return its losses on the eval set and the features that it
    used.

    The features are ordered by their split gain, highest first. Features that the booster hardly used are
    dropped.
    """
    data = with_features(evaluator, features)
    assert data.eval_set
    rows = np.arange(len(data) + len(data.eval_set))
    joined = replace(Dataset.joined([data, data.eval_set]), eval_set=None)
    predictions, uses = fit_proxy(joined, [(rows[: len(data)], rows[len(data) :])], PROXY_ROUNDS, context)
    use = dict.fromkeys(map(str, features), 0.0)
    for column, own in list(zip(data.columns, uses, strict=True))[len(evaluator.data.columns) :]:
        use[column.name] += own / (uses.sum() or 1)
    kept = sorted((each for each in features if use[each.text] >= _LEAST_USE), key=lambda each: -use[each.text])
    predictions = predictions[len(data) :]
    return Tested(tuple(kept[:MOST_FEATURES]), held_out_losses(data.eval_set, predictions), predictions)


def constant_test(data: Dataset, like: np.ndarray) -> Tested:
    """Return the held-out losses of the best constant prediction, as a baseline for a booster's losses.

    `like` holds the booster's predictions. Classes for which it is all NaN are left out of the constant's loss
    too.
    """
    assert data.eval_set
    prior = np.where(np.isnan(like).all(axis=0), np.nan, data.prior)
    return Tested((), held_out_losses(data.eval_set, np.tile(prior, (len(data.eval_set), 1))))


def held_out_losses(rows: Dataset, predictions: np.ndarray) -> np.ndarray:
    """Return the weighted loss of each row, or of each group or entity if there are any.

    Each class is scored against the rest, since only the commonest have predictions.
    """
    losses = rows.row_weights * rows.loss.per_row_of_single_outputs(rows.target, predictions)
    together = rows.entities if rows.groups is None else rows.groups
    return losses if together is None else np.bincount(np.unique(together, return_inverse=True)[1], losses)
