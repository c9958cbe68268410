"""30,000 generated daily series with promotions: the engine's time, memory and loss, beside `scaled-lags`."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.peers.measure import last_words, run_watched
from benchmarks.study import Study, chosen_among

_HORIZON = 28
_SEASON = 7
_MOST_MEGABYTES = 4000
_PROBED_WINDOWS = (100_000, 300_000)
_SYSTEMS = {"engine": "rmse", "engine-mase": "mase", "scaled-lags": None}
"""Each system with the metric that it is fitted for and judged by."""


def promoted_sales(series: int, days: int, seed: int = 0) -> pd.DataFrame:
    """Return daily counts, in the order of time, that have levels, drifts, two seasons and promotions.

    The series' sizes span three orders of magnitude, and a tenth of them begin late.
    """
    rng = np.random.default_rng(seed)

    def each(mean: float, spread: float) -> np.ndarray:
        return rng.normal(mean, spread, series)

    dates = pd.date_range("2023-01-01", periods=days)
    day = np.arange(days)[:, None]
    logs = each(2.0, 1.2) + each(0, 0.15) * day / 365 + rng.normal(0, 0.012, (days, series)).cumsum(axis=0)
    logs += np.array([-0.1, -0.15, -0.1, 0, 0.15, 0.3, -0.1])[dates.dayofweek, None] * each(1, 0.5)
    logs += each(0.15, 0.1) * np.sin(2 * np.pi * day / 365.25 + each(0, 0.7))
    promotions = (rng.random((days // 7 + 1, series)) < 0.12).repeat(7, axis=0)[:days]
    logs += promotions * each(0.5, 0.2)
    sold = rng.poisson(np.exp(logs) * rng.gamma(25, 1 / 25, logs.shape))
    starts = np.where(rng.random(series) < 0.1, rng.integers(days - 2 * _HORIZON, size=series), 0)
    day_of_row, series_of_row = np.nonzero(day >= starts)
    names = pd.Series([f"item-{number:05}" for number in range(series)])
    return pd.DataFrame(
        {
            "series": names.array.take(series_of_row),
            "time": dates[day_of_row],
            "promotion": promotions[day_of_row, series_of_row].astype(np.int8),
            "y": sold[day_of_row, series_of_row].astype(float),
        }
    )


def run(study: Study) -> str:
    series, days, budget = (30, 120, 2.0) if study.quick else (30_000, 730, 120.0)
    budget = study.seconds or budget
    folder = (study.out / "generated").resolve()
    if not (folder / "scales.parquet").exists():
        _write_tables(folder, series, days)
    usual = ["engine", "scaled-lags"] if study.quick else list(_SYSTEMS)
    found = {
        system: study.remembered(
            {"system": system, "budget": budget}, partial(_measured, system, folder, budget)
        )
        for system in chosen_among(study.systems or usual, _SYSTEMS, "system")
    }
    rival = found.get("scaled-lags", {})
    targets = []
    for system, row in found.items():
        if metric := _SYSTEMS[system]:
            for what, limit in (
                ("seconds", budget),
                ("peak_mb", _MOST_MEGABYTES),
                (metric, rival.get(metric, np.nan)),
            ):
                figure = row.get(what, np.nan)
                targets.append(
                    {"system": system, "what": what, "figure": figure, "at most": limit, "met": figure <= limit}
                )
    tables = (
        markdown(pd.DataFrame(rows).astype(object).fillna(""))
        for rows in (list(found.values()), targets)
        if rows
    )
    return f"# {series:,} daily series of {days} days, {_HORIZON} days ahead\n\n" + "\n".join(tables)


def _write_tables(folder: Path, series: int, days: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = promoted_sales(series, days + _HORIZON)
    is_test = table["time"] > table["time"].max() - pd.Timedelta(days=_HORIZON)
    train = table[~is_test]
    train.to_parquet(folder / "train.parquet", index=False)
    table[is_test].to_parquet(folder / "test.parquet", index=False)
    changes = train.groupby("series")["y"].diff(_SEASON).abs()
    changes.groupby(train["series"]).mean().to_frame("scale").to_parquet(folder / "scales.parquet")


def _measured(system: str, data: Path, budget: float) -> dict[str, Any]:
    """Run one system in a new process, and return its time, its peak memory and its test losses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", __name__, system, str(data), str(budget)]
        figures: dict[str, Any] = {"peak_mb": run_watched(command, folder, budget) / 1e6}
        if not (folder / "result.json").exists():
            return figures | {"error": last_words(folder)}
        figures |= json.loads((folder / "result.json").read_text())
        forecasts = np.load(folder / "forecasts.npy")
    test = pd.read_parquet(data / "test.parquet")
    scales = pd.read_parquet(data / "scales.parquet")["scale"]
    errors = (test["y"] - forecasts).abs()
    scaled = errors.groupby(test["series"]).mean() / scales[scales > 0]
    return figures | {"rmse": float(np.sqrt(np.mean(errors**2))), "mase": float(scaled.mean())}


def _engine(data: Path, budget: float, metric: str) -> tuple[np.ndarray, dict[str, Any]]:
    from automl import AutoMLRegressor

    model = AutoMLRegressor(
        time_budget=budget, metric=metric, time_column="time", horizon=_HORIZON, random_state=0
    )
    start = time.monotonic()
    model.fit(data / "train.parquet", target="y")
    seconds = time.monotonic() - start
    return model.predict(data / "test.parquet"), {"seconds": seconds, "estimate": model.estimated_loss_}


def _scaled_lags(data: Path, budget: float) -> tuple[np.ndarray, dict[str, Any]]:
    """Run the rival on as many windows as fill the time. The two runs that find that number are not counted."""
    from benchmarks.peers.forecasters import scaled_lags

    train = pd.read_parquet(data / "train.parquet")
    future = pd.read_parquet(data / "test.parquet").drop(columns="y")

    def timed(windows: int) -> tuple[np.ndarray, float]:
        start = time.monotonic()
        return scaled_lags(train, future, _SEASON, windows), time.monotonic() - start

    few, many = (min(each, len(train) * each // _PROBED_WINDOWS[1]) for each in _PROBED_WINDOWS)
    quick, slow = timed(few)[1], timed(many)[1]
    windows = int(np.clip(many + (many - few) * (budget - slow) / max(slow - quick, 1e-3), many, len(train)))
    forecasts, seconds = timed(windows)
    return forecasts, {"seconds": seconds, "windows": windows}


def _main(system: str, data: str, budget: str) -> None:
    if metric := _SYSTEMS[system]:
        forecasts, figures = _engine(Path(data), float(budget), metric)
    else:
        forecasts, figures = _scaled_lags(Path(data), float(budget))
    np.save("forecasts.npy", forecasts)
    Path("result.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    _main(*sys.argv[1:])
