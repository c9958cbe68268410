"""Generated ratings and clicks of users and items, and a plain matrix factorisation to compare with."""

import numpy as np
import pandas as pd
from scipy.special import expit

_RANK = 6
_ROWS_A_USER, _ROWS_AN_ITEM = 40, 150
_PENALTIES = (3, 10, 30)
_REFERENCE_RANK, _REFERENCE_SWEEPS = 10, 10


def _events(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return users and items of very unequal activity, with how much each row's user likes its item."""
    strengths = np.arange(1, _RANK + 1) ** -0.25
    strengths *= (0.5 / np.sum(strengths**4)) ** 0.25  # The products then have a variance of a half.
    keys, liking, products = {}, np.zeros(rows), np.ones((rows, _RANK))
    for name, count in (("user", rows // _ROWS_A_USER), ("item", rows // _ROWS_AN_ITEM)):
        activity = rng.lognormal(size=count)
        keys[name] = own = rng.choice(count, rows, p=activity / activity.sum())
        liking += rng.normal(0, 0.4, count)[own]
        products *= rng.normal(0, strengths, (count, _RANK))[own]
    return pd.DataFrame(keys), liking + products.sum(axis=1)


def ratings(rows: int, seed: int = 0) -> pd.DataFrame:
    """Return ratings whose only inputs are the two keys, as texts. The noise has an RMSE of 0.7."""
    rng = np.random.default_rng(seed)
    keys, liking = _events(rows, rng)
    named = pd.DataFrame({name: name[0] + own.astype(str) for name, own in keys.items()})
    return named.assign(y=3 + liking + rng.normal(0, 0.7, rows))


def clicks(rows: int, seed: int = 0) -> pd.DataFrame:
    """Return clicks whose keys are whole numbers, and which also depend on three other columns."""
    rng = np.random.default_rng(seed)
    keys, liking = _events(rows, rng)
    hour, position, device = rng.uniform(0, 24, rows), rng.integers(1, 11, rows), rng.integers(2, size=rows)
    log_odds = 1.5 * liking + np.sin(hour / 4) * (device - 0.5) - 0.15 * position - 1.5
    others = {"hour": hour.round(2), "position": position, "device": np.array(["phone", "desk"])[device]}
    return keys.assign(**others, y=(rng.random(rows) < expit(log_odds)).astype(int))


def plain_factors(train: pd.DataFrame, test: pd.DataFrame, keys: list[str], target: str) -> np.ndarray:
    """Predict `test` by textbook alternating least squares, with a penalty that a tenth of `train` chooses."""
    held_out = train.sample(frac=0.1, random_state=0)
    rest = train.drop(held_out.index)
    errors = {
        penalty: np.mean(np.square(_factorised(rest, held_out, keys, target, penalty) - held_out[target]))
        for penalty in _PENALTIES
    }
    return _factorised(train, test, keys, target, min(errors, key=errors.__getitem__))


def _factorised(
    train: pd.DataFrame, test: pd.DataFrame, keys: list[str], target: str, penalty: float
) -> np.ndarray:
    """Each level has a bias and then its factors. A last row of zeros serves unseen levels."""
    rng, mean = np.random.default_rng(0), train[target].mean()
    codes, levels = zip(*(pd.factorize(train[key]) for key in keys), strict=True)
    rows_by_level = [pd.Series(own).groupby(own).indices for own in codes]
    tables = [rng.normal(0, 0.1, (len(own) + 1, 1 + _REFERENCE_RANK)) for own in levels]
    for table in tables:
        table[-1] = 0
    ridge = penalty * np.eye(1 + _REFERENCE_RANK)
    for own, other in ((0, 1), (1, 0)) * _REFERENCE_SWEEPS:
        inputs = tables[other][codes[other]]
        residuals = train[target].to_numpy() - mean - inputs[:, 0]
        inputs[:, 0] = 1
        for level, rows in rows_by_level[own].items():
            x = inputs[rows]
            tables[own][level] = np.linalg.solve(x.T @ x + ridge, x.T @ residuals[rows])
    left, right = (
        table[own.get_indexer(test[key])] for table, own, key in zip(tables, levels, keys, strict=True)
    )
    return mean + left[:, 0] + right[:, 0] + (left[:, 1:] * right[:, 1:]).sum(axis=1)
