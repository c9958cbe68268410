"""Detects crossed keys: two columns of many levels, each of which meets several levels of the other."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from automl.validation.codes import code_places, has_codes
from automl.validation.identifiers import IDENTIFYING, NUMBERED, words_of
from game.anonymity import LEAST_ROWS, LEAST_SEEN
from game.codes import distinct_pairs
from game.dataset import Dataset
from game.shape import MANY_LEVELS, Shape
from metafeatures.panels import PanelTraits

FEWEST_KEY_LEVELS = 50
"""The smaller key needs this many common levels. With fewer, trees and crosses can learn each one's part."""
_LEAST_COVERED = 0.3
"""The least share of the rows whose level is common enough for latent factors."""
_LEAST_PARTNERS = 2
"""A common level has to meet this many levels of the other key, on average."""
_SMOOTH_COUNTS = 0.65
"""The correlation of adjacent values' log counts above which a column is taken for a measurement."""
_FALLING_COUNTS = -0.5
"""The correlation of the log counts with the values' order below which they are taken to fall steadily."""
_MOST_ROWS = 200_000
_MOST_KEYS = 6


def shape_with_keys(data: Dataset, table_rows: int = 0) -> Shape:
    """Return the shape with what the rows show of its keys. `data` may be a sample of `table_rows` rows."""
    shape = replace(data.shape, has_identifiers=has_codes(data))
    return replace(shape, has_crossed_keys=_has_crossed_keys(data, shape.has_identifiers, table_rows))


def _key_places(data: Dataset, may_have_codes: bool) -> list[int]:
    """Return the positions of the columns that may be keys.

    Those are the large categories, and whole numbers that behave like codes or are named like them.
    """
    codes = [
        place
        for place in (code_places(data) if may_have_codes else ())
        if not data.columns[place].source and not _is_measured(data.values[:, place])
    ]
    named = [
        place
        for place, column in enumerate(data.columns)
        if not column.levels and not column.source and names_a_key(column.name)
        if not (data.values[:100, place] % 1 > 0).any()
    ]
    categories = [
        place for place in np.argsort(-data.levels).tolist() if data.levels[place] >= FEWEST_KEY_LEVELS
    ]
    return list(dict.fromkeys([*categories[:_MOST_KEYS], *named[:_MOST_KEYS], *codes[:_MOST_KEYS]]))


def _is_measured(values: np.ndarray) -> bool:
    """Return whether adjacent values are about equally common, as those of a height are, and those of keys not.

    The exception is keys that are numbered by their popularity, whose counts fall steadily.
    """
    counts = np.log(np.unique(values[~np.isnan(values)], return_counts=True)[1])
    with np.errstate(all="ignore"):  # Equal counts have no correlation.
        _, smoothness, trend = np.corrcoef([counts[1:], counts[:-1], np.arange(1, len(counts))])[0]
    return bool(smoothness > _SMOOTH_COUNTS and trend > _FALLING_COUNTS)


def names_a_key(name: str) -> bool:
    """Return whether a column's name ends as that of a key does, such as "user_id", "item" or "movieid"."""
    last = words_of(name)[-1]
    return last in IDENTIFYING or last in NUMBERED or (last.endswith("id") and len(last) > 5)


def _has_crossed_keys(data: Dataset, may_have_codes: bool, table_rows: int) -> bool:
    places = _key_places(data, may_have_codes)
    if len(places) < 2:
        return False
    rows = np.arange(len(data))
    if len(data) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(len(data), _MOST_ROWS, replace=False)
    least = max(LEAST_SEEN, round(LEAST_ROWS * len(rows) / max(len(data), table_rows)))
    keys = [key for place in places if (key := _CommonLevels(data, place, rows, least)).is_large]
    is_crossed = any(
        max(one.count, other.count) > MANY_LEVELS and one.meets_several(other) and other.meets_several(one)
        for one, other in combinations(keys, 2)
    )
    # Shops and products that name the series of a panel are the forecasters' business.
    return is_crossed and (not data.shape.has_series or PanelTraits.of(data).has_events)


class _CommonLevels:
    """The levels of a column that have `least` of these rows or more."""

    def __init__(self, data: Dataset, place: int, rows: np.ndarray, least: int) -> None:
        values, self.codes, counts = np.unique(
            data.values[rows, place], return_inverse=True, return_counts=True
        )
        is_common = (counts >= least) & ~np.isnan(values)
        if data.levels[place]:
            is_common &= values != data.levels[place] - 1  # The last code stands for all rare values.
        self.count = int(is_common.sum())
        self._is_covered = is_common[self.codes]

    @property
    def is_large(self) -> bool:
        return self.count >= FEWEST_KEY_LEVELS and bool(self._is_covered.mean() >= _LEAST_COVERED)

    def meets_several(self, other: "_CommonLevels") -> bool:
        covered = self._is_covered
        return distinct_pairs(self.codes[covered], other.codes[covered]) >= _LEAST_PARTNERS * self.count
