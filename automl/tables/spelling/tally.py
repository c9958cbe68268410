"""Counts a column's cells by notation, over any number of batches, to decide what the column holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from numbers import Number
from typing import NamedTuple

import numpy as np
import pandas as pd

from automl.tables.cells import MISSING, is_iso_date, is_quantity, key_of
from automl.tables.durations import CLOCK, duration_in
from automl.tables.extra_rows import TOTAL_LABEL
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.limits import limit_in
from automl.tables.spelling.numbers import amount_in, is_symbol, measure_in, shows_accounting, zero_in
from automl.tables.spelling.scales import KELVIN, Lettered, LetterEvidence, Sizes, scaled_in
from automl.tables.spelling.styles import MOST_WORDS_FOR_MISSING, UNPARSABLE_SHARE

_KEPT_KEYS = 60
"""The most distinct cells that are remembered for each notation in a column."""
_LEAST_QUANTITIES = 20
"""The fewest distinct numbers with which a column stays numeric despite a word that repeats.

With fewer, as in 1, 2, 3 and 4+, the column is read as categories.
"""
_LEAST_MEASURES = 5
"""The fewest distinct values with a unit for a column to be numeric.

With fewer, as in `2 door` and `4 door`, the column is read as categories.
"""
_LEAST_ROWS = 10
"""The fewest parsed rows that a column needs for a small share of unparsable cells to be read as missing."""
_LEAST_LABEL_ROWS = 5
"""In a column of few distinct numbers, a word with this many rows is a label, and makes it a category."""
_CODE = re.compile(r"[^\W\d]+-?\d[\w.]*|\d+[^\W\d]\w*")
_SURELY_TIME = re.compile(":| days$")
"""Matches durations as pandas writes them, which stay durations even if they have few distinct values."""
_DIGIT = re.compile(r"\d")
_SEAT = re.compile(r"\d+[A-Z]")
"""Matches codes like the seat number 3D, which must not be read as three days."""
_DAY = 86_400


class Notation(NamedTuple):
    """How a cell is written: as a number, date or duration, and with which unit, multiplier or censoring.

    `kind` is empty for a cell that is none of these.
    """

    kind: str
    unit: str = ""
    letter: str = ""
    """The letter after the number if it may be a multiplier, as in 5M. `kind` and `unit` assume that it is."""
    is_scaled: bool = False
    """Whether the cell has an unambiguous multiplier, as in `2 million` or `$3k`."""
    is_limit: bool = False


_WORD = Notation("")
_BARE = Notation("number")


@dataclass
class Group:
    """A summary of the cells of a column that are written in the same notation."""

    rows: int = 0
    keys: Counter[str] = field(default_factory=Counter)
    """The first 60 distinct cells seen, each with its number of rows."""
    choices: set[str] = field(default_factory=set)
    """The decimal marks or date orders for which some cell is proof, since it parses in no other way."""
    ambiguous: bool = False
    """Whether some cell has different values under different decimal marks or date orders."""
    sizes: Sizes = field(default_factory=Sizes)

    @staticmethod
    def merged(groups: list["Group"]) -> "Group":
        return Group(
            sum(each.rows for each in groups),
            sum((each.keys for each in groups), Counter()),
            {choice for each in groups for choice in each.choices},
            any(each.ambiguous for each in groups),
            Sizes.merged([each.sizes for each in groups]),
        )


@dataclass(frozen=True)
class Verdict:
    """The most likely kind and unit of a column, with the cells that fit them and those that do not."""

    kind: str
    unit: str
    values: Group
    unparsable: Group
    letters_are_scales: bool | None = None
    """Whether the letters after the column's numbers are multipliers, as in 3.4k; None if there are none."""
    has_scales: bool = False
    has_limits: bool = False

    @property
    def holds(self) -> bool:
        """Whether to read the column as `kind`, with unparsable cells missing, and not as a category."""
        values = self.values
        unparsable = self.unparsable
        if self.kind == "duration":
            may_be_labels = not any(_SURELY_TIME.search(key) for key in values.keys) and self.unit != CLOCK
        else:
            may_be_labels = (bool(self.unit) or self.has_scales) and not is_symbol(self.unit)
        if may_be_labels and len(values.keys) < _LEAST_MEASURES:
            return False
        if set(values.keys) <= {"true", "false"}:  # These need no rewriting, and may be labels.
            return False
        if not unparsable.rows:
            return True
        codes = sum(bool(_CODE.fullmatch(key)) for key in unparsable.keys)
        padded = (
            any(map(str.isdecimal, unparsable.keys))
            and sum("." in key for key in values.keys) < len(values.keys) / 2
        )
        if self.kind == "number" and (codes > MOST_WORDS_FOR_MISSING or padded):
            return False  # Codes such as V45 or 007 show that the digits are codes too.
        few = (
            unparsable.rows <= max(1, UNPARSABLE_SHARE * (values.rows + unparsable.rows))
            and values.rows >= _LEAST_ROWS
        )
        if len(values.keys) < _LEAST_QUANTITIES:
            return few and len(values.keys) > 1 and max(unparsable.keys.values()) < _LEAST_LABEL_ROWS
        words = len(unparsable.keys) <= MOST_WORDS_FOR_MISSING and unparsable.rows < values.rows
        return few or words


