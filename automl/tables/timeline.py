"""What a model knows of its table's time: the time column, its calendar, and the series."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from automl.printing import counted
from automl.tables.horizon import horizon_text
from automl.tables.time_format import TimeFormat
from game.fitted.base import form
from game.fitted.packing import pack, unpack
from game.history.calendar import Calendar


@form("known_series")
class KnownSeries:
    """The series of the training table, from which the rows of a forecast are made."""

    key_names: tuple[str, ...]
    key_dtypes: tuple[str, ...]
    keys: tuple[tuple[Any, ...], ...]
    """For each key column, every series' value as the user gave it."""
    names: tuple[str, ...]
    """The inputs that never change within a series, such as its keys and its region."""
    values: np.ndarray
    """Their encoded values, with a row for each series."""
    last_periods: np.ndarray
    """The number of the period in which each series has its last row."""
    longest_pauses: np.ndarray
    """For each series, the most periods between two successive rows."""
    is_open: np.ndarray
    """For each period of a year, week or day, whether it ever has a row. Period numbers index it in a cycle."""

    @property
    def holds_keys(self) -> bool:
        return bool(self.names)


@dataclass(frozen=True)
class Timeline:
    """A table's time column with its calendar, and the columns that identify each of its series."""

    column: str
    series: tuple[str, ...]
    calendar: Calendar
    format: TimeFormat = field(default_factory=TimeFormat)
    is_series: bool = False
    """Whether the rows are series, each with about one row a period, and not single events."""
    known: KnownSeries | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def from_json(stored: dict[str, Any], array_named: Callable[[str], np.ndarray]) -> "Timeline":
        column, series = stored["column"], tuple(stored["series"])
        if "calendar" not in stored:  # Releases up to 0.3 stored no frequency.
            calendar = Calendar("day" if stored["is_date"] else "number", is_regular=False)
            return Timeline(column, series, calendar.with_span(stored["horizon"]))
        known = unpack(stored["known"], array_named, trust=False)
        calendar, written = Calendar(**stored["calendar"]), TimeFormat(**stored["format"])
        return Timeline(column, series, calendar, written, stored["is_series"], known)

    def to_json(self, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the timeline as JSON, and put its large arrays into `arrays`."""
        parts = {"calendar": asdict(self.calendar), "format": asdict(self.format)}
        return vars(self) | parts | {"known": pack(self.known, arrays)}

    @property
    def description(self) -> str:
        series = f"a series for each {', '.join(map(repr, self.series))}" if self.series else "one series"
        calendar, rhythm = self.calendar, ""
        if calendar.period_name != "period":
            rhythm = f", by the {calendar.period_name}"
        elif calendar.is_regular and calendar.is_date:
            rhythm = f", every {horizon_text(calendar.with_span(calendar.period_length))}"
        horizon = horizon_text(calendar)
        if calendar.is_regular and not calendar.is_date and calendar.period_length != 1:
            horizon += f", which is {counted(calendar.horizon, 'period')}"
        return f"{self.column!r}{rhythm}; {series}; a horizon of {horizon}"
