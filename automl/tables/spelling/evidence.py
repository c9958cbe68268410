"""What a table's own values say about how it is written."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from automl.tables.cells import ISO_DATE, MISSING, key_of
from automl.tables.reading import AS_WRITTEN, Expected, Reading
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in
from automl.tables.spelling.styles import Spelling, Style

_POINTS = re.compile(r"pct|percent|per cent|%", re.IGNORECASE)
_MOST_LABELS = 20


@dataclass
class _Evidence:
    expected: Expected | None
    kinds: set[str]
    """Of number and date, what every value so far could be."""
    choices: set[str] = field(default_factory=set)
    """The decimal marks, or orders, that some value allows alone."""
    units: set[str] = field(default_factory=set)
    ambiguous: bool = False
    values: int = 0

    def add(self, column: pd.Series) -> None:
        strict = not (self.expected and self.expected.kind)
        for value in column.dropna().drop_duplicates():
            if not isinstance(value, str) or (key := key_of(value)).lower() in MISSING:
                continue
            self.values += 1
            if readings := self._readings(value):
                self.choices.update(readings if len(readings) == 1 else ())
                self.ambiguous |= len(set(readings.values())) > 1
            elif strict and not ("number" in self.kinds and key.lower().lstrip("+-") == "inf"):
                self.kinds.clear()
                return

    def _readings(self, value: str) -> Mapping[str, str]:
        key = key_of(value, whole=False)
        if "number" in self.kinds and (amount := amount_in(key)):
            self.kinds = {"number"}
            self.units.add(amount.unit)
            return amount.readings
        if "date" in self.kinds and (
            moments := {"dmy": key, "mdy": key} if ISO_DATE.fullmatch(key) else moments_in(key)
        ):
            self.kinds = {"date"}
            return moments
        return {}

    @property
    def kind(self) -> str | None:
        """Amounts in several currencies are no one quantity, and a target's few amounts are labels."""
        units = self.units - {""}
        labels = self.expected and not self.expected.kind and units and self.values <= _MOST_LABELS
        return next(iter(self.kinds)) if len(self.kinds) == 1 and len(units) < 2 and not labels else None


def _gathered(frames: Iterable[pd.DataFrame], reading: Reading) -> dict[str, _Evidence]:
    """Reads on only while some column is ambiguous."""
    columns: dict[str, _Evidence] | None = None
    for frame in frames:
        if columns is None:
            expected = reading.expected(names := frame.columns.tolist())
            columns = {
                name: _Evidence(expected.get(name), _possible(expected.get(name)))
                for name, dtype in zip(names, frame.dtypes.tolist(), strict=True)
                if dtype.kind in "OSU"
                and pd.api.types.is_string_dtype(dtype)
                and (name in expected or not reading.known_only)
            }
        for name, evidence in columns.items():
            if evidence.kinds:
                evidence.add(
                    frame[name].map(lambda value: value if isinstance(value, str) else None)
                    if frame[name].dtype == object
                    else frame[name]
                )
        if not any(
            each.kind and each.ambiguous and not (each.choices or _said(each, reading))
            for each in columns.values()
        ):
            break
    return {name: evidence for name, evidence in (columns or {}).items() if evidence.kind}


def _possible(expected: Expected | None) -> set[str]:
    if expected is None:
        return {"number", "date"}
    return set() if expected.kind in AS_WRITTEN else {expected.kind or "number"}


def _said(evidence: _Evidence, reading: Reading) -> str:
    if evidence.kind == "number":
        return reading.decimal or ""
    return evidence.expected.habit if evidence.expected and evidence.expected.insists else ""


def _only(choices: set[str]) -> str:
    return next(iter(choices)) if len(choices) == 1 else ""


def spelling_of(frames: Iterable[pd.DataFrame], reading: Reading, decimal: str = "") -> Spelling:
    """The user's word comes first, then the column's values, the other columns', and the model's habit.

    `decimal` is the mark of columns that have been read as numbers already.
    """
    columns = _gathered(frames, reading)
    shown = {
        kind: {choice for each in columns.values() if each.kind == kind for choice in each.choices}
        for kind in ("number", "date")
    }
    shown["number"] |= set(decimal)
    styles = {}
    for name, each in columns.items():
        kind, habit = str(each.kind), each.expected.habit if each.expected else ""
        usual = reading.usual_decimal if kind == "number" else habit
        choice = _said(each, reading) or _only(each.choices or shown[kind] or {usual})
        as_fraction = habit == "fraction" if habit else "%" in each.units and not _POINTS.search(name)
        styles[name] = Style(kind, choice, as_fraction)
    return Spelling(styles, reading.decimal or _only(shown["number"]))
