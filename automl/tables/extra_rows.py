"""Finds the rows of a table that are not data: repetitions of its header, and rows of totals or averages."""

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
"""The number of rows at the end of a table that are checked for totals.

It is more than one because averages, notes or empty rows may follow the totals.
"""
_COLUMNS_ASKED = 200
"""The most columns that are searched for a repeated column name, or for a word such as Total."""
_SUMMED = 60
"""The most numeric columns that are summed to find totals: half from each end of the table."""
_NUMBER_OBJECTS = ("decimal", "integer", "floating", "mixed-integer-float")
_LEAST_TERMS = 4
"""The fewest non-zero values that a column's sum needs to identify a row of totals that has no label."""
_LEAST_TERMS_ALONE = 10
"""The fewest non-zero values that a sum needs to identify a row of totals in which it is the only cell."""


def repeated_headers(frame: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows that repeat the header, as happens when files are concatenated.

    No row is marked if the columns' names are also ordinary values of those columns.
    """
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
    """How many of the summed numbers are not zero."""
    largest: float = 0

    def add(self, numbers: np.ndarray) -> None:
        usable = np.abs(numbers) < LARGEST
        if not usable.all():
            numbers = numbers[usable]
        self.total += float(numbers.sum())
        self.count += len(numbers)
        self.terms += int(np.count_nonzero(numbers != 0))
        self.largest = max(self.largest, numbers.max(initial=0), -numbers.min(initial=0))

    def add_one(self, number: float) -> None:
        self.total += number
        self.count += 1
        if number:
            self.terms += 1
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
    """Finds rows of totals or averages in a table, by keeping its columns' running sums over its batches."""

    def __init__(self) -> None:
        self._sums: dict[int, _Sum] = defaultdict(_Sum)

    def among(self, written: pd.DataFrame, plain: pd.DataFrame, amounts: set[str], is_last: bool) -> np.ndarray:
        """Return a mask of the batch's rows that are totals or averages.

        `written` and `plain` are the batch before and after parsing, and `amounts` names the columns that hold
        numbers as text. Only the last batch can have any, but every batch has to be given, in order.
        """
        order = np.arange(len(plain))
        has_words = any(dtype.kind == "O" for dtype in written.dtypes.tolist())
        if is_last and has_words and not self._sums and _label_among(_cells(written.iloc[:1])[0]):
            order = np.roll(order, -1)  # Sorting may have brought the totals to the top.
            written, plain = written.iloc[order], plain.iloc[order]
        found = np.zeros(len(plain), dtype=bool)
        names = plain.columns.tolist()
        dtypes = plain.dtypes.tolist()
        places = [
            place
            for place, dtype in enumerate(dtypes)
            if dtype.kind in "iuf" or dtype.type is np.object_ or names[place] in amounts
        ]
        numbers = {}
        for place in sorted({*places[: _SUMMED // 2], *places[-_SUMMED // 2 :]}):
            column = _numbers(plain.iloc[:, place], names[place] in amounts)
            if column is not None:
                numbers[place] = column
        tail = max(0, len(plain) - _LAST_ROWS) if is_last else len(plain)
        for place, values in numbers.items():
            self._sums[place].add(values[:tail])
        for row, cells in enumerate(_cells(written.iloc[tail:]), tail):
            filled = {place: values[row] for place, values in numbers.items() if abs(values[row]) < LARGEST}
            found[row] = self._is_summary(cells, filled)
            if not found[row]:
                for place, number in filled.items():
                    self._sums[place].add_one(number)
        found[order] = found.copy()
        return found

    def _is_summary(self, cells: np.ndarray, filled: dict[int, float]) -> bool:
        """Return whether a row holds the totals or averages of the rows before it.

        `filled` has the row's numbers by column position. Next to a word such as Total, one matching sum is
        enough; without one, most of the numbers must be sums.
        """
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
    """Return the first cell that is a word such as Total or Average, in lower case, or else an empty string."""
    words = (cell.strip().lower() for cell in cells if isinstance(cell, str))
    return next(filter(TOTAL_LABEL.fullmatch, words), "")


def _numbers(column: pd.Series, is_amount: bool) -> np.ndarray | None:
    if column.dtype.kind == "O" and (is_amount or pd.api.types.infer_dtype(column[:50]) in _NUMBER_OBJECTS):
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan) if column.dtype.kind in "iuf" else None
