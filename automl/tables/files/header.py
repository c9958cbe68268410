"""Finds the header among the first rows of a text file or a sheet, skipping titles and comments above it."""

import re
from dataclasses import dataclass
from statistics import median_high

from automl.notes import warn
from automl.tables.cells import MISSING
from automl.tables.files.subheaders import Rows, is_survey_row, joined_names, rows_of_header
from automl.tables.names import check_names, check_width, found_as
from automl.tables.reading import Reading
from game.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_NOTE = re.compile(r"#+(\s|$)")
_COMPARED_ROWS = 50
"""The number of rows below a candidate header that are examined to see what its columns hold."""
_SHOWN_CHARACTERS = 80


@dataclass(frozen=True)
class Header:
    skip: int
    """The number of rows above the first row of data."""
    cells: list[str]
    """The header's cells, of which some may be empty."""
    rows: int = 1
    """The number of rows that the header takes up, whose cells are joined into the column names."""

    def warn_of_rows(self) -> None:
        if self.rows > 1:
            warn(f"The header has {self.rows} rows, which give the names {shown(', '.join(self.names))}.")

    @property
    def names(self) -> list[str]:
        """The column names.

        A column with an empty header cell is named by its position, as in `column3`, but unnamed columns at the
        right end are dropped as padding.
        """
        last = max(place for place, cell in enumerate(self.cells) if cell)
        return [cell or f"column{place}" for place, cell in enumerate(self.cells[: last + 1])]


def shown(line: str) -> str:
    """Return the beginning of a line, quoted for a message."""
    line = line.rstrip("\r\n")
    if len(line) > _SHOWN_CHARACTERS:
        line = line[:_SHOWN_CHARACTERS] + "..."
    return repr(line)


def header_of(rows: Rows, reading: Reading, source: object) -> Header:
    """Return the header found among a table's first rows.

    A blank line is given as a row with no cells. `source` names the file in error messages.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [place for place, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{source} is empty; give a table with a header and rows.")
    plain = [place for place in filled if not rows[place][0].startswith("#")] or filled
    width = median_high(len(rows[place]) for place in plain)
    check_width(width, source)
    if not reading.header:
        start = next((place for place, row in enumerate(rows) if len(row) == width and not _is_note(row)), 0)
        by_position = len(reading.positions) == width
        return Header(start, list(reading.positions) if by_position else [f"x{each}" for each in range(width)])
    # A title fills few cells, where a header fills all, or all but that of an index.
    usual = median_high(sum(map(bool, rows[place])) for place in plain)
    full = [place for place in filled if _cells_as_header(rows[place]) > usual / 2]
    place = _below_notes(rows, full, width)
    header = None if reading.earlier_rules else _of_several_rows(rows, place, reading)
    if header is None:
        _refuse_data(rows[place], rows[place + 1 :], reading, source)
        header = Header(place + 1, rows[place])
    check_names(header.names, f"the header of {source}")
    return header


def _cells_as_header(row: list[str]) -> int:
    """Return the number of filled cells. An empty first cell counts too, since it may head an index."""
    filled = sum(map(bool, row))
    return filled if row[0] else filled + 1


def _of_several_rows(rows: Rows, place: int, reading: Reading) -> Header | None:
    """Return the header if it spans several rows, and None if it is a single row.

    `place` is the position of the first row that is mostly filled.
    """
    if place and _heads_groups(rows[place - 1], rows[place], reading):
        first, count = place - 1, max(2, rows_of_header(rows[place - 1 :]))
    else:
        first, count = place, rows_of_header(rows[place:])
    # A short file gives little evidence, so also see whether the expected column names need two rows.
    if count == 1 and [len(row) for row in rows[first : first + 2]] == [len(rows[first])] * 2:
        count = 2 if _lacks_names(rows[first], rows[first : first + 2], reading) else 1
    if count == 1:
        return None
    return Header(first + count, joined_names(rows[first : first + count]), count)


def _heads_groups(above: list[str], row: list[str], reading: Reading) -> bool:
    """Return whether the mostly empty row `above` is the top row of the header, naming groups of columns.

    If `row` names the columns well enough alone, the row above is only a title.
    """
    if len(above) != len(row) or not any(above) or _is_note(above):
        return False
    if _lacks_names(row, [above, row], reading):
        return True
    if sum(map(bool, above)) < 2 and above[0]:
        return False
    names = list(filter(None, row))
    fills_empty_cells = any(over and not cell for over, cell in zip(above[1:], row[1:], strict=True))
    return fills_empty_cells or len(set(names)) < len(names) or is_survey_row(row)


def _lacks_names(row: list[str], both: Rows, reading: Reading) -> bool:
    """Return whether `row` alone lacks an expected column name, while joining the rows in `both` gives all."""
    in_both = found_as(reading.known, joined_names(both))
    return len(in_both) == len(reading.known) and len(found_as(reading.known, row)) < len(in_both)


def _is_note(row: list[str]) -> bool:
    """Return whether the row is a comment that begins with #, as opposed to a header whose first name is #."""
    return bool(_NOTE.match(row[0])) and (row[0] != "#" or not any(row[1:]))


