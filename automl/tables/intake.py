"""Parses a training table's rows as they were written, and marks repeated headers and rows of totals."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import key_of
from automl.tables.extra_rows import Totals, repeated_headers
from automl.tables.reading import Expected, Reading
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling
from game.errors import InputError


def marking_last(
    batches: Iterable[tuple[pd.DataFrame, Spelling]],
) -> Iterator[tuple[pd.DataFrame, Spelling, bool]]:
    """Yield each frame and its spelling, together with whether it is the last batch."""
    for current, following in pairwise(chain(batches, [None])):
        assert current
        yield *current, following is None


def numbered(batches: Iterable[tuple[pd.DataFrame, Spelling]]) -> Iterator[tuple[pd.DataFrame, Spelling, bool]]:
    """Yield each frame indexed by its rows' positions in the table, its spelling, and whether it is last."""
    first = 0
    for frame, spelling, is_last in marking_last(batches):
        yield frame.set_axis(pd.RangeIndex(first, first + len(frame))), spelling, is_last
        first += len(frame)


def plain_numbers(answers: pd.Series, reading: Reading, examples: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Parse a numeric target that is written as text, and return it along with its unparsable cells.

    Its format is inferred only from the rows that the mask `examples` selects.
    """
    name = str(answers.name)
    own = Reading(
        decimal=reading.decimal, known={name: Expected("number")}, for_earlier_run=reading.earlier_rules
    )
    style = spelling_of([answers[examples].to_frame(name)], own).styles.get(name)
    return style.rewritten(answers) if style else (answers, answers[:0])


@dataclass
class Intake:
    """Parses and cleans one table, given its batches in order, and finds the rows that are not data."""

    reading: Reading
    numeric_target: bool
    line_of: Callable[[int], int | None] = lambda row: None
    _totals: Totals = field(default_factory=Totals)
    _told_of_headers: bool = False

    def spelling(self, found: Spelling, frame: pd.DataFrame) -> Spelling:
        """Return the spelling to parse the batch with: `found`, unless a subclass applies older rules."""
        return found

    def plain(
        self, frame: pd.DataFrame, spelling: Spelling, target: str | pd.Series, is_last: bool
    ) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        """Return the parsed frame, the parsed target, and a mask of the repeated headers and totals.

        `target` is the name of a column of the frame, or a separate series.
        """
        headers = repeated_headers(frame)
        plain, unparsable = spelling.rewritten(frame)
        amounts = {name for name, style in spelling.styles.items() if style.kind == "number"}
        if isinstance(target, str):
            answers = plain[target]
            words = unparsable.pop(target, frame[target][:0])
            totals = self._totals.among(frame, plain, amounts, is_last)
        else:
            answers, words = self._plain_answers(target, headers)
            both = pd.concat([plain, answers.rename(None)], axis=1)
            written = pd.concat([frame, answers.rename(None)], axis=1) if spelling.styles else both
            totals = self._totals.among(written, both, amounts | {both.columns[-1]}, is_last)
        passed = frame.index[headers | totals]
        self._refuse(words.drop(passed, errors="ignore"))
        spelling.report(
            {name: each.drop(passed, errors="ignore") for name, each in unparsable.items()}, len(frame)
        )
        if headers.any() and not self._told_of_headers:
            self._told_of_headers = True
            warn(f"The header comes again in {self._place(frame.index[headers][0])}, and is passed over.")
        for row in frame.index[totals]:
            warn(f"The totals or averages in {self._place(row)} are no example, and are left out.")
        return plain, answers, headers | totals

    def _plain_answers(self, answers: pd.Series, headers: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """Return a separate y and its unparsable cells.

        Only a numeric target is parsed; labels are unchanged.
        """
        if not self.numeric_target or answers.dtype.kind != "O":
            return answers, answers[:0]
        return plain_numbers(answers, self.reading, ~headers)

    def _refuse(self, words: pd.Series) -> None:
        """Raise an error that names the first of the target's unparsable cells, if it has any."""
        if len(words):
            labels = ""
            if not self.numeric_target:
                labels = f", or give --type {f'{words.name}=category'!r} if it is a class"
            header = " If that row is part of the header, remove it." if words.index[0] == 0 else ""
            raise InputError(
                f"The target {words.name!r} should hold numbers but has {key_of(words.iloc[0])[:60]!r} "
                f"in {self._place(words.index[0])}; correct or empty it{labels}.{header}"
            )

    def _place(self, row: int) -> str:
        line = self.line_of(int(row))
        return f"row {row + 1}" if line is None else f"line {line}"
