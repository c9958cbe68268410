"""The time zone of a column of dates, and its times as the clocks there show them.

A zone is stored as its name, as the offsets from UTC that the column had (`-07:00,-06:00`), or as `NO_ZONE`.
An empty one, as in older models, takes every time in UTC.
"""

from datetime import datetime

import numpy as np
import pandas as pd

from automl.tables.cells import ISO_DATE, dates_and_offsets, key_of, offset_in, offsets_in
from game.errors import InputError

NO_ZONE = "none"
_SUMMER_MINUTES = 60


def zone_name(column: pd.Series) -> str:
    """Return the name of the zone in the column's type, or nothing."""
    zone = getattr(column.dtype, "tz", None)
    return "UTC" if str(zone) == "UTC" else getattr(zone, "key", None) or getattr(zone, "zone", None) or ""


def zone_of(column: pd.Series) -> str:
    if name := zone_name(column):
        return name
    seen = offsets_in(column).tolist()
    if seen == [0]:
        return "UTC"
    return ",".join(f"{'-+'[each >= 0]}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in seen) or NO_ZONE


def lacks_zone(column: pd.Series, zone: str) -> bool:
    """Return whether the first time in the column has no zone, though the training times had one."""
    if zone in ("", NO_ZONE) or column.isna().all():
        return False
    found = ISO_DATE.fullmatch(key := key_of(column.dropna().iloc[0]))
    return found is not None and np.isnan(offset_in(key))


def local_times(column: pd.Series, zone: str, has_hours: bool) -> pd.DatetimeIndex:
    """Return the times on the clocks of `zone`, labelled as UTC. A time without a zone is local already."""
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
    """Return for each row whether its offset is one of the place where the `known` ones were written."""
    if max(known) - min(known) > _SUMMER_MINUTES:  # Each row is in a place of its own.
        return (offsets != 0) | (0 in known)
    if zone_name(column):
        year = min(instants.max().year, 9998)
        seasons = {column.dt.tz.utcoffset(datetime(year, month, 15)).total_seconds() / 60 for month in (1, 7)}
        return np.full(len(offsets), set(known) <= seasons)
    other_season = (np.abs(offsets - known[0]) == _SUMMER_MINUTES) & (offsets != 0) & (len(known) == 1)
    return np.isin(offsets, known) | other_season


def _shifted(instants: pd.DatetimeIndex, minutes: np.ndarray) -> pd.DatetimeIndex:
    return instants + (60 * np.nan_to_num(minutes)).astype("timedelta64[s]")
