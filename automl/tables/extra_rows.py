"""Rows of a table that are no examples: its header again, and totals."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from automl.tables.cells import LARGEST, MISSING, is_quantity, key_of
from automl.tables.names import folded

TOTAL_LABEL = re.compile(
    r"((grand|overall) )?(totals?|totale|totaal|sum|summe|gesamt|celkem|average|avg|mean)( of \w+| \d{4})?\W*",
    re.IGNORECASE,
)
_LAST_ROWS = 4
"""Averages, notes or empty rows may follow the totals."""
_COLUMNS_ASKED, _SUMMED = 200, 60
_NUMBER_OBJECTS = ("decimal", "integer", "floating", "mixed-integer-float")
_LEAST_TERMS, _LEAST_TERMS_ALONE = 4, 10


def repeated_headers(frame: pd.DataFrame) -> np.ndarray:
    """Return which rows spell the columns' names, unless those are ordinary values of the columns."""
    none = np.zeros(len(frame), dtype=bool)
    texts = [place for place, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind == "O"]
    # A name that is a number, such as a year, leaves its column one of numbers.
    numbered = sum(map(is_quantity, map(str, frame.columns.delete(texts).tolist()))) if texts else 0
    if len(texts) + numbered < max(2, frame.shape[1] / 2):
        return none
    matches = []
    for place in texts[:_COLUMNS_ASKED]:
        name = str(frame.columns[place])
        spellings = [name, f"\ufeff{name}", f" {name}", f"{name} ", name.upper(), name.lower()]
        matches.append(frame.iloc[:, place].isin(spellings).to_numpy())
        if len(matches) == 4 and not np.any(matches):
            return none
    headers = np.sum(matches, axis=0) >= max(min(2, len(matches)), len(matches) / 2)
    for row in np.flatnonzero(headers):
        headers[row] = all(_may_head(cell, str(name)) for name, cell in frame.iloc[row].items())
        if not headers[row]:
            return none
    return headers if any(each.any() and not each[~headers].any() for each in matches) else none


def _may_head(cell: object, name: str) -> bool:
    return _is_empty(cell) or folded(key_of(cell).lstrip("\ufeff")) == folded(key_of(name))


def _is_empty(cell: object) -> bool:
    return cell is None or key_of(cell).lower() in MISSING


@dataclass
class _Sum:
    """The running sum of a column's numbers."""

    total: float = 0
    count: int = 0
    terms: int = 0
    """The numbers that are not zero."""
    largest: float = 0

    def add(self, numbers: np.ndarray) -> None:
        numbers = numbers if (usable := np.abs(numbers) < LARGEST).all() else numbers[usable]
        self.total += float(numbers.sum())
        self.count += len(numbers)
        self.terms += int(np.count_nonzero(numbers != 0))
        self.largest = max(self.largest, numbers.max(initial=0), -numbers.min(initial=0))

    def add_one(self, number: float) -> None:
        self.total, self.count, self.terms = self.total + number, self.count + 1, self.terms + bool(number)
        self.largest = max(self.largest, abs(number))

    def is_total(self, number: float, tolerance: float) -> bool:
        return (
            self.terms > 1
            and abs(number) > self.largest
            and abs(number - self.total) <= tolerance * abs(number)
        )

    def is_mean(self, number: float) -> bool:
        return self.terms > 1 and abs(number - self.total / self.count) <= 5e-3 * abs(number)


class Totals:
    """Finds the rows of totals at the end of a table, which it is shown a batch at a time."""

    def __init__(self) -> None:
        self._sums: dict[int, _Sum] = defaultdict(_Sum)

    def among(self, written: pd.DataFrame, plain: pd.DataFrame, amounts: set[str], is_last: bool) -> np.ndarray:
        """Return which rows of the batch are totals. `amounts` names the columns of numbers as text."""
        order = np.arange(len(plain))
        if is_last and not self._sums and _label_among(_cells(written.iloc[:1])[0]):
            order = np.roll(order, -1)  # Sorting may have brought the totals to the top.
            written, plain = written.iloc[order], plain.iloc[order]
        found = np.zeros(len(plain), dtype=bool)
        names, dtypes = plain.columns.tolist(), plain.dtypes.tolist()
        places = [
            place
            for place, dtype in enumerate(dtypes)
            if dtype.kind in "iuf" or dtype.type is np.object_ or names[place] in amounts
        ]
        numbers = {
            place: values
            for place in sorted({*places[: _SUMMED // 2], *places[-_SUMMED // 2 :]})
            if (values := _numbers(plain.iloc[:, place], names[place] in amounts)) is not None
        }
        tail = max(0, len(plain) - _LAST_ROWS * is_last)
        for place, values in numbers.items():
            self._sums[place].add(values[:tail])
        for row, cells in enumerate(_cells(written.iloc[tail:]), tail):
            filled = {place: values[row] for place, values in numbers.items() if abs(values[row]) < LARGEST}
            found[row] = self._is_summary(cells, filled)
            for place, number in () if found[row] else filled.items():
                self._sums[place].add_one(number)
        found[order] = found.copy()
        return found

    def _is_summary(self, cells: np.ndarray, filled: dict[int, float]) -> bool:
        """One sum is enough beside a word such as Total; without one, most of the numbers must be sums."""
        sums = [self._sums[place] for place in filled]
        pairs = list(zip(sums, filled.values(), strict=True))
        means = sum(each.is_mean(number) for each, number in pairs)
        if label := _label_among(cells):
            averages = label.startswith(("av", "mean")) and means > len(pairs) / 2 and means > 1
            return averages or any(each.is_total(number, 1e-3) for each, number in pairs)
        terms = [
            each.terms for each, number in pairs if each.terms >= _LEAST_TERMS and each.is_total(number, 1e-4)
        ]
        if len(terms) == 1:
            return terms[0] >= _LEAST_TERMS_ALONE and sum(not _is_empty(cell) for cell in cells) == 1
        return len(terms) > max(1, (len(pairs) - means) / 2)


def _cells(rows: pd.DataFrame) -> np.ndarray:
    return rows.iloc[:, :_COLUMNS_ASKED].to_numpy(object)


def _label_among(cells: np.ndarray) -> str:
    """Return the first cell that is a word such as Total, in lower case, or else nothing."""
    words = (cell.strip().lower() for cell in cells if isinstance(cell, str))
    return next(filter(TOTAL_LABEL.fullmatch, words), "")


def _numbers(column: pd.Series, is_amount: bool) -> np.ndarray | None:
    if column.dtype.kind == "O" and (is_amount or pd.api.types.infer_dtype(column[:50]) in _NUMBER_OBJECTS):
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan) if column.dtype.kind in "iuf" else None
