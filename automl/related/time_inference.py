"""Infers which column says when a table's rows became known. A wrong guess is a leak, so doubts are asked."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from automl.related import naming
from automl.related.formats import PLAIN_DAYS, UNIX_UNITS, YEARS, Format, times_in
from automl.related.keys import Dictionary
from automl.related.profiles import Profile, plausible_time_unit
from automl.tables.cells import dates_and_offsets, numbers_in
from automl.tables.zones import NO_ZONE, zone_of
from game.errors import InputError
from game.related.schema import Kind
from game.related.tables import DAY

_MOST_MISSING = 0.05
_MOST_EARLIER_CHILDREN = 0.05
_FEWEST_PERIODS = 3
_LIKELY_YEARS = range(1800, 2100)
_MOST_TEXTS = 200
_LIKE_A_DATE = re.compile(
    r"(\w{1,10}\W{1,4}){1,4}(19|20)\d\d([ ,T].{0,20})?|(19|20)\d\d(\D{1,2}\d\d?){1,2}(\D.{0,20})?"
)
"""Matches dates in any language, such as `3 mars 2024`, and periods such as `2024-W05`."""


@dataclass(frozen=True)
class Question:
    """A table whose time the user has to name."""

    reason: str
    suggestion: str | None


@dataclass(frozen=True)
class TimeInference:
    profiles: Mapping[str, Profile]
    keys: Mapping[str, str | None]
    links: Mapping[str, Mapping[str, str]]
    known_ahead: Mapping[str, Collection[str]]

    def time_of(self, table: str) -> str | Question | None:
        """Return a table's time, None if it surely has none, or the question to ask."""
        profile = self.profiles[table]
        dates = [column for column in profile.dates if column not in self.known_ahead[table]]
        dates = [column for column in dates if profile.sample[column].notna().any()] or dates
        births = [column for column in dates if naming.is_birth(column)]
        candidates = [column for column in dates if column not in births]
        if len(candidates) > 1:
            listed = f"{', '.join(map(repr, candidates[:-1]))} and {candidates[-1]!r}"
            return Question(f"has the dates {listed}", self._likeliest(profile, candidates))
        # Beside a date that is plainly the row's own, a `year` or a `lap_time` is only a number.
        is_settled = bool(candidates) and naming.is_rows_own_time(candidates[0], table)
        if not is_settled and (question := self._undated_time(profile, candidates[0] if candidates else None)):
            return question
        if candidates:
            return self._doubt(profile, candidates[0]) or candidates[0]
        if births and "birth" in table.lower():
            return Question(f"has only the date {births[0]!r}, which may be that of its events", births[0])
        return None

    def _likeliest(self, profile: Profile, candidates: list[str]) -> str:
        """Return the date to suggest: by its name, then by being filled in, and then the earliest."""

        def rank(column: str) -> tuple[bool, bool, float]:
            seconds = sampled_seconds(profile, column)
            is_odd = naming.is_rewritten(column) or naming.is_planned(column) or naming.is_ending(column)
            filled = seconds[~np.isnan(seconds)]
            is_gappy = len(filled) < (1 - _MOST_MISSING) * len(seconds)
            return is_odd, is_gappy, float(np.median(filled)) if len(filled) else np.inf

        return min(candidates, key=rank)

    def _undated_time(self, profile: Profile, date: str | None) -> Question | None:
        """Ask about a column that is not read as dates, but whose name or values are those of a time.

        `date` is the table's one column of dates, if it has one.
        """
        columns = [
            column
            for column, kind in profile.kinds.items()
            if kind != "date" and column not in self.links[profile.name]
            if not (naming.is_birth(column) or profile.formats[column].is_duration)
        ]
        periods = [column for column in columns if naming.suggests_a_period(column)]
        if date:
            columns = [column for column in columns if column not in periods]
        elif len(periods) > 1:
            parts = " and ".join(map(repr, periods))
            return Question(f"has its time in parts, {parts} (join them into a column 'date')", "date")
        for column in columns:
            cells, kind = profile.sample[column], profile.kinds[column]
            is_likely = naming.suggests_a_time(column) or column in periods
            if not date and column != self.keys[profile.name]:
                is_likely |= _look_like_times(cells, kind)
            if not is_likely or cells.nunique() < _FEWEST_PERIODS:
                continue
            if date:
                return Question(f"has the date {date!r}, and {column!r}, which may be a time too", date)
            if kind != "number":
                return Question(f"has {column!r}, which seems to be a time but cannot be read as dates", column)
            is_attribute = column in periods and bool(self._children(profile.name))  # As a car's year is.
            return Question(f"has numbers in {column!r}, which may be times", None if is_attribute else column)
        return None

    def _doubt(self, profile: Profile, column: str) -> Question | None:
        """Ask about a table's only date, if there is a sign that its rows did not become known then."""
        only = f"has only the date {column!r}"
        is_parent = bool(self._children(profile.name))
        # Without a time, all of a log's rows would be visible from the start, so a late date is the safer one.
        safer = None if is_parent else column
        if naming.is_rewritten(column):
            return Question(f"{only}, which seems to be overwritten when a row changes", safer)
        if naming.is_planned(column):
            return Question(f"{only}, which seems to be planned ahead", safer)
        is_own = naming.is_rows_own_time(column, profile.name)
        if is_parent and naming.is_ending(column) and not is_own:
            return Question(f"{only}, which seems to end a row's life and not to begin it", None)
        seconds = sampled_seconds(profile, column)
        if len(seconds) and np.isnan(seconds).mean() > _MOST_MISSING and not is_own:
            return Question(f"{only}, which is often empty", safer)
        if _are_starts_of_months(seconds) and not is_parent:
            reason = "always the first of a month (if a row sums up its month, date it at the month's end)"
            return Question(f"{only}, {reason}", column)
        words = set(naming.words_in(column))
        if "week" in words and not words & {"end", "ending"} and _are_on_one_weekday(seconds) and not is_parent:
            reason = "always on one weekday (if a row sums up its week, date it at the week's end)"
            return Question(f"{only}, {reason}", column)
        if not is_own and (child := self._earlier_child(profile, seconds)):
            return Question(f"{only}, which is often later than the table's rows in {child!r}", None)
        return None

    def _children(self, table: str) -> list[tuple[str, str]]:
        return [
            (child, link)
            for child, links in self.links.items()
            for link, parent in links.items()
            if parent == table and child != table
        ]

    def _earlier_child(self, profile: Profile, seconds: np.ndarray) -> str | None:
        """Return a table with many rows that would be older than their parent, if `seconds` were its times."""
        for child, link in self._children(profile.name):
            own = self.profiles[child]
            dates = [column for column in own.dates if not naming.is_birth(column)]
            # Plain numbers, such as years, cannot be compared with dates yet.
            dates = [column for column in dates if own.formats[column].numeric_time != PLAIN_DAYS]
            if not dates:
                continue
            keys, links = profile.keys(str(self.keys[profile.name])), own.keys(link)
            by_code = np.full(len(keys.levels) + 1, np.nan)
            by_code[keys.codes[keys.codes >= 0]] = seconds[keys.codes >= 0]
            parents = by_code[np.append(Dictionary(keys.levels).find(links.levels), -1)[links.codes]]
            lags = sampled_seconds(own, self._likeliest(own, dates)) - parents
            lags = lags[~np.isnan(lags)]
            if len(lags) and np.mean(lags < -DAY) > _MOST_EARLIER_CHILDREN:
                return child
        return None


