"""The refits that bring a forecast's members up to the latest rows, and the time that trials leave for them."""

from collections.abc import Callable

from automl.ensemble.ensemble import Ensemble
from automl.ensemble.final import FinalEnsemble
from automl.ensemble.library import Library
from automl.ensemble.selection import good_models
from automl.execution.fit_task import FitTask
from automl.execution.tasks import Outcome
from automl.faults import surviving
from automl.search.extra_fits import REFIT_MARGIN, ExtraFits
from automl.search.refit_check import RefitCheck
from evolution.trial import Trial

_SPARE_SHARE = 0.03
"""A trial that costs under this share of the time left is refitted too, in case a member's refit is late."""
_PLANNING_MARGIN = 1.5
"""The time that is kept for a refit, as a multiple of the time of one fold."""
_MOST_SHARE = 0.45
"""The largest share of a run's time that is kept for the refits."""


class SeriesRefits(ExtraFits):
    """A source of one refit for each member of a forecast, the heaviest first."""

    def __init__(
        self, splits: range, library: Library, seconds_left: Callable[[], float], check: RefitCheck | None
    ) -> None:
        self._check = check
        self._members: list[Trial] = []
        self._priorities: dict[Trial, float] = {}
        super().__init__(splits, library, lambda: self._priorities, seconds_left, needs_stops=False)

    def has_time_for(self, trial: Trial) -> bool:
        return REFIT_MARGIN * trial.cost < self._seconds_left()

    def plan(self, final: FinalEnsemble) -> None:
        """Ask for the refits of this selection's members, and of cheap trials that could stand in for them.

        The best cheap trial goes first, so that there is a current model whatever happens to the others.
        """
        spares = [each for each in final.splits if each.cost < _SPARE_SHARE * self._seconds_left()]
        spares.sort(key=lambda each: each.result.stage_losses[-1])
        if self._seconds_left() == float("inf"):
            spares = []
        self._members = sorted(final.weights, key=final.weights.__getitem__, reverse=True)
        order = dict.fromkeys([*spares[:1], *self._members, *spares[1:]])
        self._priorities = {trial: 1 / (1 + place) for place, trial in enumerate(order)}

    def _urgency(self, trial: Trial) -> float:
        return self._priorities[trial]

    def _is_usable(self, task: FitTask, outcome: Outcome) -> bool:
        """A learner that was stopped a little early is still far better than one without the latest rows."""
        if outcome.status != "ok":
            return False
        trial = next((each for each in self._members if each.number == task.trial), None)
        if not (trial and self._check and len(self._priorities) > 1):
            return True
        library = self._library
        held_out = library.fits[trial][library.schedule.samples].predictions
        assert held_out is not None
        with surviving("the check of a refit"):
            return self._check.passes(library.store.get(task.trial, task.split), held_out)
        return True


def refitting_seconds(ensemble: Ensemble, cores: int, run_seconds: float) -> float:
    """Return the time that the refits would take if the final selection were made now.

    The likely members are the ensemble's, the best single trials, and the best one that is unfinished.
    """
    candidates = ensemble.candidates
    likely = set(ensemble.weights)
    if candidates:
        losses = [trial.result.stage_losses[-1] for trial in candidates]
        likely.update(candidates[place] for place in good_models(losses))
    if ensemble.reserve:
        likely.add(min(ensemble.reserve, key=ensemble.first_fold_loss))
    costs = [trial.cost for trial in likely]
    return min(_PLANNING_MARGIN * max(sum(costs) / cores, *costs, 0.0), _MOST_SHARE * run_seconds)
