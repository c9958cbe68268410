"""Made-up rows just outside the training rows, which show whether a formula would blow up on new ones.

A new row may go beyond the end of a column's range, towards a pole or up a steep curve. Or it may join values
that no training row has together, where a product that fits the training rows well is far from any target.
"""

from collections.abc import Sequence

import numpy as np

from game.ranks import mean_ranks

_PROBES = 1000
_MOVED_SHARE = 0.25
"""The share of a probe's cells that differ from those of the row that it is made from."""
_MOST_COLUMNS = 120
"""With more numeric columns than this, it takes too long to learn how they go together."""
_STRETCH = 2.0
"""A probe departs from what its other columns explain so many times as far as a training row does."""
_END_PROBES, _TAIL_ROWS = 2, 5
"""So many probes go beyond each end of a column, by the stretch that its last `_TAIL_ROWS` rows cover."""
_NEAREST_TO_ZERO = 0.25
"""A column that never changes its sign comes no nearer to zero than this share of its nearest value."""
_RIDGE = 1e-8


def probes_near(cells: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """Return copies of some rows, in which some of the numeric columns at `places` have other values.

    A column moves little if the others explain it well, so that the difference of two such columns stays usual.
    """
    surveyed = cells[:: 1 + len(cells) // _PROBES].astype(float)
    lows, highs = np.fmin.reduce(surveyed, axis=0), np.fmax.reduce(surveyed, axis=0)
    places = [place for place in places if lows[place] < highs[place]]
    if not 0 < len(places) <= _MOST_COLUMNS:
        return surveyed
    known = surveyed[:, places]
    known = np.where(np.isnan(known), np.nanmedian(known, axis=0), known)
    longest_moves = _STRETCH * np.abs(_unexplained(known)).max(axis=0)
    ends = [_beyond_the_ends(cells, *pair) for pair in zip(places, longest_moves, strict=True)]
    return np.vstack([_recombined(surveyed, places, known, longest_moves), *ends])


def _beyond_the_ends(cells: np.ndarray, place: int, longest_move: float) -> np.ndarray:
    """Return the rows at both ends of a column, moved outwards. They move far only if its tail is sparse."""
    order = np.argsort(cells[:, place])[: np.count_nonzero(~np.isnan(cells[:, place]))]
    low_tail, high_tail = cells[order[:_TAIL_ROWS], place], cells[order[-_TAIL_ROWS:], place]
    low, high = low_tail[0], high_tail[-1]
    below = max(low - np.ptp(low_tail), _NEAREST_TO_ZERO * low if low >= 0 else -np.inf)
    above = min(high + np.ptp(high_tail), _NEAREST_TO_ZERO * high if high <= 0 else np.inf)
    lowest, highest = cells[order[:_END_PROBES]].astype(float), cells[order[-_END_PROBES:]].astype(float)
    lowest[:, place] = np.maximum(below, lowest[:, place] - longest_move)
    highest[:, place] = np.minimum(above, highest[:, place] + longest_move)
    return np.vstack([lowest, highest])


def _recombined(
    cells: np.ndarray, places: Sequence[int], known: np.ndarray, longest_moves: np.ndarray
) -> np.ndarray:
    """Return rows that join values in new ways. `known` has the columns at `places`, without missing values.

    A column keeps the part that the others explain, and takes the rest from another row, as in a conditional
    permutation test.
    """
    # Logits of ranks keep a few outliers from deciding how the columns go together.
    ranks = np.column_stack([mean_ranks(each) for each in known.T])
    shares = 0.5 + (ranks - ranks.mean(axis=0)) / len(cells)
    logits = np.log(shares / (1 - shares))
    own_parts = _unexplained(logits)

    rng = np.random.default_rng(0)  # All islands that judge formulas on the same rows get the same probes.
    sources = np.arange(_PROBES) % len(cells)
    probes = cells[sources]
    for position, place in enumerate(places):
        is_moved = rng.random(_PROBES) < _MOVED_SHARE
        rows, donors = sources[is_moved], rng.integers(len(cells), size=is_moved.sum())
        wanted = logits[rows, position] - own_parts[rows, position] + _STRETCH * own_parts[donors, position]
        values = np.interp(wanted, np.sort(logits[:, position]), np.sort(known[:, position]))
        moves = values - known[rows, position]
        probes[is_moved, place] += np.clip(moves, -longest_moves[position], longest_moves[position])
    return probes


def _unexplained(columns: np.ndarray) -> np.ndarray:
    """Return each column's residuals from its linear regression on all the others."""
    spreads = columns.std(axis=0)
    standardised = (columns - columns.mean(axis=0)) / spreads
    precision = np.linalg.inv(standardised.T @ standardised / len(columns) + _RIDGE * np.eye(len(spreads)))
    return standardised @ precision / precision.diagonal() * spreads
