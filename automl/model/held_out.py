"""A sample of held-out predictions beside their targets.

These are single rows' data, so they are saved only with `keep_rows`. Otherwise a file holds what is made of
them: `ConformalScores` for intervals and sets, and a `Summary` for the report.
"""

import numpy as np

from game.dataset import Dataset
from game.fitted.base import form

_MOST_ROWS = 10_000
_FEWEST_ROWS = 500
_MOST_CELLS = 100_000


@form("held_out")
class HeldOut:
    target: np.ndarray
    outputs: np.ndarray
    weights: np.ndarray
    exposure: np.ndarray | None = None

    @staticmethod
    def of(data: Dataset, outputs: np.ndarray, rows: np.ndarray) -> "HeldOut":
        exposure = None if data.exposure is None else data.exposure[rows]
        return HeldOut(data.target[rows], outputs[rows], data.row_weights[rows], exposure)


def scored_sample(outputs: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """Return the positions of a shuffled sample of the rows that have outputs, and are `among` those given."""
    scored = np.flatnonzero(~np.isnan(outputs[:, 0]))
    if among is not None:
        scored = np.intersect1d(scored, among)
    most = int(np.clip(_MOST_CELLS // outputs.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    return np.random.default_rng(0).choice(scored, min(most, len(scored)), replace=False)
