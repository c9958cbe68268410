"""Intervals and quantiles for any exposure, also for one far beyond those of the training rows."""

from collections.abc import Callable

import numpy as np

Ends = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Gives the ends of intervals, or quantiles, for encoded rows and their predicted means."""


def at_any_exposure(
    ends_of: Ends, values: np.ndarray, means: np.ndarray, place: int, longest: float | None
) -> np.ndarray:
    """Return `ends_of` for rows whose exposure is in the column `place`. Without exposure, the ends are zero.

    The held-out rows say nothing of an exposure beyond `longest`. There the ends are proportional to it, which
    errs on the wide side: the noise grows more slowly, but the model's own error does not.
    """
    exposure = values[:, [place]]
    if longest is None:
        return ends_of(values, means) * (exposure > 0)
    periods = np.maximum(exposure / longest, 1)
    caps = np.where(np.arange(values.shape[1]) == place, longest, np.inf)
    return periods * ends_of(np.minimum(values, caps), means / periods) * (exposure > 0)
