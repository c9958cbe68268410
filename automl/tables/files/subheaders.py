"""Headers of several rows, as surveys, pandas' MultiIndex and tables with a row of units have them.

A row below the names belongs to the header if its cells are unlike the columns under them. One cell that is an
ordinary value of its column makes it a row of data.
"""

import re
from collections import Counter
from enum import Enum, auto

from automl.tables.cells import MISSING, is_iso_date, is_quantity, key_of
from automl.tables.durations import duration_in
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.limits import limit_in
from automl.tables.spelling.numbers import amount_in, measure_in, zero_in
from automl.tables.spelling.scales import scaled_in

Rows = list[list[str]]
_MOST_ROWS = 4
"""The most rows that a header may span."""
_SURVEY_CELL = re.compile(r'Response|Open-Ended Response|\{"ImportId":.*')
"""Matches the cells that survey tools write in a header's lower rows.

SurveyMonkey writes "Response" and "Open-Ended Response" under its questions, and Qualtrics writes an `ImportId`
in its third row.
"""
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(r".{1,3}|[(\[].*[)\]]")
_PLACEHOLDER = re.compile(r"Unnamed: \d+(_level_\d+)?")
_MOST_SINGLES = 0.02
"""A column has a fixed set of labels if at most this share of its rows have a label that occurs only once."""
_TESTED_CELLS = 20
"""The number of a column's cells that are examined to see whether it holds numbers or dates."""
_LEAST_LABEL_ROWS = 20
"""The fewest cells that a column needs before a label's absence from it counts as evidence."""


class _Sign(Enum):
    """The evidence that one cell gives on whether its row belongs to the header or to the data."""

    DATA = auto()
    """The cell is an ordinary value of its column, so its row is data."""
    NOTHING = auto()
    NEW_LABEL = auto()
    """The cell is none of its column's few labels, or is a question above answers, which suggests a header."""
    OVER_VALUES = auto()
    """The cell is a word above a column of numbers or dates, which suggests a header."""
    OPTION = auto()
    """The cell names one of several columns that share the header cell above, as a survey's options do."""


def rows_of_header(rows: Rows) -> int:
    """Return how many rows the header spans, given a table's rows from the header's first row on."""
    top = _without_placeholders(rows[0])
    if len(top) < 2:
        return 1
    count = 1
    while count < min(_MOST_ROWS, len(rows)) and len(rows[count]) == len(top):
        row = rows[count]
        body = [each for each in rows[count + 1 :] if len(each) == len(top) and any(each)]
        if count > 1 and _is_index_row(row, rows[:count]):
            return count + 1
        if not _is_subheader(row, top if count == 1 else joined_names(rows[:count]), body):
            break
        count += 1
    return count


def is_survey_row(row: list[str]) -> bool:
    return any(map(_SURVEY_CELL.fullmatch, row))


def joined_names(rows: Rows) -> list[str]:
    """Return one name for each column of a header that spans several rows.

    A name starts as the column's top cell, and the cells below are appended while it is empty or shared with
    another column. An empty cell continues the one to its left, as a merged cell does.
    """
    rows = list(map(_without_placeholders, rows))
    index_names = rows.pop() if len(rows) > 2 and _is_index_row(rows[-1], rows[:-1]) else []
    parts = _spread(rows)
    names = [own[0] for own in parts]
    for depth in range(1, len(rows)):
        counts = Counter(names)
        names = [
            f"{name} {own[depth]}".strip() if not name or counts[name] > 1 else name
            for name, own in zip(names, parts, strict=True)
        ]
    for place, name in enumerate(index_names):
        names[place] = name or names[place]
    return names


def _without_placeholders(row: list[str]) -> list[str]:
    """Return the row without the names, such as `Unnamed: 3`, that pandas gives to empty header cells."""
    return ["" if _PLACEHOLDER.fullmatch(cell) else cell for cell in row]


def _spread(rows: Rows) -> list[list[str]]:
    """Return each column's header cells from top to bottom, with merged cells filled in.

    Empty cells above a column's first filled cell are copied from the column to its left.
    """
    columns: list[list[str]] = []
    for cells in zip(*rows, strict=True):
        own = next((depth for depth, cell in enumerate(cells) if cell), 0)
        columns.append([*columns[-1][:own], *cells[own:]] if columns else list(cells))
    return columns


def _is_index_row(row: list[str], above: Rows) -> bool:
    """Return whether the row holds only the names of the index, as pandas writes under a multi-row header."""
    if not any(row):
        return not any(each[0] for each in above)
    names = row[: row.index("")] if "" in row else row
    if any(row[len(names) :]) or len(row) - len(names) < 2 or any(map(_is_value, names)):
        return False
    has_groups = any(_shared(above[0])[len(names) :])
    return has_groups and not any(map(is_survey_row, above))


