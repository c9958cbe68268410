"""Small tables of varied shapes, columns and targets, each drawn from a seed, and a short search on each."""

import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.notes import SearchFaultWarning
from game.errors import InputError

Maker = Callable[[np.ndarray, np.random.Generator], Any]
"""Makes a column or a target from a standard normal value for each row."""
_WORDS = np.array(["awful", "poor", "slow", "plain", "fine", "good", "quick", "superb", "žlutý", "東京"])
_ROWS = (12, 25, 60, 150, 300, 600)
_COLUMNS = (1, 2, 4, 8, 16, 40)
_MISSING_SHARES = (0, 0, 0, 0, 0.05, 0.4, 0.95)


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Return each value's quantile bin, out of `count` bins of equal size."""
    return values.argsort().argsort() * count // len(values)


def _sentences(values: np.ndarray, rng: np.random.Generator) -> list[str]:
    return [" ".join([word, *rng.choice(_WORDS, 6)]) for word in _WORDS[_bins(values, len(_WORDS))]]


def _noisy(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values + 0.5 * rng.normal(size=len(values))


COLUMNS: dict[str, Maker] = {
    "normal": lambda z, rng: z,
    "huge": lambda z, rng: z * 10.0 ** rng.integers(9, 29),
    "tiny": lambda z, rng: z * 10.0 ** -rng.integers(9, 40),
    "far from zero": lambda z, rng: 1e9 + z,
    "heavy tails": lambda z, rng: np.sinh(4 * z),
    "with infinities": lambda z, rng: np.where(z > 2, np.inf, z),
    "single precision": lambda z, rng: z.astype(np.float32),
    "counts": lambda z, rng: rng.poisson(np.exp(z)),
    "mostly zero": lambda z, rng: np.maximum(z - 1.5, 0),
    "constant": lambda z, rng: np.full(len(z), 7.0),
    "empty": lambda z, rng: np.full(len(z), np.nan),
    "boolean": lambda z, rng: z > 0,
    "few levels": lambda z, rng: np.char.add("level ", _bins(z, 3).astype(str)),
    "many levels": lambda z, rng: pd.Categorical(np.char.add("c", _bins(z, len(z) // 3).astype(str))),
    "identifier": lambda z, rng: [f"id-{row:05}" for row in range(len(z))],
    "text": _sentences,
    "date": lambda z, rng: pd.Timestamp("2020-01-01") + pd.to_timedelta((200 * z).round(), unit="D"),
    "duration": lambda z, rng: pd.to_timedelta((1000 * np.exp(z)).round(), unit="s"),
}
NUMERIC_TARGETS: dict[str, Maker] = {
    "numbers": _noisy,
    "exact numbers": lambda z, rng: 3 * z + 1,
    "almost exact numbers": lambda z, rng: z + 10.0 ** -rng.integers(3, 13) * rng.normal(size=len(z)),
    "a step": lambda z, rng: np.where(z > 0, 10.5, 2.5),
    "a constant": lambda z, rng: np.full(len(z), 4.2),
    "a constant but for one row": lambda z, rng: np.where(z == z.max(), 5.5, 4.2),
    "huge numbers": lambda z, rng: 10.0 ** rng.integers(9, 25) * _noisy(z, rng),
    "tiny numbers": lambda z, rng: 10.0 ** -rng.integers(9, 25) * _noisy(z, rng),
    "numbers far from zero": lambda z, rng: 1e9 + _noisy(z, rng),
    "heavy tails": lambda z, rng: np.exp(3 * _noisy(z, rng)),
    "counts, mostly zero": lambda z, rng: rng.poisson(np.exp(z - 1.5)),
    "noise": lambda z, rng: rng.normal(size=len(z)),
}
CLASS_TARGETS: dict[str, Maker] = {
    "two classes": lambda z, rng: _bins(_noisy(z, rng), 2),
    "separable classes": lambda z, rng: np.where(z > np.median(z), "yes", "no"),
    "a rare class": lambda z, rng: z >= np.sort(z)[-rng.integers(2, 5)],
    "a class of one row": lambda z, rng: np.where(z == z.max(), 2, _bins(_noisy(z, rng), 2)),
    "five classes": lambda z, rng: np.char.add("class ", _bins(_noisy(z, rng), 5).astype(str)),
    "many classes": lambda z, rng: _bins(_noisy(z, rng), min(12, len(z) // 3)),
    "random classes": lambda z, rng: rng.permutation(_bins(z, 3)),
}
TARGETS = NUMERIC_TARGETS | CLASS_TARGETS


def varied_table(seed: int) -> tuple[pd.DataFrame, np.ndarray, str]:
    """Generate a small random table, and return its inputs, its target and the name of the target's kind.

    Consecutive seeds cycle through the kinds of target.
    """
    rng = np.random.default_rng(seed)
    rows, width = rng.choice(_ROWS), rng.choice(_COLUMNS)
    causes = rng.normal(size=(width, rows))
    columns = {"normal 0": pd.Series(causes[0])}
    kinds = rng.choice(list(COLUMNS), 4)
    for place in range(1, width):
        # A text or a date becomes many columns, so only the first few may be one.
        kind = kinds[place - 1] if place <= len(kinds) else "normal"
        column = pd.Series(COLUMNS[kind](causes[place], rng))
        columns[f"{kind} {place}"] = column.mask(rng.random(rows) < rng.choice(_MISSING_SHARES))
    target_kind = list(TARGETS)[seed % len(TARGETS)]
    signal = causes[: rng.integers(1, 4)].sum(axis=0)
    target = TARGETS[target_kind](signal / signal.std(), rng)
    orders = (np.arange(rows), np.argsort(target, kind="stable"), rng.integers(rows, size=rows))
    order = orders[rng.choice(len(orders), p=[0.7, 0.15, 0.15])]  # As drawn, sorted, or with repeated rows.
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True), target[order], target_kind


def searched(seed: int) -> dict[str, Any]:
    """Search on one table, and return the outcome: "ok", "refused", "failed trials" or "crash"."""
    X, y, kind = varied_table(seed)
    described = {"target": kind, "rows": len(X), "columns": X.shape[1]}
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", SearchFaultWarning)
            causes = _fit_and_use(X, y, kind in CLASS_TARGETS, seed)
    except InputError as error:
        return described | {"outcome": "refused", "cause": str(error)}
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
        return described | {"outcome": "crash", "cause": cause}
    return described | {"outcome": "failed trials" if causes else "ok", "cause": "; ".join(causes)}


def _fit_and_use(X: pd.DataFrame, y: np.ndarray, has_classes: bool, seed: int) -> list[str]:
    """Fit, save, load and predict, raising if predictions are wrong. Return the causes of any failed trials."""
    model = AutoMLClassifier() if has_classes else AutoMLRegressor()
    model.set_params(max_trials=4, cv=3, n_jobs=1, random_state=seed)
    if seed % 2:  # So short a search would otherwise end inside the portfolio, before anything is evolved.
        model.set_params(knowledge=None, max_trials=8)
    model.fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.automl"
        model.save(path)
        loaded = load(path).set_params(n_jobs=1)
    before, after = (each.predict_proba(X) if has_classes else each.predict(X) for each in (model, loaded))
    if not np.isfinite(before).all():
        raise AssertionError("some predictions are not finite")
    if not np.array_equal(before, after):
        raise AssertionError("the loaded model predicts otherwise")
    board = model.leaderboard()
    return sorted(set(board.loc[board["status"] == "failed", "cause"]))
