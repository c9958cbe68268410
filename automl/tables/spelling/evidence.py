"""Infers how a table's columns write their numbers, dates and durations, from the values in them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from automl.tables.cells import Cells, holds_numbers
from automl.tables.durations import CLOCK
from automl.tables.extra_rows import repeated_headers
from automl.tables.names import time_name
from automl.tables.reading import Expected, Reading
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import is_symbol
from automl.tables.spelling.periods import DIGITS, are_periods, layout_of_digits
from automl.tables.spelling.scales import ALL_LETTERS, USUAL_LETTERS, names_temperature
from automl.tables.spelling.styles import Spelling, Style, Tolerance
from automl.tables.spelling.tally import Tally, Verdict
from automl.tables.zones import lacks_zone

_POINTS = re.compile(r"pct|percent|per cent|%", re.IGNORECASE)
_MOST_LABELS = 20
"""A target of amounts with units, scales or limits has classes if it has at most this many distinct values."""
_MOST_NUMBERED_CLASSES = 50
"""A target of integers and a repeated word has classes if it has at most this many distinct integers."""
_TIME_SAMPLE_ROWS = 500
_KINDS = ("number", "date", "duration")
_AS_LABELS = ("category", "text")
_WITHOUT_TEXT = ("decimal", "integer", "floating", "mixed-integer-float", "boolean", "date", "datetime")


@dataclass(frozen=True)
class Learned(Expected):
    """How a fitted model read a column in training, so that later tables are read in the same way.

    The attributes are copied from the model's `Field`, which documents them.
    """

    unit: str = ""
    zone: str = ""
    had_unparsable: bool = False
    raw_times: bool = False
    scale_letters: str = USUAL_LETTERS
    dash_is_zero: bool = False
    keeps_order: bool = False


class _Evidence:
    """The evidence on how to parse one column of text: what is known beforehand, and what its cells show."""

    def __init__(self, name: str, expected: Expected | None, earlier_rules: bool) -> None:
        self.name = name
        self.expected = expected
        self.tally = Tally(_KINDS if expected is None else (expected.kind or "number",), name, earlier_rules)

    @property
    def is_told(self) -> bool:
        """Whether the column's kind is known beforehand, from the user, a fitted model or the column's role."""
        return bool(self.expected and self.expected.kind)

    def verdict(self) -> Verdict | None:
        """Return whether the column holds numbers, dates or durations, or None if it is labels or free text."""
        verdict = self.tally.verdict(self.is_told)
        if self.is_told:
            return verdict
        are_labels = self.expected is not None and _are_classes(verdict)
        return verdict if verdict.holds and not (self.tally.is_text or are_labels) else None

    def said(self, kind: str, reading: Reading) -> str:
        """Return the decimal mark or the date order that the user gave for this column, or an empty string."""
        if kind == "number":
            return reading.decimal or ""
        return self.expected.format_hint if self.expected and self.expected.insists else ""

    def is_open(self, reading: Reading) -> bool:
        """Return whether later rows may change how the column is read."""
        verdict = self.tally.verdict(self.is_told)
        values = verdict.values
        unparsable = verdict.unparsable
        if self.is_told:
            if verdict.letters_are_scales is not None and not isinstance(self.expected, Learned):
                return True
            return values.ambiguous and not (values.choices or self.said(verdict.kind, reading))
        return not (self.tally.is_text or (unparsable.rows > values.rows and len(unparsable.keys) > 1))

    def tolerance(self, verdict: Verdict) -> Tolerance:
        """Return how many unparsable cells in the column may be read as missing before that is an error.

        A column that is numeric only because of its role, such as a weight or a target, may have none.
        """
        expected = self.expected
        if isinstance(expected, Learned):
            return "usual" if expected.had_unparsable else "few"
        if expected is None or (verdict.unparsable.rows and verdict.holds and expected.insists):
            return "any" if verdict.unparsable.rows else "few"
        return "few" if expected.insists or expected.kind == "date" else "none"

    def unit(self, verdict: Verdict) -> str:
        """Return the unit that the column's values may be written in.

        A fitted model keeps its training unit. If it was trained without one, it accepts a currency or a per
        cent sign, but no other unit.
        """
        if isinstance(self.expected, Learned):
            if self.expected.unit:
                return self.expected.unit
            return verdict.unit if is_symbol(verdict.unit) else ""
        return verdict.unit

    def scale_letters(self, verdict: Verdict) -> str:
        """Return the letters that act as multipliers in this column, as k does in 3.4k.

        A fitted model keeps the letters of its training column, unless the new cells clearly use several
        multipliers.
        """
        if isinstance(self.expected, Learned):
            letters = self.expected.scale_letters
            if letters and verdict.letters_are_scales and self.tally.letters.has_several_scales:
                return ALL_LETTERS
        elif verdict.has_scales:
            return ALL_LETTERS
        else:
            letters = USUAL_LETTERS if verdict.letters_are_scales is None else ""
        return "" if letters == USUAL_LETTERS and names_temperature(self.name) else letters


def _are_classes(target: Verdict) -> bool:
    """Return whether a target that parses as numbers should be read as class labels instead.

    That is so for a few distinct amounts such as `<=50K` and `>50K`, and for a few integers together with a
    word that repeats.
    """
    keys = target.values.keys
    if target.unit or target.has_scales or (target.has_limits and not target.unparsable.rows):
        return len(keys) <= _MOST_LABELS
    repeats = target.unparsable.rows > len(target.unparsable.keys)
    return repeats and len(keys) <= _MOST_NUMBERED_CLASSES and all(key.lstrip("-").isdecimal() for key in keys)


def _may_need_rewriting(column: pd.Series, expected: Expected | None) -> bool:
    """Return whether the column's dtype lets it hold numbers, dates or durations that still need parsing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return expected is not None and expected.kind in _KINDS
    if expected and expected.kind == "duration":
        return column.dtype.kind != "m"
    if expected and expected.format_hint in DIGITS:
        return column.dtype.kind != "M"
    if not pd.api.types.is_string_dtype(column.dtype):
        return False
    return column.dtype != object or pd.api.types.infer_dtype(column) not in _WITHOUT_TEXT


