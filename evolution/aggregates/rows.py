"""Which examples the search of aggregates may see, and how it splits them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from game import splitting
from game.dataset import Dataset

_UNTOUCHED_SHARE = 0.25
_LEAST_SEEN_SHARE = 0.3
_MANY_ROWS = 8000
"""Above this number of rows, the booster is cross-validated in two folds and not three."""
_PERIODS = 24
_LEAST_ROWS_OF_A_PERIOD = 60
_LEAST_ENTITIES = 30
_LATER_SHARE = 0.3
_HALF_LIFE = 0.5
"""An example weighs half as much for each such share of the examples that is later."""
_ROWS_TO_FORGET = 2000
"""With fewer examples, even the oldest are needed in full."""


@dataclass(frozen=True, eq=False)
class SearchRows:
    """The examples on which aggregates are chosen. All others stay untouched, for an honest estimate."""

    positions: np.ndarray
    """Where these rows are among all examples."""
    data: Dataset
    """Their targets, weights and times, with no columns."""
    entities: np.ndarray
    """A code for each row's entity. The rows of one entity count together as evidence."""
    periods: np.ndarray
    """A code for each row's period, which is 0 for all if they have no times."""
    folds: list[splitting.Split]
    """Folds of whole entities, in which every row is scored once."""
    forward: splitting.Split | None
    """The earlier rows and the later ones, on which features are confirmed."""

    @cached_property
    def is_confirming(self) -> np.ndarray:
        """The mask of the rows on which nothing is bred: the later ones, or without times one fold."""
        return np.isin(np.arange(len(self.data)), (self.forward or self.folds[0])[1])

    @property
    def rarer_rows(self) -> int:
        """The number of rows outside the commonest class, or of all rows if the target is a number."""
        return len(self.data) - (int(np.bincount(self.data.target).max()) if self.data.classes else 0)

    def rotated(self) -> "SearchRows":
        """Return the same rows with the next fold first."""
        return replace(self, folds=[*self.folds[1:], self.folds[0]])

    @staticmethod
    def of(data: Dataset, most: int, rng: np.random.Generator) -> "SearchRows":
        """Choose up to `most` rows, none of the latest quarter or, without times, of every fourth entity."""
        assert data.entities is not None
        positions = _sampled(data, _not_held_out(data, rng), most, rng)
        data = data.take(positions)
        assert data.entities is not None
        entities = np.unique(data.entities, return_inverse=True)[1]
        periods, forward = np.zeros(len(data), int), None
        if data.times is not None:
            count = int(np.clip(len(data) // _LEAST_ROWS_OF_A_PERIOD, 1, _PERIODS))
            blocks = splitting.period_starts(data.times, count).searchsorted(data.times, side="right")
            periods = np.unique(blocks, return_inverse=True)[1]
            forward = _split_in_time(data, _LATER_SHARE)
            if len(data) >= _ROWS_TO_FORGET:
                data = data.reweighted(data.row_weights * 0.5 ** (splitting.ages_of(data.times) / _HALF_LIFE))
        if entities.max() + 1 < _LEAST_ENTITIES:
            # A few entities, such as shops, say too little. Their stretches of time count apart.
            stretches = periods if periods.any() else np.arange(len(data))
            entities = np.unique(entities * len(data) + stretches, return_inverse=True)[1]
        folds = splitting.stratified_folds(
            data.target, entities, 2 if forward and len(data) > _MANY_ROWS else 3, rng
        )
        return SearchRows(positions, replace(data, entities=entities), entities, periods, folds, forward)


def _not_held_out(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    if data.times is not None and (split := _split_in_time(data, _UNTOUCHED_SHARE)):
        return split[0]
    folds = splitting.stratified_folds(data.target, data.entities, round(1 / _UNTOUCHED_SHARE), rng)
    if not folds:  # All rows are of one entity.
        folds = splitting.stratified_folds(data.target, None, round(1 / _UNTOUCHED_SHARE), rng)
    return folds[0][0] if folds else np.arange(len(data))


def _split_in_time(data: Dataset, share: float) -> splitting.Split | None:
    """Return the earlier rows and about the latest `share`, without the rows whose labels overlap those.

    If that would leave too few earlier rows, the overlapping ones stay.
    """
    assert data.times is not None
    moments, counts = np.unique(data.times, return_counts=True)
    if len(moments) < 2:
        return None
    shares_from = 1 - np.cumsum(counts)[:-1] / len(data)
    start = moments[1 + np.abs(shares_from - share).argmin()]
    is_earlier = splitting.label_ends(data.times, data.label_window) < start
    if is_earlier.mean() < _LEAST_SEEN_SHARE:
        is_earlier = data.times < start
    return np.flatnonzero(is_earlier), np.flatnonzero(data.times >= start)


def _sampled(data: Dataset, rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most `most` of the rows. Later rows and those of rare classes are likelier."""
    rows = rows[data.row_weights[rows] > 0]
    if len(rows) <= most:
        return rows
    odds = np.ones(len(rows))
    if data.classes:
        odds /= np.sqrt(np.bincount(data.target[rows])[data.target[rows]])
    if data.times is not None:
        odds *= 1.1 - splitting.ages_of(data.times[rows])
    return np.sort(rng.choice(rows, most, replace=False, p=odds / odds.sum()))
