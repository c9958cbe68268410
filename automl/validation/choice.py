"""All that is chosen on held-out predictions: the weights, a temperature, and the decision between classes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from automl.validation.decision import tuned_factors
from automl.validation.selection import Judge, Selection, blend, trimmed
from ensemble_selection import affordable_models, fit_temperature, temper

_MOST_PICKS_AGAIN = 15


@dataclass(frozen=True, eq=False)
class Choice:
    weights: np.ndarray
    temperature: float = 1.0
    decision: np.ndarray | None = None

    def predictions(self, library: list[np.ndarray]) -> np.ndarray:
        blended = blend(library, self.weights).astype(float)
        return blended if self.temperature == 1 else temper(blended, self.temperature)

    def as_judged(self, library: list[np.ndarray]) -> np.ndarray:
        return self.predictions(library) * (1 if self.decision is None else self.decision)


@dataclass(frozen=True, eq=False)
class Chooser:
    how: Selection
    seed: int
    calibrates: bool = False
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """Each model's bytes."""
    prescribed: np.ndarray | None = None
    """Weights, in place of a selection."""
    budget_shares: np.ndarray | None = None
    """What each model takes of the latency that is allowed."""

    def chosen(self, judge: Judge, library: list[np.ndarray], out_of_time: Callable[[], bool]) -> Choice:
        weights = self.prescribed
        if weights is None:
            weights = trimmed(self._selected(judge, library, out_of_time), self.sizes)
        blended = Choice(weights).predictions(library)
        temperature = fit_temperature(blended, judge.target, judge.weights) if self.calibrates else 1.0
        return Choice(weights, temperature, tuned_factors(judge, blended))

    def _selected(self, judge: Judge, library: list[np.ndarray], out_of_time: Callable[[], bool]) -> np.ndarray:
        offered, weights = np.arange(len(library)), np.zeros(len(library))
        if self.budget_shares is not None:
            deciding = np.array(list(map(judge.deciding, library)))
            offered = affordable_models(deciding, judge.guide_losses, self.budget_shares, 1)
        weights[offered] = judge.selected([library[each] for each in offered], self.how, self.seed, out_of_time)
        return weights

    @property
    def quicker(self) -> "Chooser":
        """For resamples. One bag overfits a little more than many, which errs on the safe side."""
        how = replace(self.how, size=min(self.how.size, _MOST_PICKS_AGAIN), bags=1, inclusion=1)
        return replace(self, how=how, calibrates=False)
