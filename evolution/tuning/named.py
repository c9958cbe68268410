"""Creating a tuner's sampler from its name in the `search` option."""

from collections.abc import Callable

import numpy as np

from evolution.tuning.acquisition import ACQUISITIONS, ModelBased
from evolution.tuning.axes import Box, Sampler, at_random
from evolution.tuning.grid import on_grid
from evolution.tuning.parzen import Parzen
from evolution.tuning.surrogates import GaussianProcess, forest

SAMPLERS = ("grid", "tpe", "gaussian_process", "roar", "smac")
INTENSIFYING = ("roar", "smac")
_SMAC_RANDOM_SHARE = 0.2


def sampler_named(
    name: str,
    box: Box,
    rng: np.random.Generator,
    acquisition: str = "expected_improvement",
    per_second: bool = False,
) -> Sampler:
    worth = ACQUISITIONS[acquisition]
    makers: dict[str, Callable[[], Sampler]] = {
        "grid": lambda: on_grid(box),
        "tpe": lambda: Parzen(box, rng, per_second),
        "gaussian_process": lambda: ModelBased(box, GaussianProcess(), rng, worth, per_second),
        "roar": lambda: at_random(box, rng),
        "smac": lambda: ModelBased(box, forest(rng), rng, worth, per_second, _SMAC_RANDOM_SHARE),
    }
    return makers[name]()
