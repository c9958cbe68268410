"""The templates that are added to the portfolio for counts and amounts.

The knowledge base comes from tables with a strong signal. Claims are mostly noise, and are best predicted by
smooth additive models and by small trees whose leaves hold several claims each.
"""

import numpy as np

from evolution.portfolio import adapted_to
from evolution.space import Space
from game.amounts import is_mostly_zero
from game.dataset import Dataset
from game.template import Template

_SMOOTH = "Additive(pooling=3, scaling=quantile, bins=20, smoothness=0.7)"
_ADDITIVE = "Additive(pooling=3)"
_SIZES = "Additive(bins=4, pooling=10)"
_FOR_A_MEDIAN = ("GLM(family=poisson, alpha=30, scaling=robust)", "GBM(loss=poisson, leaves=8, rate=0.1)")
"""Under a metric such as MAE, the best prediction may be zero. These only compete with the other learners."""
_NOISY = 3
"""From this many rows per event, the strongly regularised templates are tried too."""
_FEW_ROWS = 2000
"""On fewer rows they are always tried, since they cost little and a small table is noisy."""


def amount_templates(data: Dataset, space: Space) -> list[Template]:
    """Return the templates for a count or an amount, sized for how rare its events are; else none."""
    if data.classes or data.shape.has_series:
        return []
    if space.shape.loss.link != "log":
        return adapted_to(_FOR_A_MEDIAN, space) if is_mostly_zero(data.target) else []
    rows_per_claim = len(data) / max(1, int(np.count_nonzero(data.target)))

    def booster(shape: str, claims_in_a_leaf: int, shrinkage: int, noise: float = data.rows_per_event) -> str:
        """`shrinkage` is the number of events at which a leaf is trusted by half."""
        least_rows = max(10, round(claims_in_a_leaf * rows_per_claim))
        return f"GBM({shape}, min_leaf={least_rows}, l2={round(shrinkage * noise)})"

    small = "leaves=3, rate=0.1, columns=0.5, rows=0.6"
    correction = booster("leaves=5, rate=0.06, columns=0.6, rows=0.6, extra_trees=true", 10, 30)
    texts = [_SMOOTH, _ADDITIVE]
    if data.rows_per_event >= _NOISY or len(data) < _FEW_ROWS:
        texts.append(booster(small, 5, 10))
        if _sizes_vary(data):
            frequency = booster(small, 5, 10, rows_per_claim)
            texts += [f"TwoPart{{{frequency}, {_SIZES}}}", f"TwoPart{{{_ADDITIVE}, {_SIZES}}}"]
        texts += [
            "NN(width=32, layers=1, bins=8, rate=0.004, decay=0.3, dropout=0.2, scaling=quantile)",
            booster("leaves=2, rate=0.2, columns=0.5, rows=0.5", 5, 10),
            booster("leaves=4, rate=0.2, columns=0.4, rows=1, extra_trees=true, rounds=300", 3, 30),
            f"Residual{{{_ADDITIVE}, {correction}}}",
        ]
    return adapted_to(texts, space)


def _sizes_vary(data: Dataset) -> bool:
    """Return whether the target has many zeros, and its other values are amounts and not just a few events."""
    amounts = data.target if data.divisors is None else data.target * data.divisors
    sizes = amounts[amounts > 0]
    return bool(0 < len(sizes) < 0.8 * len(data) and sizes.std() > 0.5 * sizes.mean())