def _is_subheader(row: list[str], top: list[str], body: Rows) -> bool:
    """Return whether `row` continues the header, given the names so far (`top`) and the rows below (`body`)."""
    if row == top or not any(row):  # A header that comes again is passed over with the other extra rows.
        return False
    columns = [[each[place] for each in body if each[place]] for place in range(len(top))]
    if _has_survey_cells(row, columns):
        return True
    if body and is_survey_row(body[0]) and body[0][0].startswith("{"):  # The questions above Qualtrics' ids.
        return True
    shared = _shared(top)
    signs: Counter[_Sign] = Counter()
    for cell, column, is_shared in zip(row, columns, shared, strict=True):
        sign = _sign_of(cell, column, is_shared, len(body))
        if sign is _Sign.DATA:
            return False
        signs[sign] += 1
    words = set(filter(None, row))
    if len(words) == 1 and not _UNIT.fullmatch(words.pop()):
        return False  # Such as a row that says "unknown" in every column.
    if any(shared):
        tells_apart = len(set(joined_names([top, row]))) > len(set(top))
        if tells_apart and (signs[_Sign.OVER_VALUES] or signs[_Sign.OPTION] + signs[_Sign.NEW_LABEL] > 1):
            return True
    return 2 * signs[_Sign.OVER_VALUES] + signs[_Sign.NEW_LABEL] >= 3


def _has_survey_cells(row: list[str], columns: list[list[str]]) -> bool:
    """Return whether the row has a survey tool's header marker that does not recur in the column below.

    The word "Response" may also be an ordinary label, so it counts only above enough cells that say something
    else.
    """
    others = 0
    for cell, column in zip(row, columns, strict=True):
        if _SURVEY_CELL.fullmatch(cell) and not any(map(_SURVEY_CELL.fullmatch, column)):
            if cell != "Response":
                return True
            others += len(column)
    return others >= _LEAST_LABEL_ROWS


def _shared(top: list[str]) -> list[bool]:
    """Return, for each column, whether it shares its header cell with another column.

    It does if its name is repeated, or if it is part of a merged cell: a name followed by empty cells.
    """
    counts = Counter(top)
    first = next((place for place, cell in enumerate(top) if cell), 0)
    continues = [not cell and place > first for place, cell in enumerate(top)]
    return [
        continues[place] or any(continues[place + 1 : place + 2]) or (bool(cell) and counts[cell] > 1)
        for place, cell in enumerate(top)
    ]


def _sign_of(cell: str, column: list[str], is_shared: bool, rows: int) -> _Sign:
    """Return the evidence that a cell gives on whether its row belongs to the header.

    `column` has the non-empty cells below it, out of `rows` rows. `is_shared` says whether the column shares
    its header cell with another.
    """
    column = [each for each in column if each.lower() not in MISSING]
    if cell.lower() in MISSING or not column:
        return _Sign.NOTHING
    labels = set(column)
    if is_shared and labels == {cell}:  # The respondents who ticked this option have its text.
        return _Sign.OPTION if len(column) < rows else _Sign.NOTHING
    tested = column[-_TESTED_CELLS:]
    holds_values = sum(map(_is_value, tested)) >= 0.8 * len(tested)
    if is_shared and holds_values and _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, tested)):
        return _Sign.OPTION
    if cell in labels or (holds_values and _is_value(cell)):
        return _Sign.DATA
    if holds_values:
        return _Sign.OVER_VALUES
    return _Sign.NEW_LABEL if _is_question(cell, column) or _has_few_labels(column) else _Sign.NOTHING


def _is_question(cell: str, column: list[str]) -> bool:
    return cell.endswith("?") and all(len(each) < len(cell) and "?" not in each for each in column)


def _has_few_labels(column: list[str]) -> bool:
    """Return whether the column has a fixed set of labels, judged by hardly any label occurring only once."""
    counts = Counter(column[_MOST_ROWS:])  # The first cells may be the header's too.
    singles = sum(count == 1 for count in counts.values())
    return len(column) >= _LEAST_LABEL_ROWS and singles <= _MOST_SINGLES * len(column)


def _is_value(cell: str) -> bool:
    """Return whether the cell is a number, a date or a duration, in any spelling that is read."""
    key = limit_in(key_of(cell)).value
    readers = (is_quantity, str.isdecimal, amount_in, zero_in, measure_in, scaled_in, is_iso_date, duration_in)
    return any(read(key) for read in readers) or bool(moments_in(key))
