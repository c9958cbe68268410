"""What an input that is known ahead, such as a promotion, has done to each series in its own past."""

import numpy as np

from game.history.panel import Grid, Origins, Panel


def own_effects(panel: Panel, inputs: Grid, at: Origins, lag: int) -> np.ndarray:
    """Return the change in each origin's series for one unit of the input, or 0 where its past does not tell.

    It is the least-squares slope between their changes over `lag` periods, which frees both of their levels and
    of a season of that length. The slope is shrunk as far as noise explains it, as by James and Stein.
    """
    of_input, of_target = (each.cells - each.lagged(lag) for each in (inputs, panel.targets))
    is_paired = ~np.isnan(of_input + of_target)

    def mean(products: np.ndarray) -> np.ndarray:
        return Grid(np.where(is_paired, products, np.nan)).mean(at, panel.width)

    covariance = mean(of_input * of_target)
    slopes = covariance / mean(of_input**2)
    explained = slopes * covariance
    trust = np.clip(1 - (mean(of_target**2) - explained) / (panel.ages(at) * explained), 0, 1)
    return np.nan_to_num(trust * slopes, posinf=0, neginf=0)
