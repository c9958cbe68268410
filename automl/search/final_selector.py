"""The last step of a search: the final ensemble selection and, for time-ordered data, the members' refits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from automl.ensemble.ensemble import Ensemble
from automl.ensemble.final import FinalEnsemble, final_ensemble
from automl.ensemble.rules import beats_the_rules, with_even_folds
from automl.search.extra_fits import ExtraFits
from automl.search.plan import SearchPlan
from evolution.forecasts import is_simple_rule
from evolution.trial import Trial

_REFIT_COST = 2.5
"""A refit on all rows takes about this many times as long as a fold, since early stopping needs two fits."""
_SPARE_SHARE = 0.03
"""A trial that costs under this share of the time left is refitted as a fallback for a member's late refit."""
_SPARE_WEIGHT = 0.01
"""The nominal ensemble weight of a fallback trial, which puts its refit after those of the members."""


@dataclass(frozen=True)
class FinalSelector:
    """Selects the final ensemble once the trials have ended, and refits the members for time-ordered data."""

    plan: SearchPlan
    ensemble: Ensemble
    is_late: Callable[[], bool]

    def selected(self, is_eligible: Callable[[Trial], bool] = lambda trial: True) -> FinalEnsemble | None:
        """Return the ensemble selected from the eligible trials, or None if no trial has a model.

        If a forecasting ensemble does not clearly beat the simple forecasting rules, only those rules are used.
        """
        plan = self.plan
        select = partial(final_ensemble, self.ensemble, plan.chooser, plan.recipe, self.is_late)
        found = select(is_eligible)
        if not found or plan.recipe or beats_the_rules(found, self.ensemble.library, plan.data):
            return found
        rules = select(lambda trial: is_simple_rule(trial.template) and is_eligible(trial))
        return with_even_folds(rules, self.ensemble.library) if rules else None

    def refitted(
        self, splits: range, seconds_left: Callable[[], float], run: Callable[[ExtraFits], object]
    ) -> tuple[FinalEnsemble | None, ExtraFits]:
        """Return the selection, and its members' fits on `splits`.

        A model of a series that has not seen the latest rows forecasts from an old value. So for series, only
        trials whose refit finishes can be members.
        """
        needs_refit = self.plan.data.shape.has_series
        wanted: dict[Trial, float] = {}
        fits = ExtraFits(splits, self.ensemble.library, lambda: wanted, seconds_left, needs_stops=False)
        final = self.selected(lambda trial: not needs_refit or _REFIT_COST * trial.cost < seconds_left())
        if not final:
            return None, fits
        spares = [each for each in final.splits if needs_refit and each.cost < _SPARE_SHARE * seconds_left()]
        wanted.update(dict.fromkeys(spares, _SPARE_WEIGHT) | final.weights)
        run(fits)
        if needs_refit and not all(map(fits.finished, final.weights)) and any(map(fits.finished, wanted)):
            final = self.selected(lambda trial: bool(fits.finished(trial)))
        return final, fits
