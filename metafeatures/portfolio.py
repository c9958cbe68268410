"""A portfolio, chosen greedily for what each template adds to alike tables' ensembles per second."""

from collections.abc import Callable

import numpy as np

from metafeatures.blends import Blend

_LENGTH = 28
_OVERHEAD_SECONDS = 0.01
_THRIFT = 0.6
"""A gain is divided by this power of its cost, since a cheap template is often outdone by a later one."""
_LEAST_COST = 0.2
"""After the first, no template counts as cheaper than this share of a usual one, for the same reason."""
_DOUBT = 0.03
"""A template that suited few tables is taken to have gained nothing on others, which have this much say."""
_FLOOR = 1e-3
_STEPS = 3


def greedy_order(
    products: np.ndarray, seconds: np.ndarray, say: np.ndarray, allows: Callable[[int], bool]
) -> list[int]:
    """Return the pool's places in the order of their worth. Each table counts by its `say`.

    Weights are fitted on one part of a table's rows and scored on the other, so that noise gains nothing.
    A template is judged on the tables that it suited, and `allows` says whether it suits the new one.
    """
    known = say @ ~np.isnan(seconds) + _DOUBT
    seconds = np.nan_to_num(seconds + _OVERHEAD_SECONDS)
    cost = (say @ (seconds / (seconds.mean(axis=1, keepdims=True) + 1e-12)) + _DOUBT) / known
    fitted, scored = Blend(products[:, 0]), Blend(products[:, 1])
    is_chosen, is_free, order = np.arange(len(cost) + 1) == 0, np.ones(len(cost), dtype=bool), list[int]()
    while len(order) < _LENGTH and is_free.any():
        ratios = (scored.error + _FLOOR) / (np.maximum(scored.errors_with(fitted.best_shares()), 0) + _FLOOR)
        gains = say @ np.clip(np.log(ratios[:, 1:]), -1, 1 if order else None) / known
        price = (cost + _LEAST_COST) ** _THRIFT if order else cost
        best = int(np.where(is_free, np.where(gains > 0, gains / price, gains * price), -np.inf).argmax())
        is_free[best] = False
        if allows(best):
            order.append(best)
            is_chosen[best + 1] = True
            for _ in range(_STEPS):
                fitted.add(*(step := fitted.best_step(is_chosen)))
                scored.add(*step)
    return order
