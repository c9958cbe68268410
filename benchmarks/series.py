"""Generated monthly series of several kinds, and the simple rules that a forecast has to beat."""

import numpy as np
import pandas as pd

KINDS = ("trend", "turn", "jump", "season", "new series", "gaps")
_SERIES, _MONTHS, _AHEAD = 12, 120, 24


def generated(kind: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training rows and the later ones. Each series has a level, a slow random walk and noise."""
    rng, months = np.random.default_rng([seed, KINDS.index(kind)]), np.arange(_MONTHS)[:, None]
    y = rng.normal(50, 10, _SERIES) + rng.normal(0, 0.2, (_MONTHS, _SERIES)).cumsum(axis=0)
    y += rng.normal(size=y.shape)
    slopes, change = rng.normal(0.15, 0.1, _SERIES), rng.integers(40, 80)
    y += slopes * (
        change - np.abs(months - change) if kind == "turn" else months * (kind not in ("jump", "season"))
    )
    y += (kind == "jump") * rng.normal(0, 8, _SERIES) * (months > change)
    y += (
        (kind in ("season", "gaps"))
        * rng.uniform(1, 5, _SERIES)
        * np.sin(np.pi * months / 6 + rng.uniform(0, 2, _SERIES))
    )
    is_there = rng.random(y.shape) >= 0.3 * (kind == "gaps")
    if kind == "new series":
        is_there[:, :3] = months >= [60, 88, 100]
    month, shop = np.nonzero(is_there)
    dates = pd.date_range("2010-01-01", periods=_MONTHS, freq="MS")[month]
    table = pd.DataFrame({"month": dates, "shop": [f"shop {each}" for each in shop], "y": y[is_there]})
    return table[month < _MONTHS - _AHEAD], table[month >= _MONTHS - _AHEAD]


def series_keys(table: pd.DataFrame, time: str) -> list[str] | None:
    """Return the column, or none, that with the time names each row. None means that there are no series."""
    choices = [[], *([str(name)] for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]))]
    return next((keys for keys in choices if not table.duplicated([time, *keys]).any()), None)


def _season(times: pd.Series) -> tuple[pd.Series, int]:
    """Return each time's place in its season, and how many steps are recent."""
    if times.dtype.kind != "M":
        return times * 0, 3
    is_daily = times.drop_duplicates().sort_values().diff().median() < pd.Timedelta(days=7)
    return (times.dt.day_of_week, 28) if is_daily else (times.dt.month, 12)


def simple_rules(train: pd.DataFrame, test: pd.DataFrame, time: str, target: str) -> dict[str, np.ndarray]:
    """Return each rule's predictions. A new series gets the recent mean of all."""
    keys, both = series_keys(train, time), pd.concat([train.sort_values(time), test], ignore_index=True)
    known = both[target].where(both.index < len(train))
    series, (season, steps) = both[keys[0]] if keys else np.zeros(len(both)), _season(both[time])
    recent = known.where(both[time] >= train[time].drop_duplicates().nlargest(steps).min())
    last = known.groupby(series).transform("last").fillna(recent.mean())
    rules = {
        "last value": last,
        "seasonal last value": known.groupby([series, season]).transform("last").fillna(last),
        "recent mean": recent.groupby(series).transform("mean").fillna(last),
    }
    return {name: each.to_numpy()[len(train) :] for name, each in rules.items()}
