"""When a search last improved its ensemble by more than chance."""

from collections.abc import Mapping

import numpy as np

from automl.ensemble.ensemble import Ensemble, has_features
from automl.ensemble.selection import blend
from automl.faults import surviving
from evolution.gain import replacement_gain
from evolution.trial import Trial

_STANDARD_ERRORS = 3
"""The same rows choose among hundreds of trials, so two standard errors would often be reached by luck."""
_LEAST_GAIN = 0.001
"""A smaller share of the loss does not count as a gain, however many rows make it sure."""


class LastGain:
    """Follows an ensemble through a search, and keeps the time of its last real gain.

    The ensemble is compared with what it was at that gain, by a paired test on the held-out rows. So many small
    steps count once they add up.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.moment: float | None = None
        """The clock's reading at the last real gain. The first model counts as one."""
        self._ensemble = ensemble
        self._weights: Mapping[Trial, float] = {}
        self._reference: np.ndarray | None = None

    def observe(self, now: float) -> None:
        """Test the ensemble if its weights have changed since the last call."""
        ensemble = self._ensemble
        if not ensemble.weights or ensemble.weights is self._weights:
            return
        self._weights = ensemble.weights
        # With a single holdout, a member's last model may be of a subsample, but it scores the same rows.
        library = ensemble.library
        own = [library.predictions(member, library.last_splits(member)) for member in self._weights]
        current = library.scorers[-1].scored_values(blend(own, np.array(list(self._weights.values()))))
        with surviving("the test of the ensemble's gain"):
            if self._reference is None or self._is_better(current, self._reference):
                self._reference, self.moment = current, now

    def _is_better(self, current: np.ndarray, reference: np.ndarray) -> bool:
        scorer = self._ensemble.library.scorers[-1]
        rows = np.arange(len(current))
        if scorer.untouched_rows is not None and any(map(has_features, self._weights)):
            rows = scorer.untouched_rows
        own = scorer.target[rows], scorer.weights[rows], reference[rows], current[rows]
        gain = replacement_gain(scorer.metric.surrogate, *own, scorer.units[rows])
        return gain.mean > max(_LEAST_GAIN, _STANDARD_ERRORS * gain.error)
