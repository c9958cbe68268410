"""How many columns of numbers a table will become, judged from a sample of its rows."""

import pandas as pd

from automl.tables import text
from automl.tables.cells import ISO_DATE
from automl.tables.reading import Reading

_DATE_COLUMNS, _MOST_TEXT_COLUMNS = 5, 301
_JUDGED_CELLS = 100
_CHARACTERS_PER_CELL = 50
"""Until it is encoded, this much text takes the memory that a cell takes in a fit."""


def encoded_width(sample: pd.DataFrame, rows: float, reading: Reading) -> float:
    """Return the cells per row, once encoded, of a table of `rows` rows of which `sample` is a part."""
    kinds = {name: each.kind for name, each in reading.expected(sample.columns).items()}
    width = 0.0
    for name, dtype in zip(sample.columns, sample.dtypes, strict=True):
        kind = kinds.get(name)
        if kind == "text" and reading.known_only:  # A model's terms do not depend on these rows.
            width += _MOST_TEXT_COLUMNS
        elif kind == "date" or dtype.kind == "M":
            width += _DATE_COLUMNS
        elif kind in (None, "text") and pd.api.types.is_string_dtype(dtype):
            width += _width_of_strings(sample[name], rows, kind == "text")
        else:
            width += 1
    return max(1.0, width)


def _width_of_strings(column: pd.Series, rows: float, is_text: bool) -> float:
    cells = [cell for cell in column.tolist() if isinstance(cell, str) and cell]
    if not cells:
        return 1
    if ISO_DATE.fullmatch(cells[0]):
        return _DATE_COLUMNS
    keys = list(dict.fromkeys(cells))
    if is_text or (text.is_free_text(keys[:_JUDGED_CELLS], 0) and _distinct(column) >= rows / 8):
        characters = sum(map(len, cells)) / len(column)
        return len(text.common_terms(keys, int(rows))) + characters / _CHARACTERS_PER_CELL
    return 1


def _distinct(sample: pd.Series) -> float:
    """Return Chao's estimate of the number of distinct values in the whole column, which tends to be low."""
    counts = sample.value_counts()
    once, twice = (counts == 1).sum(), (counts == 2).sum()
    return len(counts) + once * (once - 1) / (2 * (twice + 1))
