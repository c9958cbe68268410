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


def simple_rules(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each rule's predictions. A new series gets the mean of the last year."""
    by_shop, year = (
        train.groupby("shop")["y"],
        train[train["month"] > train["month"].max() - pd.DateOffset(years=1)],
    )
    last = test["shop"].map(by_shop.last()).fillna(year["y"].mean())
    in_season = train.groupby(["shop", train["month"].dt.month])["y"].last()
    seasonal = in_season.reindex(pd.MultiIndex.from_arrays([test["shop"], test["month"].dt.month])).to_numpy()
    return {
        "last value": last.to_numpy(),
        "seasonal last value": np.where(np.isnan(seasonal), last, seasonal),
        "recent mean": test["shop"].map(year.groupby("shop")["y"].mean()).fillna(last).to_numpy(),
    }
