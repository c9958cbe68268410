"""How each column of text is rewritten."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import MISSING, holds_numbers, is_iso_date, is_quantity, key_of, misfit, numbers_in
from automl.tables.durations import CLOCK, SECONDS, duration_in
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.limits import Limit, just_beyond, limit_in
from automl.tables.spelling.numbers import Amount, amount_in, is_padded_dash, is_symbol, measure_in, zero_in
from automl.tables.spelling.scales import USUAL_LETTERS, scaled_in
from game.errors import InputError

STRAY_SHARE = 0.05
"""Up to this share of a column's rows, words among numbers or dates are strays and not labels."""
MOST_WORDS_FOR_MISSING = 3
_MONTH = re.compile(r"\d{4}-\d\d")
"""pandas writes a period so, and it stands for its first day."""
_LONGEST_SECONDS = 9e12
Tolerance = Literal["none", "few", "usual", "any"]


@dataclass(frozen=True)
class Style:
    kind: str
    choice: str
    """The decimal mark, the order of day and month, or `ms` for minutes and seconds; empty if nothing tells."""
    as_fraction: bool = False
    unit: str = ""
    tolerance: Tolerance = "none"
    """Which stray words may be missing values. They are `usual` if the training table had some."""
    scale_letters: str = USUAL_LETTERS
    """The letters that multiply the number before them."""
    dash_is_zero: bool = False
    """Whether a dash between spaces is the zero of an accounting format."""
    keeps_order: bool = False
    """Whether a duration that is too long to hold is the longest there is, and not missing."""
    earlier_rules: bool = False

    @property
    def habit(self) -> str:
        return "fraction" * self.as_fraction if self.kind == "number" else self.choice

    def rewritten(self, column: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return the plain column, which is empty at its stray words, and those words."""
        if self.kind == "duration" and holds_numbers(column) and self.unit != CLOCK:
            return self._spans(numbers_in(column) * SECONDS.get(self.unit, 1), column), column[:0]
        cells = column.to_numpy(dtype=object, copy=True)
        if self.kind == "duration":
            cells = np.where(column.isna(), "", [key_of(cell) for cell in cells]).astype(object)
        is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
        places, values = pd.factorize(cells[is_text])
        rewrite = {"number": self._number, "date": self._date, "duration": self._seconds}[self.kind]
        if self.dash_is_zero:
            values = np.array(["0" if is_padded_dash(value) else value for value in values], dtype=object)
        rewritten = [rewrite(key_of(value, whole=False), str(column.name)) for value in values]
        cells[is_text] = np.array(rewritten, dtype=object)[places]
        strays = column[is_text & pd.isna(cells)]
        if self.kind == "duration":
            return self._spans(np.where(cells == "", np.nan, cells).astype(float), column), strays
        return pd.Series(cells, column.index, object, column.name), strays

    def tolerates(self, words: pd.Series, strays: int, rows: int) -> bool:
        """Return whether a batch's stray words are missing values, given the strays and rows so far."""
        if self.tolerance == "usual":
            return strays <= rows / 2 or words.nunique() <= MOST_WORDS_FOR_MISSING
        return self.tolerance == "any" or (self.tolerance == "few" and strays <= STRAY_SHARE * rows)

    @property
    def description(self) -> str:
        """What the column should hold, as an error says it."""
        if self.kind == "number":
            return f"numbers in {self.unit!r}" if self.unit else "numbers"
        if self.kind == "date":
            return "dates such as 2024-01-31"
        return "times such as 14:30:00" if self.unit == CLOCK else "durations such as 90s or 1:30:00"

    def _number(self, key: str, name: str) -> str | None:
        side, written = self._limit_in(key)
        amount, power = self._amount_in(written)
        if not amount:
            if key.isdecimal():
                return key.lstrip("0") or "0"
            return key if key.lower() in MISSING or is_quantity(key) else None
        if amount.unit not in ("", self.unit) and (self.unit or not is_symbol(amount.unit)):
            return None
        if not self.choice and "," in key and len(set(amount.readings.values())) > 1:
            either = " or ".join(amount.readings.values())
            raise InputError(
                f"The column {name!r} has {key!r}, which may be {either}; "
                "give --decimal . or --decimal , for the decimal mark."
            )
        mark = self.choice if self.choice in amount.readings else next(iter(amount.readings))
        return amount.plain(mark, self.as_fraction, power, side)

    def _limit_in(self, key: str) -> Limit:
        return Limit(0, key) if self.earlier_rules else limit_in(key)

    def _amount_in(self, key: str) -> tuple[Amount | None, int]:
        """Return the cell's amount, and the power of ten that multiplies it."""
        if (amount := amount_in(key)) or self.earlier_rules:
            return amount or measure_in(key), 0
        if scaled := scaled_in(key):
            if scaled.letter and scaled.letter.lower() == self.unit:
                return scaled.amount, 0
            if not scaled.letter or scaled.letter in self.scale_letters:
                return scaled.amount, scaled.power
        return zero_in(key) or measure_in(key), 0

    def _date(self, key: str, name: str) -> str | None:
        if is_iso_date(key) or key.lower() in MISSING or (len(key) == len("20240131") and key.isdecimal()):
            return key
        if not (moments := moments_in(f"{key}-01" if _MONTH.fullmatch(key) else key)):
            return None
        if self.choice in moments:
            return moments[self.choice]
        if not self.choice and len(set(moments.values())) == 1:
            return next(iter(moments.values()))
        trouble = f"is no {self.choice} date" if self.choice else "may have the day or the month first"
        raise InputError(
            f"The column {name!r} has {key!r}, which {trouble}; "
            f"give --type {f'{name}=date-dmy'!r} or --type {f'{name}=date-mdy'!r}."
        )

    def _seconds(self, key: str, name: str) -> float | str | None:
        if key.lower() in MISSING:
            return ""
        side, written = self._limit_in(key)
        if duration := duration_in(written):
            seconds = duration.seconds / (60 if duration.is_pair and self.choice == "ms" else 1)
            unit = SECONDS.get(duration.unit, 1)
        elif (
            self.unit != CLOCK and (amount := amount_in(written)) and not amount.unit and "." in amount.readings
        ):
            unit = SECONDS.get(self.unit, 1)
            seconds = float(amount.readings["."]) * unit
        else:
            return None
        if side and np.isfinite(seconds):
            return float(just_beyond(Decimal(f"{seconds / unit:.12g}"), side)) * unit
        return seconds

    def _spans(self, seconds: np.ndarray, column: pd.Series) -> pd.Series:
        if self.keeps_order:
            seconds = np.clip(seconds, -_LONGEST_SECONDS, _LONGEST_SECONDS)
        else:
            seconds = np.where(np.abs(seconds) < _LONGEST_SECONDS, seconds, np.nan)
        return pd.Series(np.round(seconds * 1e6).astype("timedelta64[us]"), column.index, name=column.name)


@dataclass(frozen=True)
class Spelling:
    styles: Mapping[str, Style] = field(default_factory=dict)
    decimal: str = ""
    """The table's mark, if it shows one."""
    notes: tuple[str, ...] = ()
    """The readings that were taken for granted, and that the user is told of."""
    _told: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """The notes and the columns that have had their warning, so that no later batch repeats it."""
    _strays: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    _rows: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    """Shares are of all batches so far, since the last may be short."""

    def plain(self, frame: pd.DataFrame) -> pd.DataFrame:
        plain, strays = self.rewritten(frame) if self.styles else (frame, {})
        self.report(strays, len(frame))
        return plain

    def rewritten(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
        """Return the plain frame, and the stray words of each column that has a style."""
        plain, strays = frame.copy(deep=False), {}
        for name, style in self.styles.items():
            plain[name], strays[name] = style.rewritten(frame[name])
        return plain, strays

    def report(self, strays: Mapping[str, pd.Series], rows: int) -> None:
        """Name the stray words: in a warning where they may be missing values, and else in an error."""
        for name, words in strays.items():
            self._strays[name] += len(words)
            self._rows[name] += rows
            if not len(words):
                continue
            style, first = self.styles[name], key_of(words.iloc[0])[:60]
            if not style.tolerates(words, self._strays[name], self._rows[name]):
                raise misfit(name, first, style.description)
            if name not in self._told:
                self._told.add(name)
                others = f" and {len(words) - 1:,} more stray cells" * (len(words) > 1)
                read = f"among its {style.kind}s, read as missing."
                # The model keeps the warning, and no cell of a training row.
                warn(
                    f"The column {name!r} has {first!r}{others} {read}", f"The column {name!r} has words {read}"
                )
        for note in self.notes:
            if note not in self._told:
                self._told.add(note)
                warn(note)
