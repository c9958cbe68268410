"""Scores candidate expressions as a formula for the whole target, by their rank correlation with it."""

from collections.abc import Sequence

import numpy as np

from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression
from game.ranks import mean_ranks

MOST_ROWS = 1500
_CURVE_POINTS = 40


class RankScreen:
    """Scores expressions by their Spearman rank correlation with the target."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        data = evaluator.data
        self._ranks = _standard(mean_ranks(data.target))
        self._places = _standard(np.arange(len(data)))

    def gains(self, expressions: Sequence[Expression]) -> np.ndarray:
        """Return each expression's gain over a constant in the log likelihood of the target's ranks."""
        left = [self.unexplained(self._evaluator.values(each)) for each in expressions]
        return -len(self._ranks) / 2 * np.log(np.maximum(left, 1e-4))

    def unexplained(self, values: np.ndarray) -> float:
        """Return 1 minus the squared rank correlation between these values and the target."""
        return 1 - float(self._ranks[values.argsort()] @ self._places) ** 2


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (np.linalg.norm(centred) or 1)


def curve_through(values: np.ndarray, target: np.ndarray, rows: int) -> np.ndarray:
    """Return each row's prediction from a piecewise linear fit of the target on the ranks of `values`.

    The curve is fitted on the first `rows` rows only.
    """
    ranks = mean_ranks(np.fmin(values, np.inf))
    bands = np.array_split(np.argsort(ranks[:rows]), int(np.clip(rows // 25, 1, _CURVE_POINTS)))
    return np.interp(ranks, [ranks[band].mean() for band in bands], [target[band].mean() for band in bands])