class Tally:
    """Counts one column's cells by their notation, to decide whether it holds numbers, dates or durations."""

    def __init__(self, kinds: tuple[str, ...], name: str, earlier_rules: bool) -> None:
        self._kinds = kinds
        self._name = name
        self._earlier_rules = earlier_rules
        self.is_accounting = False
        """Whether some cell shows that the column was saved in an accounting format."""
        self._groups: dict[Notation, Group] = defaultdict(Group)
        self.is_text = False
        """Whether the column has so many distinct words or notations that it is text. Counting then stops."""

    def add(self, column: pd.Series) -> None:
        if self.is_text:
            return
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = column.map(_countable, na_action="ignore")
        places, values = (column.array if column.dtype.kind == "O" else column).factorize()
        counts = list(zip(values.tolist(), np.bincount(places + 1)[1:].tolist(), strict=True))
        # Shuffled, so that the early end does not depend on which rows come first.
        order = np.random.default_rng(0).permutation(len(counts))
        rows = sum(group.rows for group in self._groups.values())
        for value, count in map(counts.__getitem__, order):
            key = key_of(value, whole=False)
            if isinstance(value, str) and not self._earlier_rules and shows_accounting(value):
                self.is_accounting = True
            if key.lower() in MISSING or (count == 1 and TOTAL_LABEL.fullmatch(key)):
                continue
            notation, readings = self._read(key) if isinstance(value, str) else (_notation_of(value), {})
            group = self._groups[notation]
            group.rows += count
            rows += count
            if len(group.keys) < _KEPT_KEYS or key in group.keys:
                group.keys[key] += count
            elif notation == _WORD and group.rows > rows / 2:
                self.is_text = True
            if notation.kind == "number":
                group.sizes.add(_size_of(value, readings))
            if len(readings) == 1:
                group.choices.update(readings)
            elif len(set(readings.values())) > 1:
                group.ambiguous = True
            if self.is_text or len(self._groups) > _KEPT_KEYS:
                self.is_text = True
                return

    def _read(self, key: str) -> tuple[Notation, Mapping[str, str]]:
        """Return the cell's notation, and its standard form under each decimal mark or date order that fits."""
        if self._earlier_rules:
            return self._read_exact(key)
        may_be_number = "number" in self._kinds
        amount = (amount_in(key) or zero_in(key)) if may_be_number else None
        if amount:
            return Notation("number", amount.unit), amount.readings
        side, written = limit_in(key)
        scaled = scaled_in(written) if may_be_number else None
        if scaled:
            notation = Notation("number", scaled.amount.unit, scaled.letter, not scaled.letter, bool(side))
            return notation, scaled.amount.readings
        if side and _DIGIT.search(written):
            notation, readings = self._read_exact(written)
            if notation.kind in ("number", "duration"):
                return notation._replace(is_limit=True), readings
        return self._read_exact(key)

    def _read_exact(self, key: str) -> tuple[Notation, Mapping[str, str]]:
        """Return a cell's notation and possible standard forms, not looking for censoring or a multiplier."""
        if not _DIGIT.search(key) or _SEAT.fullmatch(key):
            return _BARE if is_quantity(key) else _WORD, {}
        amount = amount_in(key) if "number" in self._kinds else None
        if amount:
            return Notation("number", amount.unit), amount.readings
        if "date" in self._kinds:
            if is_iso_date(key):
                return Notation("date"), {}
            if moments := moments_in(key):
                return Notation("date"), moments
        span = duration_in(key) if "duration" in self._kinds else None
        if span and span.unit != "m":  # That may be metres.
            # These two signs together show that 59:30 is minutes and seconds.
            signs = {}
            if span.is_pair and span.seconds > _DAY:
                signs["past a day"] = key
            elif not span.is_pair and key.count(":") > 1:
                signs["seconds"] = key
            return Notation("duration", span.unit), signs
        amount = measure_in(key) if "number" in self._kinds else None
        if amount:
            return Notation("number", amount.unit), amount.readings
        return _BARE if is_quantity(key) else _WORD, {}

    @property
    def letters(self) -> LetterEvidence:
        """The evidence so far on whether the letters after the column's numbers are multipliers."""
        by_letter: dict[str, list[Group]] = defaultdict(list)
        plain: list[Sizes] = []
        others: list[str] = []
        for notation, group in self._groups.items():
            if notation.letter:
                by_letter[notation.letter].append(group)
            elif notation.kind != "number" or (notation.unit and not is_symbol(notation.unit)):
                others += group.keys
            elif not notation.is_scaled:
                plain.append(group.sizes)
        merged = {letter: Group.merged(groups) for letter, groups in by_letter.items()}
        return LetterEvidence(
            self._name,
            {letter: Lettered(group.sizes, group.keys) for letter, group in merged.items()},
            Sizes.merged(plain),
            others,
            any(notation.is_scaled for notation in self._groups),
        )

    def verdict(self, must_be_numbers: bool = False) -> Verdict:
        """Return the kind and unit of most rows, with the cells that fit them and those that do not."""
        letters = self.letters
        are_scales = letters.are_scales(must_be_numbers) if letters.lettered else None
        groups = [
            (notation if are_scales or not notation.letter else _unscaled(notation, group), group)
            for notation, group in self._groups.items()
        ]

        def rows(kind: str, unit: str | None = None) -> int:
            return sum(group.rows for own, group in groups if own.kind == kind and unit in (None, own.unit))

        kind = max(self._kinds, key=rows)
        units = sorted({notation.unit for notation, _ in groups if notation.kind == kind})
        fitting = {(kind, unit) for unit in units}
        unit = units[0] if len(units) == 1 else ""
        if kind == "number":
            unit = max(filter(None, units), key=lambda unit: rows(kind, unit), default="")
            unit = unit if is_symbol(unit) or rows(kind, unit) > rows(kind, "") else ""
            fitting = {(kind, ""), (kind, unit)}
        elif kind == "duration" and unit not in ("", CLOCK):
            fitting.add(("number", ""))
        exact: list[Group] = []
        limits: list[Group] = []
        unparsable: list[Group] = []
        for notation, group in groups:
            if (notation.kind, notation.unit) not in fitting:
                unparsable.append(group)
            elif notation.is_limit:
                limits.append(group)
            else:
                exact.append(group)
        if must_be_numbers or _are_ends_of_scale(Group.merged(limits), Group.merged(exact)):
            exact += limits
        else:
            unparsable += limits
        has_scales = bool(are_scales) or letters.has_sure_scales
        return Verdict(
            kind, unit, Group.merged(exact), Group.merged(unparsable), are_scales, has_scales, bool(limits)
        )


