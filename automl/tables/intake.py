"""From a table's rows as they are written to plain ones, with those that are no examples marked."""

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
    """Yield each batch, and whether it is the last."""
    for current, following in pairwise(chain(batches, [None])):
        assert current
        yield *current, following is None


def numbered(batches: Iterable[tuple[pd.DataFrame, Spelling]]) -> Iterator[tuple[pd.DataFrame, Spelling, bool]]:
    """Yield each batch with its rows' places in the table as its index, and whether it is the last."""
    first = 0
    for frame, spelling, is_last in marking_last(batches):
        yield frame.set_axis(pd.RangeIndex(first, first + len(frame))), spelling, is_last
        first += len(frame)


def plain_numbers(answers: pd.Series, reading: Reading, examples: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Return a numeric y in its plain spelling, and its stray words. Only the marked rows are evidence."""
    name = str(answers.name)
    own = Reading(
        decimal=reading.decimal, known={name: Expected("number")}, for_earlier_run=reading.earlier_rules
    )
    style = spelling_of([answers[examples].to_frame(name)], own).styles.get(name)
    return style.rewritten(answers) if style else (answers, answers[:0])


@dataclass
class Intake:
    """The cleaning of one table, whose batches it is given in their order."""

    reading: Reading
    numeric_target: bool
    line_of: Callable[[int], int | None] = lambda row: None
    _totals: Totals = field(default_factory=Totals)
    _told_of_headers: bool = False

    def spelling(self, found: Spelling, frame: pd.DataFrame) -> Spelling:
        """Return the spelling to read the batch by, given the one that the table's values show."""
        return found

    def plain(
        self, frame: pd.DataFrame, spelling: Spelling, target: str | pd.Series, is_last: bool
    ) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        """Return the plain frame, its answers, and which rows are no examples. `target` may be a name."""
        headers = repeated_headers(frame)
        plain, strays = spelling.rewritten(frame)
        amounts = {name for name, style in spelling.styles.items() if style.kind == "number"}
        if isinstance(target, str):
            answers, words = plain[target], strays.pop(target, frame[target][:0])
            totals = self._totals.among(frame, plain, amounts, is_last)
        else:
            answers, words = self._plain_answers(target, headers)
            written, both = (pd.concat([each, answers.rename(None)], axis=1) for each in (frame, plain))
            totals = self._totals.among(written, both, amounts | {both.columns[-1]}, is_last)
        passed = frame.index[headers | totals]
        self._refuse(words.drop(passed, errors="ignore"))
        spelling.report({name: each.drop(passed, errors="ignore") for name, each in strays.items()}, len(frame))
        if headers.any() and not self._told_of_headers:
            self._told_of_headers = True
            warn(f"The header comes again in {self._place(frame.index[headers][0])}, and is passed over.")
        for row in frame.index[totals]:
            warn(f"The totals or averages in {self._place(row)} are no example, and are left out.")
        return plain, answers, headers | totals

    def _plain_answers(self, answers: pd.Series, headers: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """Return a separate y as plain numbers, and its stray words. Labels stay the user's own."""
        if not self.numeric_target or answers.dtype.kind != "O":
            return answers, answers[:0]
        return plain_numbers(answers, self.reading, ~headers)

    def _refuse(self, words: pd.Series) -> None:
        if len(words):
            labels = f", or give --type {f'{words.name}=category'!r} if it is a class" * (
                not self.numeric_target
            )
            header = " If that row is part of the header, remove it." if words.index[0] == 0 else ""
            raise InputError(
                f"The target {words.name!r} should hold numbers but has {key_of(words.iloc[0])[:60]!r} "
                f"in {self._place(words.index[0])}; correct or empty it{labels}.{header}"
            )

    def _place(self, row: int) -> str:
        line = self.line_of(int(row))
        return f"row {row + 1}" if line is None else f"line {line}"