def _expected_of_time(column: pd.Series, said: Expected | None) -> Expected | None:
    """Return what is known of the time column, which holds dates if its cells are periods or dates in digits.

    In any other column, 2024-01 is a label and 20240131 a number.
    """
    if column.dtype.kind in "mM" or isinstance(said, Learned) or said not in (None, Expected("date")):
        return said
    sample = column.iloc[:: len(column) // _TIME_SAMPLE_ROWS + 1]
    keys = Cells.of(pd.concat([sample, column.iloc[:_TIME_SAMPLE_ROWS]])).present
    if layout := layout_of_digits(str(column.name), keys):
        return Expected("date", layout)
    if are_periods(keys) or pd.api.types.infer_dtype(sample) == "period":
        return Expected("date")
    if order := _order_of_month_starts(keys):
        return Expected("date", order)
    if isinstance(column.dtype, pd.CategoricalDtype):  # A time is no label, though a year is often typed so.
        if any(map(moments_in, keys)):
            return Expected("date")
        if said is None and all(key.isdecimal() for key in keys):
            return Expected("number")
    return said


def _order_of_month_starts(keys: Iterable[str]) -> str:
    """Return the order under which all dates are the first of a month, or "" if there is not just one.

    A spreadsheet writes months as 1/1/2024, 2/1/2024 and so on. Over several years, nobody means the first
    days of each January.
    """
    dates = []
    for key in keys:
        moments = moments_in(key)
        if not moments:
            return ""
        dates.append(moments)
    orders = {order for order in ("dmy", "mdy") if all(each.get(order, "")[8:10] == "01" for each in dates)}
    order = _only(orders)
    return order if order and len({each[order][:4] for each in dates}) > 1 else ""


def _gathered(frames: Iterable[pd.DataFrame], reading: Reading) -> tuple[dict[str, _Evidence], list[str]]:
    """Return the evidence on each column that may need parsing, and warnings about what had to be assumed.

    No further frames are read once more rows could not change how any column is parsed.
    """
    columns: dict[str, _Evidence] = {}
    notes: list[str] = []
    earlier_rules = reading.earlier_rules
    for number, frame in enumerate(frames):
        if not number:
            names = frame.columns.tolist()
            expected: dict[str, Expected | None] = dict(reading.expected(names))
            if time := time_name(reading.time_column, names):
                expected[time] = _expected_of_time(frame[time], expected.get(time))
            for name, dtype in zip(names, frame.dtypes.tolist(), strict=True):
                said = expected.get(name)
                if said and said.kind in ("date", "duration"):
                    notes += _notes_on(frame[name], said)
                elif dtype.kind not in "OSU" or (said.kind in _AS_LABELS if said else reading.known_only):
                    continue
                if _may_need_rewriting(frame[name], said):
                    columns[name] = _Evidence(name, said, earlier_rules)
        if columns and not reading.known_only:
            headers = repeated_headers(frame)
            if headers.any():
                frame = frame[~headers]
        for name, evidence in columns.items():
            evidence.tally.add(frame[name])
        if not any(each.is_open(reading) for each in columns.values()):
            break
    return columns, notes


def _notes_on(column: pd.Series, expected: Expected) -> list[str]:
    """Return warnings about a date or duration column that lacks the zone or unit that it had in training."""
    if not isinstance(expected, Learned) or column.isna().all():
        return []
    if expected.kind == "duration" and holds_numbers(column) and expected.unit != CLOCK:
        unit = repr(expected.unit) if expected.unit else "seconds"
        return [f"The column {column.name!r} has numbers for durations, which are read in {unit}."]
    if expected.kind == "date" and lacks_zone(column, expected.zone):
        return [f"The column {column.name!r} has no time zone, so it is read as local time ({expected.zone})."]
    return []


def _only(choices: set[str]) -> str:
    return next(iter(choices)) if len(choices) == 1 else ""


def spelling_of(frames: Iterable[pd.DataFrame], reading: Reading, decimal: str = "") -> Spelling:
    """Return how to parse each column of a table that holds numbers, dates or durations as text.

    An ambiguous decimal mark or date order is settled by the user's option, or else by the column's own values,
    then by the other columns, and last by what the model saw in training. `decimal` is the decimal mark of the
    columns that the file reader has already parsed as numbers.
    """
    columns, notes = _gathered(frames, reading)
    verdicts = {}
    for name, each in columns.items():
        if found := each.verdict():
            verdicts[name] = found
    shown = {
        kind: {choice for each in verdicts.values() if each.kind == kind for choice in each.values.choices}
        for kind in ("number", "date")
    }
    shown["number"] |= set(decimal)
    styles = {}
    earlier_rules = reading.earlier_rules
    for name, verdict in verdicts.items():
        each = columns[name]
        kind = verdict.kind
        choices = verdict.values.choices
        format_hint = each.expected.format_hint if each.expected else ""
        learned = each.expected if isinstance(each.expected, Learned) else Learned(None)
        style = Style(
            kind,
            format_hint,
            unit=each.unit(verdict),
            tolerance=each.tolerance(verdict),
            scale_letters=each.scale_letters(verdict),
            dash_is_zero=kind == "number" and (each.tally.is_accounting or learned.dash_is_zero),
            keeps_order=learned.keeps_order,
            earlier_rules=earlier_rules,
        )
        if kind != "duration":
            usual = reading.usual_decimal if kind == "number" else format_hint
            choice = each.said(kind, reading) or _only(choices or shown[kind] or {usual})
            if format_hint in DIGITS:
                choice = format_hint
            if format_hint:
                as_fraction = format_hint == "fraction"
            else:
                as_fraction = verdict.unit == "%" and not _POINTS.search(name)
            style = replace(style, choice=choice, as_fraction=as_fraction)
        elif {"seconds", "past a day"} <= choices and not isinstance(each.expected, Learned):
            style = replace(style, choice="ms")  # Beside 1:02:03, 59:30 is less than an hour.
        styles[name] = style
    return Spelling(styles, reading.decimal or _only(shown["number"]), tuple(notes))