def _unscaled(notation: Notation, group: Group) -> Notation:
    """Return the notation of cells like 5m if their letter is no multiplier: a measurement, or a word."""
    unit = notation.letter.lower()
    is_unit = unit == KELVIN or any(measure_in(limit_in(key).value) for key in group.keys)
    return Notation("number", unit, is_limit=notation.is_limit) if is_unit and not notation.unit else _WORD


def _are_ends_of_scale(limits: Group, exact: Group) -> bool:
    """Return whether a column has enough distinct exact values for its censored cells to be numbers too.

    With only a few exact values, a cell such as `<=50K` or `4+` is just another label.
    """
    only_plus = all("+" in key for key in limits.keys)
    return len(exact.keys) >= (_LEAST_QUANTITIES if only_plus else _LEAST_MEASURES)


def _size_of(cell: object, readings: Mapping[str, str]) -> float:
    """Return a numeric cell's approximate value, or 0 if it has no numeric reading, as with the text `true`."""
    if readings:
        return float(next(iter(readings.values())))
    return float(min(abs(cell), 1e300)) if isinstance(cell, int | float) else 0.0


def _countable(cell: object) -> object:
    return cell if _notation_of(cell) != _WORD or isinstance(cell, str) else key_of(cell)


def _notation_of(cell: object) -> Notation:
    """Return the notation of a cell that is a Python or NumPy object other than a string."""
    if isinstance(cell, time | timedelta | np.timedelta64):
        return Notation("duration", CLOCK if isinstance(cell, time) else "")
    if isinstance(cell, date | np.datetime64):
        return Notation("date")
    return _BARE if isinstance(cell, Number) else _WORD
