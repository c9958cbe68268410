"""Estimates how many numeric columns a table will have once it is encoded, from a sample of its rows."""

from collections import Counter

import numpy as np
import pandas as pd

from automl.tables.cells import ISO_DATE
from automl.tables.reading import Reading
from automl.tables.text.common_words import MOST_TERMS
from automl.tables.text.detection import has_several_words
from automl.tables.text.topics import MOST_TOPICS

SAMPLE_ROWS = 5000
_DATE_COLUMNS = 5
_TEXT_COLUMNS = MOST_TOPICS + 4
_FIRST_LOOK = 50
_CHARACTERS_PER_CELL = 50
"""The number of characters of raw text that take about as much memory as one encoded cell does in a fit."""


def encoded_width(sample: pd.DataFrame, rows: float, reading: Reading) -> float:
    """Estimate the number of encoded cells per row of a table that has `rows` rows, from a sample of them."""
    kinds = {name: each.kind for name, each in reading.expected(sample.columns).items()}
    width = 0.0
    for name, dtype in zip(sample.columns.tolist(), sample.dtypes.tolist(), strict=True):
        kind = kinds.get(name)
        if kind == "text" and reading.known_only:  # An earlier model has a column for each term.
            width += MOST_TERMS + 1
        elif kind == "date" or dtype.kind == "M":
            width += _DATE_COLUMNS
        elif kind in (None, "text") and dtype.kind in "OU" and pd.api.types.is_string_dtype(dtype):
            width += _width_of_strings(sample[name], rows, kind == "text")
        else:
            width += 1
    return max(1.0, width)


def strings_in(column: pd.Series, step: int = 1) -> list[str]:
    return [cell for cell in np.asarray(column.array[::step], dtype=object) if isinstance(cell, str) and cell]


def _width_of_strings(column: pd.Series, rows: float, is_text: bool) -> int:
    """Estimate the encoded cells per row of a column of strings, including the memory of its raw text."""
    step = len(column) // _FIRST_LOOK + 1
    first = strings_in(column, step) or strings_in(column)
    if not first:
        return 1
    width = _DATE_COLUMNS if ISO_DATE.fullmatch(first[0]) else 1
    if is_text or has_several_words(list(set(first))):
        counts = Counter(strings_in(column))
        # A text of fewer distinct values than this is mostly a category, and has few columns.
        if is_text or _distinct(counts) >= rows / 40:
            width = _TEXT_COLUMNS
    return width + sum(map(len, first)) * step // len(column) // _CHARACTERS_PER_CELL


def _distinct(counts: Counter[str]) -> float:
    """Estimate a column's number of distinct values from a sample's value counts, by the Chao1 estimator."""
    once, twice = (list(counts.values()).count(times) for times in (1, 2))
    return len(counts) + once * (once - 1) / (2 * (twice + 1))