def _below_notes(rows: Rows, full: list[int], width: int) -> int:
    """Return the position of the header row, skipping any comment lines above it.

    `full` has the positions of the mostly filled rows, and `width` is the usual number of cells in a row. A
    comment may look like a header, and a real header may begin with #, so the rows below are consulted too.
    """
    first = next(
        (place for place in full if len(rows[place]) == width and not rows[place][0].startswith("#")), None
    )
    above = [place for place in full if first is None or place < first]
    if first is None:
        return next((each for each in full if not _is_note(rows[each])), full[0])
    if not above:
        return first
    over_numbers = _over_numbers(rows[first], rows[first + 1 :])
    if not all(map(_is_value, over_numbers)):
        return first
    last = rows[above[-1]]
    if last[0].startswith("#") and len(last) == width:
        return first if _is_note(last) and not over_numbers else above[-1]
    # A row of another width is taken for the header, so that the read names what is ragged.
    return next((place for place in above if not rows[place][0].startswith("#")), first)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in MISSING


def _columns(row: list[str], below: Rows) -> list[tuple[str, ...]]:
    """Return the cells under `row` column by column, from the first other rows that are as wide."""
    alike = [each for each in below[:_COMPARED_ROWS] if len(each) == len(row) and each != row]
    return list(zip(*alike, strict=True))


def _are_numbers(cells: tuple[str, ...]) -> bool:
    return all(map(_is_value, cells)) and any(map(_NUMBER.fullmatch, cells))


def _over_numbers(row: list[str], below: Rows) -> list[str]:
    """Return the cells of the row that have only numbers below them."""
    return [cell for cell, column in zip(row, _columns(row, below), strict=False) if _are_numbers(column)]


def _refuse_data(names: list[str], below: Rows, reading: Reading, source: object) -> None:
    """Raise an error if the supposed header looks like a row of data.

    A header of distinct names is always accepted if it has an expected column name, or if none is expected.
    """
    given = [name for name in names if name]
    if len(set(given)) == len(given) and (reading.expected(given) or not reading.known):
        return
    if all(map(str.isdecimal, given)) and all(
        name == str(int(given[0][:18]) + place) for place, name in enumerate(given)
    ):
        return  # The columns of an array, as pandas numbers them.
    alike = 0
    for name, column in zip(names, _columns(names, below), strict=False):
        is_numeric = _are_numbers(column)
        if is_numeric and not _is_value(name):
            return
        if is_numeric or name in column:
            alike += 1
    if alike and alike >= len(given) / 2:
        raise InputError(
            f"{source} seems to have no header, since its first row is {shown(', '.join(names))}; "
            "add one, or give --no-header to call the columns x0, x1 and so on."
        )
