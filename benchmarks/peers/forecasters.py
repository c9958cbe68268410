"""Rival forecasters, run as a script in an environment of their own.

    python forecasters.py SYSTEM TRAIN.parquet FUTURE.parquet SEASON FORECASTS.npy

The tables have `series` and `time`, and the first also `y`. Nothing of the engine is imported.
"""

import sys

import numpy as np
import pandas as pd

STATSFORECAST = ("AutoETS", "Theta")
SYSTEMS = (*STATSFORECAST, "seasonal-naive", "scaled-lags")
_KEYS = ["series", "time", "y"]


def _by_series(system: str, train: pd.DataFrame, future: pd.DataFrame, season: int) -> np.ndarray:
    """Forecast each series by itself. Its rows are taken to follow each other without gaps."""
    forecasts = pd.Series(np.nan, future.index)
    histories = dict(iter(train.sort_values("time").groupby("series")["y"]))
    for name, rows in future.sort_values("time").groupby("series"):
        history = histories[name].to_numpy(float)
        if system == "seasonal-naive":
            forecasts[rows.index] = np.resize(history[-season:], len(rows))
        else:
            from statsforecast import models

            model = getattr(models, system)(season_length=season)
            forecasts[rows.index] = model.forecast(history, len(rows))["mean"]
    return forecasts.to_numpy()


def scaled_lags(
    train: pd.DataFrame, future: pd.DataFrame, season: int, windows: int = 100_000, trees: int = 300
) -> np.ndarray:
    """One untuned LightGBM with absolute loss, on drawn windows that are divided by their own level."""
    import lightgbm

    names = pd.Index(train["series"].unique())
    times = pd.Index(np.union1d(train["time"].unique(), future["time"].unique()))
    series, periods = names.get_indexer(train["series"]), times.get_indexer(train["time"])
    last = periods.max()
    length = max(12, 2 * season)
    margin = max(length, 8 * season)
    grid = np.full((len(names), margin + last + 1), np.nan, np.float32)
    grid[series, margin + periods] = train["y"]
    known_ahead = train.drop(columns=_KEYS).select_dtypes("number").columns

    def inputs(
        rows: pd.DataFrame, series: np.ndarray, origins: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        ends = margin + origins[:, None]
        lags = grid[series[:, None], ends - np.arange(length)]
        aligned = grid[series[:, None], ends - (-steps % season)[:, None] - season * np.arange(8)]
        levels = np.nansum(np.abs(lags), axis=1) / np.maximum((~np.isnan(lags)).sum(axis=1), 1)
        levels = np.where(levels > 0, levels, 1)
        scaled = np.hstack([lags, aligned]) / levels[:, None]
        dates = [rows["time"].dt.month, rows["time"].dt.day_of_week, rows["time"].dt.hour]
        return np.column_stack([scaled, steps, *dates, rows[known_ahead]]).astype(np.float32), levels

    rng = np.random.default_rng(0)
    drawn, steps = rng.integers(len(train), size=windows), rng.integers(1, len(times) - last, size=windows)
    firsts = (~np.isnan(grid)).argmax(axis=1) - margin
    has_past = periods[drawn] - steps >= firsts[series[drawn]]
    drawn, steps = drawn[has_past], steps[has_past]
    matrix, levels = inputs(train.iloc[drawn], series[drawn], periods[drawn] - steps, steps)
    table = lightgbm.Dataset(matrix, train["y"].to_numpy()[drawn] / levels)
    model = lightgbm.train({"objective": "l1", "verbose": -1, "seed": 0}, table, trees)
    ahead = times.get_indexer(future["time"]) - last
    matrix, levels = inputs(future, names.get_indexer(future["series"]), np.full(len(future), last), ahead)
    return np.asarray(model.predict(matrix)) * levels


def main(system: str, train_path: str, future_path: str, season: str, out: str) -> None:
    train, future = pd.read_parquet(train_path), pd.read_parquet(future_path)
    if system == "scaled-lags":
        np.save(out, scaled_lags(train, future, int(season)))
    else:
        np.save(out, _by_series(system, train, future, int(season)))


if __name__ == "__main__":
    main(*sys.argv[1:])
