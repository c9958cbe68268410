"""A cheap test of many expressions as the whole formula: how well each orders the rows by their target."""

from collections.abc import Sequence

import numpy as np

from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression
from game.ranks import mean_ranks

MOST_ROWS = 1500
_CURVE_POINTS = 40


class RankScreen:
    """This scores by rank correlation, which no monotone curve between a formula and the target changes."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        data = evaluator.data
        self._ranks, self._places = _standard(mean_ranks(data.target)), _standard(np.arange(len(data)))

    def gains(self, expressions: Sequence[Expression]) -> np.ndarray:
        """Return the log likelihood that each expression adds to a constant's, in nats."""
        left = [self.unexplained(self._evaluator.values(each)) for each in expressions]
        return -len(self._ranks) / 2 * np.log(np.maximum(left, 1e-4))

    def unexplained(self, values: np.ndarray) -> float:
        """Return the share of the variance of the target's ranks that the order of these values leaves."""
        return 1 - float(self._ranks[values.argsort()] @ self._places) ** 2


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (np.linalg.norm(centred) or 1)


def curve_through(values: np.ndarray, target: np.ndarray, rows: int) -> np.ndarray:
    """Return for every row the mean target near its value, as learned from the first `rows`."""
    ranks = mean_ranks(np.fmin(values, np.inf))
    bands = np.array_split(np.argsort(ranks[:rows]), int(np.clip(rows // 25, 1, _CURVE_POINTS)))
    return np.interp(ranks, [ranks[band].mean() for band in bands], [target[band].mean() for band in bands])
