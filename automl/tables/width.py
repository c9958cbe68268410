"""How many columns of numbers a table will become, judged from a sample of its rows."""

from collections import Counter

import pandas as pd

from automl.tables import text
from automl.tables.cells import ISO_DATE
from automl.tables.reading import Reading

_DATE_COLUMNS, _MOST_TEXT_COLUMNS = 5, 301
_JUDGED_CELLS = 50
_CHARACTERS_PER_CELL = 50
"""Until it is encoded, this much text takes the memory that a cell takes in a fit."""


def encoded_width(sample: pd.DataFrame, rows: float, reading: Reading) -> float:
    """Return the cells per row, once encoded, of a table of `rows` rows of which `sample` is a part."""
    kinds = {name: each.kind for name, each in reading.expected(sample.columns).items()}
    width, strings = 0.0, []
    for name, dtype in zip(sample.columns.tolist(), sample.dtypes.tolist(), strict=True):
        kind = kinds.get(name)
        if kind == "text" and reading.known_only:  # A model's terms do not depend on these rows.
            width += _MOST_TEXT_COLUMNS
        elif kind == "date" or dtype.kind == "M":
            width += _DATE_COLUMNS
        elif kind in (None, "text") and dtype.kind in "OU" and pd.api.types.is_string_dtype(dtype):
            strings.append(name)
        else:
            width += 1
    for name, column in zip(strings, sample[strings].to_numpy(object).T.tolist(), strict=True):
        if counts := Counter(cell for cell in column if isinstance(cell, str) and cell):
            characters = sum(len(key) * count for key, count in counts.items()) / len(column)
            width += (
                _width_of_strings(counts, rows, kinds.get(name) == "text") + characters // _CHARACTERS_PER_CELL
            )
        else:
            width += 1
    return max(1.0, width)


def _width_of_strings(counts: Counter[str], rows: float, is_text: bool) -> int:
    keys = list(counts)
    # Text has a distinct value for every four rows, and the estimate of those tends to be low.
    if is_text or (text.is_free_text(keys[:_JUDGED_CELLS], 0) and _distinct(counts) >= rows / 8):
        return len(text.common_terms(keys, int(rows)))
    return _DATE_COLUMNS if ISO_DATE.fullmatch(keys[0]) else 1


def _distinct(counts: Counter[str]) -> float:
    """Return Chao's estimate of the number of distinct values in the whole column."""
    once, twice = (list(counts.values()).count(times) for times in (1, 2))
    return len(counts) + once * (once - 1) / (2 * (twice + 1))
