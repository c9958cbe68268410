"""Which columns of a text file hold plain numbers in every row, and so need not stay text."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow
import pyarrow.compute as pc

from automl.tables.cells import key_of
from automl.tables.kinds import MOST_VERSIONS, are_versions

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "nan", "NaN", "?", "-")
_MOST_LABELS = 1000
_SHORT = "(?:0|[1-9][0-9]{0,14})"
"""The pattern of an integer of up to 15 digits, which a float holds exactly.

A leading zero does not match, since it marks a code such as 007.
"""
_POWER = "(?:[eE][-+]?[0-9]{1,3})"


def _in_every_cell(number: str) -> str:
    """Return a pattern that matches NUL-terminated cells if each is missing or matches the pattern `number`."""
    missing = "|".join(rf"\Q{word}\E" for word in _MISSING if word)
    return rf"^(?: *(?:{number}|{missing})? *\x00)*$"


def _with_mark(mark: str) -> str:
    fraction = rf"{_SHORT}[{mark}][0-9]*|[{mark}][0-9]+"
    return _in_every_cell(rf"-?{_SHORT}{_POWER}?|[-+]?(?:{fraction}){_POWER}?|-?[iI]nf")


_IN_ALL = {
    "whole": _in_every_cell("-?(?:0|[1-9][0-9]{0,17}|[1-8][0-9]{18})"),
    ".": _with_mark("."),
    ",": _with_mark(","),
}
"""For each notation of numbers, the pattern that a column matches if all its cells are in that notation."""
_IN_ANY = {
    "padded dash": r"- +\x00",
    "digit": "[0-9]",
    # A mark that cannot be a thousands separator, as the point in 1.234 could be.
    "decimals": r"[0-9]{4}[.,]|[^0-9]0?[.,][0-9]|^0?[.,]|[.,](?:[0-9]{0,2}[^0-9]|[0-9]{4})",
    "comma": r",[0-9]|\.[0-9]{3}\.",
}
"""For each trait of a column, the pattern that is found if any of its cells has that trait."""


@dataclass(frozen=True)
class Numerals:
    """The columns of a text file that hold plain numbers, and how to parse them."""

    marks: dict[str, str]
    """The decimal mark of each numeric column, by name. It is empty for a column of integers."""
    shown: str
    """The decimal marks that the numeric columns use unambiguously: a point, a comma, both or neither."""

    def parsed(self, cells: pyarrow.RecordBatch) -> pyarrow.Table:
        """Return a batch of text cells with its numeric columns converted to integers or floats."""
        missing_words = pyarrow.array(_MISSING)
        names = cells.schema.names
        columns = cells.columns
        for place, name in enumerate(names):
            mark = self.marks.get(name)
            if mark is None:
                continue
            text = pc.ascii_trim(columns[place], " +")
            is_missing = pc.is_in(text, missing_words)
            if is_missing.true_count:
                text = pc.if_else(is_missing, pyarrow.scalar(None, text.type), text)
            if mark == ",":
                text = pc.replace_substring(text, ",", ".")
            columns[place] = text.cast(pyarrow.float64() if mark else pyarrow.int64())
        return pyarrow.table(columns, names)


class NumeralSurvey:
    """Finds which columns of a text file hold plain numbers, by looking at all rows a batch at a time.

    The result does not depend on the order of the rows.
    """

    def __init__(self, names: list[str], targets: Collection[str]) -> None:
        self._names = names
        self._all = {notation: np.ones(len(names), dtype=bool) for notation in _IN_ALL}
        self._any = {trait: np.zeros(len(names), dtype=bool) for trait in _IN_ANY}
        self._labels: dict[str, set[str]] = {name: set() for name in names}
        self._most = dict.fromkeys(names, MOST_VERSIONS + len(_MISSING)) | dict.fromkeys(targets, _MOST_LABELS)

    def add(self, cells: pyarrow.RecordBatch) -> None:
        """Record which number notations a batch of text cells fits, and the first distinct values."""
        # Matching a column as one string takes a quarter of the time of matching its cells one by one.
        text = pyarrow.large_string()
        flat = pyarrow.concat_arrays([column.cast(text) for column in cells.columns]).fill_null("")
        lists = pyarrow.LargeListArray.from_arrays(np.arange(cells.num_columns + 1) * cells.num_rows, flat)
        end = pyarrow.scalar("\0", text)
        joined = pc.binary_join_element_wise(pc.binary_join(lists, end), pyarrow.scalar("", text), end)
        for notation, fits in self._all.items():
            fits[fits] = _matches(joined, fits, _IN_ALL[notation])
        for trait, seen in self._any.items():
            seen[~seen] = _matches(joined, ~seen, _IN_ANY[trait])
        for (name, labels), is_number in zip(
            self._labels.items(), self._all["."] | self._all[","] | self._all["whole"], strict=True
        ):
            # The first hundred cells usually show already that there are too many distinct values.
            for part in (cells[name][:100], cells[name]):
                if is_number and len(labels) <= self._most[name]:
                    labels.update(part.unique().drop_null()[: self._most[name] + 1].to_pylist())

    def conclude(
        self, codes: Collection[str], said: str | None, usual: str, earlier_rules: bool = False
    ) -> Numerals:
        """Return the columns to parse as numbers, with the decimal mark of each.

        Columns named in `codes` stay text. `said` is the decimal mark that the user gave, and `usual` is that
        of the model's training table.
        """
        numeric = self._any["digit"] & np.array([name not in codes for name in self._names])
        if not earlier_rules:  # The dash may be the zero of an accounting format, which only its text shows.
            numeric &= ~self._any["padded dash"]
        fractional = {mark: numeric & self._all[mark] & ~self._all["whole"] for mark in ".,"}
        proven = {mark: fits & self._any["decimals"] for mark, fits in fractional.items()}
        shown = "".join(mark for mark, columns in proven.items() if columns.any())
        # If other columns may reveal the decimal mark, 1.234 stays text, and is decided together with them.
        settled = said or shown or ("" if self._any["comma"].any() or usual == "," else ".")
        # Powers of ten and infinities fit either mark.
        unmarked = fractional["."] & fractional[","]
        chosen = {"": numeric & self._all["whole"]} | {
            mark: fractional[mark] if mark == settled else unmarked | (proven[mark] & (not said))
            for mark in ",."
        }
        marks = {self._names[place]: mark for mark, fits in chosen.items() for place in np.flatnonzero(fits)}
        for name, labels in self._labels.items():
            if name in marks and len(labels) <= self._most[name]:
                if self._most[name] == _MOST_LABELS:  # The column is the target.
                    stays_text = not _spelled_plainly(labels, marks[name])
                else:
                    stays_text = are_versions(set(map(key_of, labels.difference(_MISSING))))
                if stays_text:
                    del marks[name]
        return Numerals(marks, shown)


def _matches(joined: pyarrow.Array, asked: np.ndarray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(joined.filter(pyarrow.array(asked)), pattern).to_numpy(zero_copy_only=False)


def _spelled_plainly(labels: set[str], mark: str) -> bool:
    """Return whether every label prints the same after being parsed as a number, which 1.10 does not."""
    try:
        return all(str(float(label) if mark else int(label)) == label for label in labels)
    except ValueError:
        return False