def sampled_seconds(profile: Profile, column: str) -> np.ndarray:
    """Return a sampled column of dates as seconds since 1970. Those with a zone are in UTC."""
    return times_in(
        profile.sample[column], Format(numeric_time=profile.formats[column].numeric_time, zone="UTC")
    )


def _look_like_times(cells: pd.Series, kind: Kind) -> bool:
    if kind == "number":
        return bool(plausible_time_unit(cells))
    texts = cells.dropna().head(_MOST_TEXTS).astype(str)
    return sum(bool(_LIKE_A_DATE.fullmatch(text)) for text in texts) > len(texts) / 2


def _are_starts_of_months(seconds: np.ndarray) -> bool:
    moments = np.unique(seconds[~np.isnan(seconds)]).astype("datetime64[s]")
    return len(moments) >= _FEWEST_PERIODS and bool((moments == moments.astype("datetime64[M]")).all())


def _are_on_one_weekday(seconds: np.ndarray) -> bool:
    moments = np.unique(seconds[~np.isnan(seconds)])
    return len(moments) >= _FEWEST_PERIODS and not (np.diff(moments) % (7 * DAY)).any()


def has_whole_days(profile: Profile, column: str) -> bool:
    """Return whether a column of dates has no times of day, in the database's zone."""
    seconds = times_in(profile.sample[column], profile.formats[column])
    return bool((seconds[~np.isnan(seconds)] % DAY == 0).all())


def foreign_midnight(profile: Profile, column: str) -> float | None:
    """Return how far the database's zone is ahead, if a column's times are all midnights of another zone.

    Such a column has whole days. Read as times of day, its rows would be visible before their day is over.
    """
    written = profile.formats[column]
    if not written.zone or has_whole_days(profile, column):
        return None
    in_utc = sampled_seconds(profile, column)
    readings = [in_utc]
    if not written.numeric_time:
        readings.append(in_utc + 60 * np.nan_to_num(dates_and_offsets(profile.sample[column])[1]))
    for own in readings:
        if (own[~np.isnan(own)] % DAY == 0).all():
            return float(np.nanmedian(times_in(profile.sample[column], written) - own))
    return None


