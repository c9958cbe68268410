"""A portfolio, chosen greedily for what each template adds to the known tables' ensembles per second."""

from collections.abc import Sequence

import numpy as np

from metafeatures.blends import best_shares, best_weights, errors_with
from metafeatures.experience import KINDS, Experience

SIZES = {"small": 500, "medium": 2000, "large": 8000}
"""Each size's portfolio is learned around this many rows."""
_LENGTH = 16
_OTHER_KINDS = 0.15
_OVERHEAD_SECONDS = 0.01
_MOST_REGRET = 1.0


def portfolio_name(kind: str, rows: int) -> str:
    return f"{kind}, {min(SIZES, key=lambda size: abs(np.log(rows / SIZES[size])))}"


def learned_portfolios(tables: Sequence[Experience], pool: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the portfolios. Each table has a say in each, the more the nearer it is in task and size."""
    rows = np.array([table.metafeatures["rows"] for table in tables])
    products, seconds = (
        np.array([getattr(each, name) for each in tables], float) for name in ("products", "seconds")
    )
    portfolios = {}
    for kind in KINDS:
        likeness = np.array([1 if table.kind == kind else _OTHER_KINDS for table in tables])
        own = seconds[likeness == 1]
        # A template such as a log target may help other kinds of table, and suit none of this kind.
        unsuited = np.isnan(own).all(axis=0) & bool(len(own))
        for middle in SIZES.values():
            say = likeness * (0.05 + np.exp(-np.square(np.log(rows / middle)) / 2))
            order = greedy_order(products, seconds, say / say.sum(), unsuited)
            portfolios[portfolio_name(kind, middle)] = tuple(pool[each] for each in order)
    return portfolios


def greedy_order(
    products: np.ndarray, seconds: np.ndarray, say: np.ndarray, barred: np.ndarray | bool = False
) -> list[int]:
    """Return the pool's places in the order of their worth.

    Weights are fitted on one half of a table's rows and scored on the other, so that noise gains nothing.
    """
    seconds = np.nan_to_num(seconds) + _OVERHEAD_SECONDS
    cost = say @ (seconds / seconds.mean(axis=1, keepdims=True))
    held_out = products[:, ::-1]
    chosen = np.arange(products.shape[-1]) == 0
    floor = np.diagonal(products, 0, -2, -1).mean(axis=1).min(axis=1, keepdims=True)

    def regrets(errors: np.ndarray) -> np.ndarray:
        return say @ np.clip(np.log((errors.mean(axis=1) + 1e-4) / (floor + 1e-4)), -_MOST_REGRET, _MOST_REGRET)

    order: list[int] = []
    while len(order) < min(_LENGTH, len(cost)):
        weights = best_weights(products, chosen, min(10, 2 * len(order)))
        shares = best_shares(products, weights)
        gains = regrets(errors_with(held_out, weights, 0 * shares)) - regrets(
            errors_with(held_out, weights, shares)
        )
        worth = np.where(chosen[1:] | barred, -np.inf, gains[1:]) / cost
        if order and worth.max() <= 0:
            break
        order.append(int(worth.argmax()))
        chosen[order[-1] + 1] = True
    return order
