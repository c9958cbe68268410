"""How a table was read for a run folder of version 1. Such a run resumes only on the very same numbers.

Those rules knew no stray words, units, clock times, zones, long codes or lists, passed over no row, and took
every spelling in a target for a class.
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
        """Return the styles that version 1 would have found in the first batch."""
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
        """Dates are in UTC, levels match as they did, and a text is its common terms."""
        if (kind := said.kind or _kind_of(column, counts)) == "text":
            cells = Cells.of(column)
            field = Field(str(column.name), kind, parts=common_terms(cells.present, _rows(cells, counts)))
        else:
            field = field_of(column, counts, Expected(kind))
        return replace(field, zone="", loose=False, raw_times=True, earlier_rules=True)

    def typed(self, answers: pd.Series, from_file: bool) -> pd.Series:
        """A file's target was numbers whenever it could be read so."""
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
    """Return the frame in the types that it came in then. A file had no categorical columns."""
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if from_file and isinstance(column.dtype, pd.CategoricalDtype):
            frame[name] = column.astype(object).infer_objects()
        if needs_printing(frame[name]):
            frame[name] = frame[name].map(lambda cell: printed(cell, from_file), na_action="ignore")
    return frame


def _was_known(style: Style, column: pd.Series) -> bool:
    if (
        style.kind == "duration"
        or (style.unit and not is_symbol(style.unit))
        or len(style.rewritten(column)[1])
    ):
        return False
    timed = [key for key in Cells.of(column).keys if _CLOCK.search(key) and not ISO_DATE.fullmatch(key)]
    return all(map(_CLOCK_AT_END.search, timed))


def _kind_of(column: pd.Series, counts: Mapping[str, int] | None) -> Kind:
    if kind := "number" if holds_numbers(column) else KINDS_OF_DTYPES.get(column.dtype.kind):
        return kind
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if (cells := Cells.of(column)).are_numbers():
        return "number"
    if cells.are_dates():
        return "date"
    is_text = seldom_repeat(cells.present, _rows(cells, counts)) and has_several_words(cells.present)
    return "text" if is_text else "category"


def _rows(cells: Cells, counts: Mapping[str, int] | None) -> int:
    return sum(counts.values()) if counts else int(cells.counts.sum())
