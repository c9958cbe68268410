"""What the cells of one column could be, counted over any number of batches and in any order."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from numbers import Number

import numpy as np
import pandas as pd

from automl.tables.cells import MISSING, is_iso_date, is_quantity, key_of
from automl.tables.durations import CLOCK, duration_in
from automl.tables.extra_rows import TOTAL_LABEL
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in, is_symbol, measure_in
from automl.tables.spelling.styles import MOST_WORDS_FOR_MISSING, STRAY_SHARE

_KEPT_KEYS = 60
_LEAST_QUANTITIES = 20
"""With fewer distinct numbers than this, a word that repeats is one more label, such as 5+."""
_LEAST_MEASURES = 5
"""Fewer distinct values with a unit, such as 2 door and 4 door, are labels."""
_LEAST_ROWS, _LEAST_LABEL_ROWS = 10, 5
_CODE = re.compile(r"[^\W\d]+-?\d[\w.]*|\d+[^\W\d]\w*")
_SURELY_TIME = re.compile(":| days$")
"""pandas writes a duration so, and its file must be read as its frame."""
_DIGIT = re.compile(r"\d")
_SEAT = re.compile(r"\d+[A-Z]")
"""Such as 3D is a code, and not three days."""
_DAY = 86_400
Notation = tuple[str, str]
"""A notation is a kind and a unit."""
_WORD, _BARE = ("", ""), ("number", "")


@dataclass
class Group:
    """The cells of a column that have one notation."""

    rows: int = 0
    keys: Counter[str] = field(default_factory=Counter)
    """The first distinct cells, each with its number of rows."""
    choices: set[str] = field(default_factory=set)
    """The decimal marks, or orders, that some value allows alone."""
    ambiguous: bool = False

    @staticmethod
    def merged(groups: list["Group"]) -> "Group":
        return Group(
            sum(each.rows for each in groups),
            sum((each.keys for each in groups), Counter()),
            {choice for each in groups for choice in each.choices},
            any(each.ambiguous for each in groups),
        )


@dataclass(frozen=True)
class Verdict:
    kind: str
    unit: str
    values: Group
    strays: Group

    @property
    def holds(self) -> bool:
        """Whether the column is of this kind, apart from a few stray words."""
        values, strays = self.values, self.strays
        if self.kind == "duration":
            may_be_labels = not any(_SURELY_TIME.search(key) for key in values.keys) and self.unit != CLOCK
        else:
            may_be_labels = bool(self.unit) and not is_symbol(self.unit)
        if may_be_labels and len(values.keys) < _LEAST_MEASURES:
            return False
        if set(values.keys) <= {"true", "false"}:  # These need no rewriting, and may be labels.
            return False
        if not strays.rows:
            return True
        codes = sum(bool(_CODE.fullmatch(key)) for key in strays.keys)
        padded = (
            any(map(str.isdecimal, strays.keys))
            and sum("." in key for key in values.keys) < len(values.keys) / 2
        )
        if self.kind == "number" and (codes > MOST_WORDS_FOR_MISSING or padded):
            return False  # Codes such as V45 or 007 show that the digits are codes too.
        few = strays.rows <= max(1, STRAY_SHARE * (values.rows + strays.rows)) and values.rows >= _LEAST_ROWS
        if len(values.keys) < _LEAST_QUANTITIES:
            return few and len(values.keys) > 1 and max(strays.keys.values()) < _LEAST_LABEL_ROWS
        words = len(strays.keys) <= MOST_WORDS_FOR_MISSING and strays.rows < values.rows
        return few or words


class Tally:
    def __init__(self, kinds: tuple[str, ...]) -> None:
        self._kinds = kinds
        self._groups: dict[Notation, Group] = defaultdict(Group)
        self.is_text = False
        """Whether so many different words have come that counting has ended."""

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
            if key.lower() in MISSING or (count == 1 and TOTAL_LABEL.fullmatch(key)):
                continue
            notation, readings = self._read(key) if isinstance(value, str) else (_notation_of(value), {})
            group = self._groups[notation]
            group.rows, rows = group.rows + count, rows + count
            if len(group.keys) < _KEPT_KEYS or key in group.keys:
                group.keys[key] += count
            elif notation == _WORD and group.rows > rows / 2:
                self.is_text = True
            if len(readings) == 1:
                group.choices.update(readings)
            elif len(set(readings.values())) > 1:
                group.ambiguous = True
            if self.is_text or len(self._groups) > _KEPT_KEYS:
                self.is_text = True
                return

    def _read(self, key: str) -> tuple[Notation, Mapping[str, str]]:
        """Return the cell's notation, and its plain spelling under each choice that fits."""
        if not _DIGIT.search(key) or _SEAT.fullmatch(key):
            return _BARE if is_quantity(key) else _WORD, {}
        if "number" in self._kinds and (amount := amount_in(key)):
            return ("number", amount.unit), amount.readings
        if "date" in self._kinds:
            if is_iso_date(key):
                return ("date", ""), {}
            if moments := moments_in(key):
                return ("date", ""), moments
        if "duration" in self._kinds and (span := duration_in(key)) and span.unit != "m":  # It may be metres.
            shows = "past a day" * (span.seconds > _DAY) if span.is_pair else "seconds" * (key.count(":") > 1)
            return ("duration", span.unit), {shows: key} if shows else {}
        if "number" in self._kinds and (amount := measure_in(key)):
            return ("number", amount.unit), amount.readings
        return _BARE if is_quantity(key) else _WORD, {}

    def verdict(self) -> Verdict:
        """Return the kind that most rows have, with the cells that fit it and those that do not."""

        def rows(notations: list[Notation]) -> int:
            return sum(self._groups[notation].rows for notation in notations if notation in self._groups)

        notations = {
            kind: sorted(notation for notation in self._groups if notation[0] == kind) for kind in self._kinds
        }
        kind = max(self._kinds, key=lambda kind: rows(notations[kind]))
        fitting, units = notations[kind], [unit for _, unit in notations[kind]]
        unit = units[0] if len(units) == 1 else ""
        if kind == "number":
            unit = max(filter(None, units), key=lambda unit: rows([(kind, unit)]), default="")
            unit = unit if is_symbol(unit) or rows([(kind, unit)]) > rows([_BARE]) else ""
            fitting = [_BARE, (kind, unit)]
        elif kind == "duration" and unit not in ("", CLOCK):
            fitting = [*fitting, _BARE]
        values, strays = (
            Group.merged([group for notation, group in self._groups.items() if (notation in fitting) == fits])
            for fits in (True, False)
        )
        return Verdict(kind, unit, values, strays)


def _countable(cell: object) -> object:
    return cell if _notation_of(cell) != _WORD or isinstance(cell, str) else key_of(cell)


def _notation_of(cell: object) -> Notation:
    """Return the notation of a cell that is no text."""
    if isinstance(cell, time | timedelta | np.timedelta64):
        return "duration", CLOCK * isinstance(cell, time)
    if isinstance(cell, date | np.datetime64):
        return "date", ""
    return _BARE if isinstance(cell, Number) else _WORD
