"""Guarding the final selection against the luck of a long search.

The portfolio was fixed before the table was seen, so selecting among its templates overfits little. Later
trials were bred, tuned and promoted on the very rows that then select them. On a small table, they seem to
gain a few percent that new rows do not show.
"""

import math
from dataclasses import dataclass

import numpy as np

from automl.ensemble.selection import blend
from automl.validation.scorer import Scorer
from evolution.gain import replacement_gain
from evolution.trial import Trial

_FEWEST_TRIALS = 60
"""A search with fewer trials has hardly gone beyond its portfolio."""


def is_searched(trial: Trial) -> bool:
    """Return whether a trial comes from outside the portfolio, as one that was bred or tuned does."""
    return trial.origin != "portfolio"


@dataclass(frozen=True, eq=False)
class SearchedTrials:
    mask: np.ndarray
    """Which models of the library do not come from the portfolio."""
    trials: int
    """How many trials it took to find them, with those that were stopped."""

    @staticmethod
    def among(library: list[Trial]) -> "SearchedTrials | None":
        """Return None if there were few trials, or if the library lacks either kind."""
        mask = np.array(list(map(is_searched, library)))
        trials = max(trial.number for trial in library)
        return SearchedTrials(mask, trials) if trials >= _FEWEST_TRIALS and 0 < mask.sum() < len(mask) else None

    def shrunk(
        self, scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, of_portfolio: np.ndarray
    ) -> np.ndarray:
        """Return `weights` moved towards those of the portfolio's own ensemble, unless they are clearly better.

        By luck alone, the best of n trials gains about sqrt(2 log n) standard errors. A gain of that size keeps
        the weights as they are, and a smaller one keeps a share of them in proportion.
        """
        before, after = (scorer.scored_values(blend(library, each)) for each in (of_portfolio, weights))
        gain = replacement_gain(
            scorer.metric.surrogate, scorer.target, scorer.weights, before, after, scorer.units
        )
        by_luck = math.sqrt(2 * math.log(self.trials)) * gain.error
        if gain.mean >= by_luck:
            return weights
        share = gain.mean / by_luck if gain.mean > 0 else 0.0
        return share * weights + (1 - share) * of_portfolio
