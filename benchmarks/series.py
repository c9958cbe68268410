"""Generated monthly series of several kinds, and the simple rules that a forecast has to beat."""

import numpy as np
import pandas as pd

KINDS = ("trend", "turn", "jump", "season", "new series", "gaps")
_SERIES = 12
_MONTHS = 120
_AHEAD = 24


def generated(kind: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generate monthly series of one kind, and return the training rows and the later test rows.

    Each series has a baseline, a slow random walk and noise.
    """
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    months = np.arange(_MONTHS)[:, None]
    y = rng.normal(50, 10, _SERIES) + rng.normal(0, 0.2, (_MONTHS, _SERIES)).cumsum(axis=0)
    y += rng.normal(size=y.shape)
    slopes = rng.normal(0.15, 0.1, _SERIES)
    change = rng.integers(40, 80)
    jumps = rng.normal(0, 8, _SERIES)
    amplitudes = rng.uniform(1, 5, _SERIES)
    phases = rng.uniform(0, 2, _SERIES)
    if kind == "turn":
        y += slopes * (change - np.abs(months - change))
    elif kind not in ("jump", "season"):
        y += slopes * months
    if kind == "jump":
        y += np.where(months > change, jumps, 0)
    if kind in ("season", "gaps"):
        y += amplitudes * np.sin(np.pi * months / 6 + phases)
    missing_share = 0.3 if kind == "gaps" else 0.0
    is_there = rng.random(y.shape) >= missing_share
    if kind == "new series":
        is_there[:, :3] = months >= [60, 88, 100]
    month, shop = np.nonzero(is_there)
    dates = pd.date_range("2010-01-01", periods=_MONTHS, freq="MS")[month]
    table = pd.DataFrame({"month": dates, "shop": [f"shop {each}" for each in shop], "y": y[is_there]})
    return table[month < _MONTHS - _AHEAD], table[month >= _MONTHS - _AHEAD]


def series_keys(table: pd.DataFrame, time: str) -> list[str] | None:
    """Return the columns that identify a row together with the time column.

    The list is empty for a single series and has one name for several. None means that the table does not
    consist of series.
    """
    choices = [[], *([str(name)] for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]))]
    return next((keys for keys in choices if not table.duplicated([time, *keys]).any()), None)


def _season(times: pd.Series) -> tuple[pd.Series, int]:
    """Return each time's position in its season (weekday or month), and the length of a "recent" window."""
    if times.dtype.kind != "M":
        return times * 0, 3
    is_daily = times.drop_duplicates().sort_values().diff().median() < pd.Timedelta(days=7)
    return (times.dt.day_of_week, 28) if is_daily else (times.dt.month, 12)


def simple_rules(train: pd.DataFrame, test: pd.DataFrame, time: str, target: str) -> dict[str, np.ndarray]:
    """Return three naive forecasts for the test rows: last value, seasonal last value and recent mean.

    A series that is not in the training rows gets the recent mean of all series.
    """
    keys = series_keys(train, time)
    both = pd.concat([train.sort_values(time), test], ignore_index=True)
    known = both[target].where(both.index < len(train))
    series = both[keys[0]] if keys else np.zeros(len(both))
    season, steps = _season(both[time])
    recent = known.where(both[time] >= train[time].drop_duplicates().nlargest(steps).min())
    last = known.groupby(series).transform("last").fillna(recent.mean())
    rules = {
        "last value": last,
        "seasonal last value": known.groupby([series, season]).transform("last").fillna(last),
        "recent mean": recent.groupby(series).transform("mean").fillna(last),
    }
    return {name: each.to_numpy()[len(train) :] for name, each in rules.items()}
