"""Reads a table as the first release did, so that a run folder of version 1 resumes on identical data.

That release did not handle unparsable cells, units, clock times, time zones, long codes or lists. It skipped no
header or totals row, and took every spelling in a target for a class of its own.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from automl.tables.cells import ISO_DATE, Cells, holds_numbers
from automl.tables.examples import Rules
from automl.tables.fields import Field, field_of, needs_printing, printed
from automl.tables.intake import Intake
from automl.tables.kinds import KINDS_OF_DTYPES
from automl.tables.reading import Expected, Kind
from automl.tables.spelling.numbers import is_symbol
from automl.tables.spelling.styles import Spelling, Style
from automl.tables.target import as_numbers
from automl.tables.text.common_words import common_terms
from automl.tables.text.detection import has_several_words, seldom_repeat

_CLOCK = re.compile(r"\d:\d\d")
_CLOCK_AT_END = re.compile(
    r"[t ]\d\d?:\d\d(:[\d.,]+)? ?([ap]\.?m\.?)? ?(z|utc|gmt)? ?([-+]\d\d(:?\d\d)?)?\s*$", re.I
)


@dataclass
class Version1Intake(Intake):
    from_file: bool = False
    _spelling: Spelling | None = None

    def spelling(self, found: Spelling, frame: pd.DataFrame) -> Spelling:
        """Return the column formats that version 1 would have detected in the table's first batch."""
        if self._spelling is None:
            known = {name: each for name, each in found.styles.items() if _was_known(each, frame[name])}
            self._spelling = replace(found, styles=known)
        return self._spelling

    def plain(
        self, frame: pd.DataFrame, spelling: Spelling, target: str | pd.Series, is_last: bool
    ) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        plain = spelling.plain(_frame_of(frame, self.from_file))
        return plain, plain[target] if isinstance(target, str) else target, np.zeros(len(frame), dtype=bool)


class Version1Rules(Rules):
    def field_of(self, column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
        """Infer a column's encoding as version 1 did.

        Dates are taken in UTC, category levels match by their printed text, and a text becomes indicators of
        its common terms.
        """
        kind = said.kind or _kind_of(column, counts)
        if kind == "text":
            cells = Cells.of(column)
            field = Field(str(column.name), kind, parts=common_terms(cells.present, _rows(cells, counts)))
        else:
            field = field_of(column, counts, Expected(kind))
        return replace(field, zone="", loose=False, raw_times=True, earlier_rules=True)

    def typed(self, answers: pd.Series, from_file: bool) -> pd.Series:
        """Convert a file's target to numbers whenever it can be parsed as numbers, as version 1 did."""
        if not from_file or pd.api.types.infer_dtype(answers) != "string":
            return answers
        cells = Cells.of(answers)
        if cells.are_numbers() and len(cells.present) > 1 and not {"true", "false"} & set(cells.keys):
            return as_numbers(answers)
        return answers.str.strip()

    def tidied(self, answers: pd.Series, counts: Mapping[object, int] | None = None) -> pd.Series:
        return answers

    def words_for_missing(self, answers: pd.Series) -> list[object]:
        return []


def _frame_of(frame: pd.DataFrame, from_file: bool) -> pd.DataFrame:
    """Return the frame in the dtypes that version 1 read it in, which for a file were never categorical."""
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if from_file and isinstance(column.dtype, pd.CategoricalDtype):
            frame[name] = column.astype(object).infer_objects()
        if needs_printing(frame[name]):
            frame[name] = frame[name].map(lambda cell: printed(cell, from_file), na_action="ignore")
    return frame


def _was_known(style: Style, column: pd.Series) -> bool:
    """Return whether version 1 could parse every cell of a column that is written in this style."""
    if style.kind == "duration" or (style.unit and not is_symbol(style.unit)):
        return False
    _, unparsable = style.rewritten(column)
    if len(unparsable):
        return False
    timed = [key for key in Cells.of(column).keys if _CLOCK.search(key) and not ISO_DATE.fullmatch(key)]
    return all(map(_CLOCK_AT_END.search, timed))


def _kind_of(column: pd.Series, counts: Mapping[str, int] | None) -> Kind:
    if holds_numbers(column):
        return "number"
    if column.dtype.kind in KINDS_OF_DTYPES:
        return KINDS_OF_DTYPES[column.dtype.kind]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    cells = Cells.of(column)
    if cells.are_numbers():
        return "number"
    if cells.are_dates():
        return "date"
    is_text = seldom_repeat(cells.present, _rows(cells, counts)) and has_several_words(cells.present)
    return "text" if is_text else "category"


def _rows(cells: Cells, counts: Mapping[str, int] | None) -> int:
    return sum(counts.values()) if counts else int(cells.counts.sum())
