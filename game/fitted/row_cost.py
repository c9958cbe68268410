"""The microseconds that a fitted model takes for a row of a batch on one core, worked out without a clock.

The factors are least-squares fits to timings of the parts of sixteen searched models.
"""

import math
from collections.abc import Callable
from typing import Any

from game.fitted.base import Fitted, parts_within
from game.fitted.booster import Booster
from game.fitted.booster_text import numbers_in

_ANY_PART = 0.1
"""Each part is also a few calls, which are most of a single row's time."""


def _booster(own: Booster) -> float:
    leaves, sets = numbers_in(text := own.written, "num_leaves"), numbers_in(text, "num_cat").sum()
    most = int(leaves.max())
    mask_bytes = 2 ** max(0, (most - 1).bit_length() - 3)
    return len(leaves) * (0.004 + 1.4e-4 * most * mask_bytes if most <= 64 else 0.073) + 0.0013 * sets


def _network(own: Any) -> float:
    units = sum(map(len, own.biases))
    return 7.5e-5 * sum(each.size for each in own.weights) + units * (
        0.001 if own.activation == "relu" else 0.0025
    )


_COSTS: dict[str, Callable[[Any], float]] = {
    "booster": _booster,
    "network": _network,
    "kernel": lambda own: (
        5e-5 * own.landmarks.size + len(own.landmarks) * 0.0023 * (1 + (own.kernel == "laplace"))
    ),
    "neighbours": lambda own: 8e-5 * own.rows.size + 0.003 * len(own.rows),
    "forest": lambda own: 0.026 * len(own.roots) * math.log2(1 + len(own.links) / len(own.roots)),
    "encoder": lambda own: (
        0.0015 * own.width + 0.013 * (len(own.numbers) + len(own.slots)) + 0.036 * len(own.knots)
    ),
    "lookup": lambda own: 0.012 * sum(math.log2(1 + len(each)) for each in own.keys),
    "bayes": lambda own: 0.01 * own.means.size,
}


def row_cost(model: Fitted) -> float:
    parts = parts_within(model)
    return float(
        sum(_ANY_PART + (_COSTS[each.form_name](each) if each.form_name in _COSTS else 0) for each in parts)
    )
