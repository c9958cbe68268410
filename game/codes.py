"""Renumbering sparse integer codes from zero, and counting their combinations."""

import numpy as np

_DENSE = 16
"""Codes of up to this many times the rows are renumbered through a table, which is faster than sorting."""


def renumbered(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the different codes, which lie below `size`, and each row's place among them."""
    if size <= _DENSE * len(codes):
        is_present, places = np.zeros(size, dtype=bool), np.empty(size, dtype=np.intp)
        is_present[codes] = True
        present = np.flatnonzero(is_present)
        places[present] = np.arange(len(present))
        return present, places[codes]
    if (shift := len(codes).bit_length()) + size.bit_length() > 62:
        return np.unique(codes, return_inverse=True)
    # With each row's position in its low bits, one plain sort does the work of a far slower argsort.
    ordered = np.sort((codes << shift) | np.arange(len(codes)))
    is_first, places = np.diff(values := ordered >> shift, prepend=-1) > 0, np.empty_like(codes)
    places[ordered & ((1 << shift) - 1)] = np.cumsum(is_first) - 1
    return values[is_first], places


def distinct_pairs(left: np.ndarray, right: np.ndarray) -> int:
    """Return how many different pairs of codes the rows have. There must be at least one row."""
    ordered = np.sort(left.astype(np.int64) * (int(right.max()) + 1) + right)
    return 1 + int(np.count_nonzero(np.diff(ordered)))
