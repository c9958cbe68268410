"""Tables of extreme shapes, and of pure noise. The target is called y."""

import numpy as np
import pandas as pd


def _normal(rng: np.random.Generator, rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")


def long(rows: int, columns: int = 30) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = _normal(rng, rows, columns)
    log_odds = frame["x0"] - frame["x1"] + frame["x2"] * frame["x3"] + np.sin(2 * frame["x4"])
    return frame.assign(y=(log_odds + rng.logistic(size=rows) > 0).astype(int))


def interacting(rows: int) -> pd.DataFrame:
    """Return a binary table of twenty numbers and four categories, with main effects and interactions."""
    rng = np.random.default_rng(0)
    frame = _normal(rng, rows, 20)
    x = frame.to_numpy().T
    sizes = (4, 12, 60, 800)
    codes = [rng.integers(size, size=rows) for size in sizes]
    log_odds = x[0] * x[1] + np.sin(2 * x[2]) + x[3] / (1 + x[4] ** 2) + (x[5] > x[6]) * x[7]
    log_odds += rng.normal(0, 0.7, sizes[:2])[codes[0], codes[1]]
    log_odds += rng.normal(0, 0.7, sizes[2])[codes[2]] * x[8]
    log_odds += rng.normal(0, 0.5, sizes[3])[codes[3]]
    categories = {f"c{place}": np.char.add("v", own.astype(str)) for place, own in enumerate(codes)}
    return frame.assign(**categories, y=(log_odds + rng.logistic(size=rows) > 0).astype(int))


def with_date_and_text(rows: int) -> pd.DataFrame:
    """Return the table of `interacting` plus a date and a six-word note, which both affect the target."""
    frame = interacting(rows)
    rng = np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=rows), unit="D")
    vocabulary = np.array(
        ["".join(each) for each in rng.choice(list("abcdefghilmnoprstu"), (20_000, 6))], object
    )
    words = rng.zipf(1.2, (6, rows)) % len(vocabulary)
    push = rng.normal(0, 0.7, len(vocabulary))[words].sum(axis=0) + (days.day_of_week >= 5)
    y = np.where(rng.random(rows) < 0.3, push > np.median(push), frame["y"])
    return frame.assign(day=days, note=list(map(" ".join, zip(*vocabulary[words], strict=True))), y=y)


def wide(rows: int, columns: int) -> pd.DataFrame:
    """Return a binary table of normal columns, of which only the first five affect the target."""
    rng = np.random.default_rng(0)
    frame = _normal(rng, rows, columns)
    score = frame.iloc[:, :5] @ np.array([3, 2, 1, 1, 1]) + rng.standard_normal(rows)
    return frame.assign(y=(score > 0).astype(int))


def many_classes(rows: int, classes: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = _normal(rng, rows, 20)
    labels = np.arange(rows) % classes
    return (frame + rng.standard_normal((classes, 20))[labels]).assign(y=labels)


def many_levels(rows: int, levels: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = _normal(rng, rows, 5)
    codes = np.arange(rows) % levels
    target = frame["x0"] + rng.standard_normal(levels)[codes] + 0.5 * rng.standard_normal(rows)
    return frame.assign(shop=[f"s{code}" for code in codes], y=target)


def noise(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return _normal(rng, rows, 10).assign(y=rng.integers(2, size=rows))
