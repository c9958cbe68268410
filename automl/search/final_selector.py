"""The last step of a search: the final ensemble selection and, for time-ordered data, the members' refits."""

from collections.abc import Callable
from dataclasses import dataclass

from automl.ensemble.ensemble import Ensemble
from automl.ensemble.final import FinalEnsemble, final_ensemble
from automl.search.extra_fits import ExtraFits
from automl.search.plan import SearchPlan
from automl.search.refit_check import RefitCheck
from automl.search.series_refits import SeriesRefits
from evolution.trial import Trial


@dataclass(frozen=True)
class FinalSelector:
    """Selects the final ensemble once the trials have ended, and refits the members for time-ordered data."""

    plan: SearchPlan
    ensemble: Ensemble
    is_late: Callable[[], bool]

    def selected(self, is_eligible: Callable[[Trial], bool] = lambda trial: True) -> FinalEnsemble | None:
        """Return the ensemble selected from the eligible trials, or None if no trial has a model."""
        return final_ensemble(self.ensemble, self.plan.chooser, self.plan.recipe, self.is_late, is_eligible)

    def refitted(
        self, splits: range, seconds_left: Callable[[], float], run: Callable[[ExtraFits], object]
    ) -> tuple[FinalEnsemble | None, ExtraFits]:
        """Return the selection, and its members' fits on `splits`."""
        if self.plan.data.shape.has_series:
            check = RefitCheck(self.plan.origins) if self.plan.origins and not self.plan.recipe else None
            return self._refitted_series(SeriesRefits(splits, self.ensemble.library, seconds_left, check), run)
        final = self.selected()
        weights = final.weights if final else {}
        fits = ExtraFits(
            splits,
            self.ensemble.library,
            lambda: weights,
            seconds_left,
            needs_stops=False,
            most_threads=self.plan.refit_threads,
        )
        run(fits)
        return final, fits

    def _refitted_series(
        self, fits: SeriesRefits, run: Callable[[ExtraFits], object]
    ) -> tuple[FinalEnsemble | None, ExtraFits]:
        """Return a selection among the trials whose refit finishes.

        A model of a series that has not seen the latest rows would forecast from old values.
        """
        final = self.selected(fits.has_time_for)
        if not final:
            return None, fits
        fits.plan(final)
        run(fits)
        if not all(map(fits.finished, final.weights)) and any(map(fits.finished, final.splits)):
            final = self.selected(lambda trial: bool(fits.finished(trial)))
        return final, fits
