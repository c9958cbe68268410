"""Finds the ranges and categories of single columns in which two models' losses differ most."""

from typing import Any

import numpy as np

from automl.comparing.jackknife import standard_error
from automl.comparing.paired_rows import PairedRows
from automl.model.slices import FEWEST_ROWS, slice_codes, slice_text
from game.dataset import Column

_MOST_SLICES = 5


def differing_slices(
    rows: PairedRows, columns: list[tuple[Column, np.ndarray]], clusterings: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Return the slices with the clearest difference in loss, at most one for each column, the clearest first.

    `columns` pairs each encoded column with its values in these rows.
    """
    differences = rows.row_differences()
    candidates = []
    for place, (column, values) in enumerate(columns):
        codes = slice_codes(values, column.levels)
        sizes = _least_sizes(differences, rows.weights, codes)
        if np.isfinite(sizes.max()):
            candidates.append((float(sizes.max()), place, int(sizes.argmax())))

    found = []
    for _, place, code in sorted(candidates, reverse=True)[:_MOST_SLICES]:
        column, values = columns[place]
        inside = slice_codes(values, column.levels) == code
        own = rows.take(inside)
        old_loss, new_loss = own.losses()
        error, _ = standard_error(own, {name: codes[inside] for name, codes in clusterings.items()})
        low, high = (values[inside].min(), values[inside].max()) if code else (None, None)
        if np.isfinite([old_loss, new_loss, error]).all():
            found.append(
                {
                    "column": column.source or column.name,
                    "slice": slice_text(column, low, high),
                    "rows": len(own),
                    "old_loss": old_loss,
                    "new_loss": new_loss,
                    "difference": new_loss - old_loss,
                    "standard_error": error,
                }
            )
    return found


def _least_sizes(differences: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the size of each slice's mean difference, less two standard errors, so that noise ranks low.

    A slice gets minus infinity if it is too small, is the whole table, or has no difference at all.
    """
    counts = np.bincount(codes)
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = np.bincount(codes, weights)
        means = np.bincount(codes, weights * differences) / totals
        errors = np.sqrt(np.bincount(codes, np.square(weights * (differences - means[codes])))) / totals
    is_candidate = (counts >= FEWEST_ROWS) & (counts < len(codes)) & (means != 0)
    return np.where(is_candidate, np.abs(means) - 2 * errors, -np.inf)
