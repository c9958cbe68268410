"""The ask-and-tell interface that turns a sampler's points into trials, and feeds their results back."""

from itertools import islice

import numpy as np

from evolution.standings import Standings
from evolution.trial import Prospect, Pruner, RunState, Trial
from evolution.tuning.axes import History, Point, Sampler
from evolution.tuning.domain import Domain
from game.errors import InputError

_ATTEMPTS = 150


class _Intensifying(Pruner):
    """As in ROAR and SMAC, a challenger gets more folds only while it keeps up with the incumbent."""

    def __init__(self, standings: Standings) -> None:
        self._standings = standings

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        return self._standings.relative_loss(trial) <= 1


class Tuner:
    """Proposes trials from a sampler's points. It learns from every trial within its domain, whichever proposer
    made it.
    """

    def __init__(
        self,
        domain: Domain,
        sampler: Sampler,
        rng: np.random.Generator,
        intensifies: bool = False,
        attempts: int = _ATTEMPTS,
    ) -> None:
        """`attempts` is the most points that are offered to the run for one trial."""
        self._attempts = attempts
        self._domain = domain
        self._sampler = sampler
        self._rng = rng
        self._standings = Standings()
        self._pruner = _Intensifying(self._standings) if intensifies else None
        self._told: dict[Trial, Point] = {}
        self._asked: dict[Trial, Point] = {}

    def ask(self, run: RunState, parent: Trial | None = None) -> Trial | None:
        """Return a trial at the first sampled point that the run admits. It counts as a child of `parent`."""
        for point in islice(self._sampler(self._history()), self._attempts):
            try:
                template = self._domain.template_at(point, self._rng)
            except InputError:
                continue
            if run.admits(template, self._pruner, parent):
                trial = Trial(template, "tuned", self._pruner, parent)
                self._asked[trial] = point
                return trial
        return None

    def tell(self, trial: Trial) -> None:
        point = self._asked.pop(trial) if trial in self._asked else self._domain.point_of(trial.template)
        if point is not None:
            self._told[trial] = point
            self._standings.add(trial)

    def _history(self) -> History:
        """Return the points tried so far, with their losses and costs.

        A failed trial gets the worst loss seen. A trial that is still running gets the median loss, so that the
        next suggestion goes elsewhere.
        """
        losses = np.array([self._standings.relative_loss(trial) for trial in self._told])
        known = losses[np.isfinite(losses)]
        if not len(known):
            return History(np.empty((0, len(self._domain.box.axes))), known, known)
        losses = np.append(np.minimum(losses, known.max()), [np.median(known)] * len(self._asked))
        points = self._told | self._asked
        return History(np.array(list(points.values())), losses, np.array([trial.cost for trial in points]))
