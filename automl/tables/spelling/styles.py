"""Rewrites columns of text as standard numbers, dates and durations, once their format is known."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import MISSING, holds_numbers, is_iso_date, is_quantity, key_of, misfit, numbers_in
from automl.tables.durations import CLOCK, SECONDS, duration_in
from automl.tables.spelling.dates import ORDERS, moments_in
from automl.tables.spelling.limits import Limit, just_beyond, limit_in
from automl.tables.spelling.numbers import Amount, amount_in, is_padded_dash, is_symbol, measure_in, zero_in
from automl.tables.spelling.periods import DIGITS, from_digits, has_layout, period_in
from automl.tables.spelling.scales import USUAL_LETTERS, scaled_in
from game.errors import InputError

UNPARSABLE_SHARE = 0.05
"""The share of a numeric or date column's rows that may be unparsable and still be read as missing values."""
MOST_WORDS_FOR_MISSING = 3
"""The most distinct words among a column's numbers that are read as markers of missing values, not labels."""
_LONGEST_SECONDS = 9e12
Tolerance = Literal["none", "few", "usual", "any"]


@dataclass(frozen=True)
class Style:
    """How to parse one column of text as numbers, dates or durations."""

    kind: str
    choice: str
    """How ambiguous cells are read, or an empty string if there is no evidence.

    For numbers it is the decimal mark, and for dates `dmy`, `mdy` or a layout of digits such as `yyyymm`. For
    durations, `ms` reads 12:30 as minutes and seconds.
    """
    as_fraction: bool = False
    """Whether a percentage is divided by 100, so that 12% is read as 0.12."""
    unit: str = ""
    tolerance: Tolerance = "none"
    """How many unparsable cells are read as missing before they are an error.

    `few` allows 5% of the rows. `usual` is for a column that had some in training, and allows half of the rows,
    or any number if they are at most three distinct words.
    """
    scale_letters: str = USUAL_LETTERS
    """The letters that are read as multipliers of the number before them, as k is in 3.4k."""
    dash_is_zero: bool = False
    """Whether a dash between spaces is the zero of an accounting format."""
    keeps_order: bool = False
    """Whether a duration too long to store is clipped, as a monotone model needs, instead of made missing."""
    earlier_rules: bool = False
    """Whether to parse as releases before 0.3 did, without censored values, multipliers or `$-` for zero."""

    @property
    def format_hint(self) -> str:
        """The format hint that a model stores: `fraction` if 12% is 0.12, or how dates and times are read."""
        if self.kind == "number":
            return "fraction" if self.as_fraction else ""
        return self.choice

    def rewritten(self, column: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return the column in standard notation with its unparsable cells missing, and those cells apart."""
        if self.kind == "duration" and holds_numbers(column) and self.unit != CLOCK:
            return self._spans(numbers_in(column) * SECONDS.get(self.unit, 1), column), column[:0]
        cells = self._dates_as_text(column) if self.kind == "date" else column.to_numpy(dtype=object, copy=True)
        if self.kind == "duration":
            cells = np.where(column.isna(), "", [key_of(cell) for cell in cells]).astype(object)
        is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
        places, values = pd.factorize(cells[is_text])
        rewrite = {"number": self._number, "date": self._date, "duration": self._seconds}[self.kind]
        if self.dash_is_zero:
            values = np.array(["0" if is_padded_dash(value) else value for value in values], dtype=object)
        rewritten = [rewrite(key_of(value, whole=False), str(column.name)) for value in values]
        cells[is_text] = np.array(rewritten, dtype=object)[places]
        unparsable = column[is_text & pd.isna(cells)]
        if self.kind == "duration":
            return self._spans(np.where(cells == "", np.nan, cells).astype(float), column), unparsable
        return pd.Series(cells, column.index, object, column.name), unparsable

    def _dates_as_text(self, column: pd.Series) -> np.ndarray:
        """Return a column's cells, with pandas' periods and any dates in digits turned into text."""
        cells = column.to_numpy(dtype=object, copy=True)
        if self.choice not in DIGITS and pd.api.types.infer_dtype(cells) != "period":
            return cells

        def as_text(value: object) -> object:
            if isinstance(value, pd.Period):
                return value.start_time.isoformat()
            return key_of(value) if isinstance(value, Real) else value

        places, values = pd.factorize(cells)
        return np.array([*map(as_text, values), None], dtype=object)[places]

    def tolerates(self, words: pd.Series, unparsable: int, rows: int) -> bool:
        """Return whether a batch's unparsable cells, `words`, may be read as missing values.

        `unparsable` and `rows` count the column's unparsable cells and its rows over all batches so far.
        """
        if self.tolerance == "usual":
            return unparsable <= rows / 2 or words.nunique() <= MOST_WORDS_FOR_MISSING
        return self.tolerance == "any" or (self.tolerance == "few" and unparsable <= UNPARSABLE_SHARE * rows)

    @property
    def description(self) -> str:
        """A phrase for error messages that says what the column should hold, such as "numbers in 'kg'"."""
        if self.kind == "number":
            return f"numbers in {self.unit!r}" if self.unit else "numbers"
        if self.kind == "date" and self.choice in DIGITS:
            return f"dates written as {self.choice}"
        if self.kind == "date":
            return "dates such as 2024-01-31"
        return "times such as 14:30:00" if self.unit == CLOCK else "durations such as 90s or 1:30:00"

    def _number(self, key: str, name: str) -> str | None:
        """Return a cell of the column `name` as a number in standard notation, or None if it is unparsable."""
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
        """Return the cell's parsed amount, or None if it has none, and the power of ten to multiply it by."""
        amount = amount_in(key)
        if amount or self.earlier_rules:
            return amount or measure_in(key), 0
        if scaled := scaled_in(key):
            if scaled.letter and scaled.letter.lower() == self.unit:
                return scaled.amount, 0
            if not scaled.letter or scaled.letter in self.scale_letters:
                return scaled.amount, scaled.power
        return zero_in(key) or measure_in(key), 0

    def _date(self, key: str, name: str) -> str | None:
        """Return a cell of the column `name` as an ISO 8601 date, or None if it is unparsable."""
        if self.choice in DIGITS and (key.isdecimal() or has_layout(key, self.choice)):
            return from_digits(key, self.choice)
        if is_iso_date(key) or key.lower() in MISSING or (len(key) == len("20240131") and key.isdecimal()):
            return key
        moments = moments_in(key)
        if not moments:
            period = period_in(key)
            return period.start.isoformat() if period else None
        if self.choice in moments:
            return moments[self.choice]
        if self.choice not in ORDERS and len(set(moments.values())) == 1:
            return next(iter(moments.values()))
        trouble = (
            f"is no {self.choice} date" if self.choice in ORDERS else "may have the day or the month first"
        )
        raise InputError(
            f"The column {name!r} has {key!r}, which {trouble}; "
            f"give --type {f'{name}=date-dmy'!r} or --type {f'{name}=date-mdy'!r}."
        )

    def _seconds(self, key: str, name: str) -> float | str | None:
        """Return a duration's seconds, an empty string if the cell is missing, or None if it is unparsable."""
        if key.lower() in MISSING:
            return ""
        side, written = self._limit_in(key)
        if duration := duration_in(written):
            seconds = duration.seconds / (60 if duration.is_pair and self.choice == "ms" else 1)
            unit = SECONDS.get(duration.unit, 1)
        else:
            amount = None if self.unit == CLOCK else amount_in(written)
            if not amount or amount.unit or "." not in amount.readings:
                return None
            unit = SECONDS.get(self.unit, 1)
            seconds = float(amount.readings["."]) * unit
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
    """How to parse a table's numbers, dates and durations: a `Style` for each column with them as text."""

    styles: Mapping[str, Style] = field(default_factory=dict)
    decimal: str = ""
    """The decimal mark of the table, or an empty string if neither the user nor its values settle one."""
    notes: tuple[str, ...] = ()
    """Warnings for the user about assumptions made in parsing, such as that a time without a zone is local."""
    _told: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """The notes and the names of columns that have been warned of, so that later batches do not repeat them."""
    _unparsable: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    """The number of unparsable cells in each column, over all batches so far."""
    _rows: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    """The number of rows of each column over all batches so far, since one short batch gives a poor share."""

    def plain(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with its numbers, dates and durations parsed, and report any unparsable cells."""
        plain, unparsable = self.rewritten(frame) if self.styles else (frame, {})
        self.report(unparsable, len(frame))
        return plain

    def rewritten(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
        """Return the frame with its numbers, dates and durations parsed, and each column's unparsable cells."""
        plain = frame.copy(deep=False)
        unparsable = {}
        for name, style in self.styles.items():
            plain[name], unparsable[name] = style.rewritten(frame[name])
        return plain, unparsable

    def report(self, unparsable: Mapping[str, pd.Series], rows: int) -> None:
        """Warn of unparsable cells in a batch of `rows` rows, or raise an error if a column has too many."""
        for name, words in unparsable.items():
            self._unparsable[name] += len(words)
            self._rows[name] += rows
            if not len(words):
                continue
            style = self.styles[name]
            first = key_of(words.iloc[0])[:60]
            if not style.tolerates(words, self._unparsable[name], self._rows[name]):
                raise misfit(name, first, style.description)
            if name not in self._told:
                self._told.add(name)
                others = f" and {len(words) - 1:,} more stray cells" if len(words) > 1 else ""
                read = f"among its {style.kind}s, read as missing."
                # The second wording is saved with the model, which must not hold a cell of a training row.
                warn(
                    f"The column {name!r} has {first!r}{others} {read}", f"The column {name!r} has words {read}"
                )
        for note in self.notes:
            if note not in self._told:
                self._told.add(note)
                warn(note)