def asking_for_times(
    questions: Mapping[str, Question], declared: Mapping[str, str | None], home: Path | None
) -> InputError:
    """Return the error that asks for these tables' times, with the line that would answer it.

    `home` is the folder or the file that holds the tables.
    """
    by_reason: dict[str, list[str]] = {}
    for table, question in questions.items():
        by_reason.setdefault(question.reason, []).append(repr(table))
    reasons = "; ".join(
        f"{'the table' if len(tables) == 1 else 'each of the tables'} {', '.join(tables)} {reason}"
        for reason, tables in by_reason.items()
    )
    answer = {**declared, **{table: question.suggestion for table, question in questions.items()}}
    line = yaml.safe_dump(answer, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6)
    place = "a YAML file such as schema.yaml in the tables' folder"
    if home and home.is_file():
        first_line = f"database: {home.name}"
        place = f"a YAML file beside {home.name}, after the line `{first_line}`, and open that file"
    return InputError(
        f"{reasons[0].upper()}{reasons[1:]}. Say which column tells when a row became known, or that none "
        f"does, since a wrong guess would leak the future. If this is right, give times={answer!r}, or put "
        f"this line in {place}: times: {line.strip()}"
    )


def inferred_zone(profiles: Mapping[str, Profile], times: Mapping[str, str | None]) -> str:
    """Return the time zone in which the database's times are compared, or an empty string if they have none.

    It is an error if some rows' times of day have a zone and others have none, as they may be hours apart.
    """
    zones: dict[str, str] = {}
    local = []
    for table, profile in profiles.items():
        for column in profile.dates:
            if profile.formats[column].numeric_time in UNIX_UNITS:
                zones[f"{table}.{column}"] = "UTC"
                continue
            if profile.formats[column].numeric_time:
                continue
            cells = profile.sample[column]
            instants, offsets = dates_and_offsets(cells)
            if not np.isnan(offsets).all():
                zones[f"{table}.{column}"] = zone_of(cells)
            plain = instants[np.isnan(offsets) & instants.notna()]
            if column == times[table] and (plain != plain.normalize()).any():
                local.append(f"{table}.{column}")
    if zones and local:
        raise InputError(
            f"The times of {next(iter(zones))} have a time zone, and some of {local[0]} have none, so they "
            "cannot be put in order; name the zone of those without, as in zone='Europe/Paris' or zone='UTC', "
            "or with this line in a YAML file such as schema.yaml in the tables' folder: zone: UTC"
        )
    named = set(zones.values()) - {"UTC", NO_ZONE}
    if len(named) == 1 and "," not in min(named):
        return min(named)
    return "UTC" if zones else ""


def read_years_as_dates(profiles: Mapping[str, Profile], times: Mapping[str, str | None]) -> None:
    """Give the times that are calendar years that format, if other tables have dates to compare them with."""
    columns = [(profiles[table], column) for table, column in times.items() if column]
    plain = [
        (own, column) for own, column in columns if own.formats.get(column, Format()).numeric_time == PLAIN_DAYS
    ]
    for profile, column in plain if len(plain) < len(columns) else ():
        numbers = pd.Series(numbers_in(profile.sample[column])).dropna()
        if numbers.isin(_LIKELY_YEARS).all():
            profile.formats[column] = replace(profile.formats[column], numeric_time=YEARS)


def require_one_clock(profiles: Mapping[str, Profile], times: Mapping[str, str | None]) -> None:
    """Raise an error if a time is no date, or if some times are plain numbers and others dates."""
    plain: list[str] = []
    dated: list[str] = []
    for table, column in times.items():
        if column is None:
            continue
        profile = profiles[table]
        if profile.kinds.get(column) != "date":
            cells = profile.sample[column].dropna()
            example = _first_misfit(cells)
            raise InputError(
                f"The time {table}.{column} should hold dates such as 2024-01-31, or numbers, but has "
                f"{example!r}; correct it, or name another column."
            )
        (plain if profile.formats[column].numeric_time == PLAIN_DAYS else dated).append(f"{table}.{column}")
    if plain and dated:
        raise InputError(
            f"The times of {plain[0]} are plain numbers and those of {dated[0]} are dates, so they cannot be "
            "put in order; write both as dates, or say what the numbers count, as in "
            f"column_types={{{plain[0]!r}: 'unix-s'}}."
        )


def _first_misfit(cells: pd.Series) -> str:
    texts = cells.astype(str)
    misfits = texts[pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").isna()]
    return str(misfits.iloc[0])[:60] if len(misfits) else ""
