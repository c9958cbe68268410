"""Finds the time zone of a date column, and converts its values to local time in the training zone.

A zone is stored as its name, as the UTC offsets that the column had (`-07:00,-06:00`), or as `NO_ZONE`. Older
models store an empty string, which means that every time is taken in UTC.
"""

from datetime import datetime

import numpy as np
import pandas as pd

from automl.tables.cells import ISO_DATE, dates_and_offsets, key_of, offset_in, offsets_in
from game.errors import InputError

NO_ZONE = "none"
_SUMMER_MINUTES = 60


def zone_name(column: pd.Series) -> str:
    """Return the name of the time zone in the column's dtype, or an empty string if it has no named zone."""
    zone = getattr(column.dtype, "tz", None)
    return "UTC" if str(zone) == "UTC" else getattr(zone, "key", None) or getattr(zone, "zone", None) or ""


def zone_of(column: pd.Series) -> str:
    """Return a date column's zone as a model stores it: a name, a list of UTC offsets, or `NO_ZONE`."""
    if name := zone_name(column):
        return name
    seen = offsets_in(column).tolist()
    if seen == [0]:
        return "UTC"
    return ",".join(map(_written_offset, seen)) or NO_ZONE


def _written_offset(minutes: int) -> str:
    sign = "+" if minutes >= 0 else "-"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def lacks_zone(column: pd.Series, zone: str) -> bool:
    """Return whether the first time in the column has no zone, though the training times had one."""
    if zone in ("", NO_ZONE) or column.isna().all():
        return False
    key = key_of(column.dropna().iloc[0])
    found = ISO_DATE.fullmatch(key)
    return found is not None and np.isnan(offset_in(key))


def local_times(column: pd.Series, zone: str, has_hours: bool) -> pd.DatetimeIndex:
    """Return the column's times as local times in the training `zone`, though labelled as UTC.

    A time without a zone is taken to be local already. `has_hours` says whether the model uses the hour of the
    day.
    """
    instants, offsets = dates_and_offsets(column)
    zoned = ~np.isnan(offsets)
    if not zone or not zoned.any():
        return instants
    if zone == NO_ZONE:
        local = _shifted(instants, offsets)
        if has_hours or (local != local.normalize())[zoned].any():
            raise InputError(
                f"The column {column.name!r} has a time zone, but had none in training; "
                "give its local times without a zone, as they were then."
            )
        return local
    if zone[0] not in "+-":
        there = instants.tz_convert(zone).tz_localize(None).tz_localize("UTC")
        return there.where(zoned, instants)
    known = [offset_in(f"2000-01-01 00:00{each}") for each in zone.split(",")]
    foreign = zoned & ~_is_local(column, instants, offsets, known)
    if foreign.any() and len(known) > 1:
        raise InputError(
            f"The column {column.name!r} is in another time zone than in training, where it had the offsets "
            f"{zone}; convert it to that zone."
        )
    return _shifted(instants, np.where(foreign, known[0], offsets))


def _is_local(
    column: pd.Series, instants: pd.DatetimeIndex, offsets: np.ndarray, known: list[float]
) -> np.ndarray:
    """Return a mask of the rows whose UTC offset is plausibly local time where the model was trained.

    `known` has the offsets of the training column, in minutes. A difference of daylight saving time is allowed.
    """
    if max(known) - min(known) > _SUMMER_MINUTES:  # The training rows came from several zones.
        return (offsets != 0) | (0 in known)
    if zone_name(column):
        year = min(instants.max().year, 9998)
        seasons = {column.dt.tz.utcoffset(datetime(year, month, 15)).total_seconds() / 60 for month in (1, 7)}
        return np.full(len(offsets), set(known) <= seasons)
    other_season = (np.abs(offsets - known[0]) == _SUMMER_MINUTES) & (offsets != 0) & (len(known) == 1)
    return np.isin(offsets, known) | other_season


def _shifted(instants: pd.DatetimeIndex, minutes: np.ndarray) -> pd.DatetimeIndex:
    return instants + (60 * np.nan_to_num(minutes)).astype("timedelta64[s]")
