"""All that is chosen on held-out predictions: weights, a second layer, a temperature, and a decision."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from automl.ensemble.decision import tuned_factors
from automl.ensemble.selection import MOST_BYTES, Selection, blend, selected, trimmed
from automl.validation.scorer import Scorer
from ensemble_selection import affordable_models, fit_temperature, temper
from ensemble_selection.second_layer import MOST_HELPERS, Layer, fit_layer

_MOST_PICKS_AGAIN = 15
_TOKEN_WEIGHT = 1e-4
"""Of a model that only the second layer uses, so that it is kept, listed and refitted as a member."""


@dataclass(frozen=True, eq=False)
class Choice:
    weights: np.ndarray
    temperature: float = 1.0
    decision: np.ndarray | None = None
    layer: Layer | None = None

    def predictions(self, library: list[np.ndarray]) -> np.ndarray:
        blended = blend(library, self.weights).astype(float)
        blended = self.layer.applied(blended, library) if self.layer else blended
        return blended if self.temperature == 1 else temper(blended, self.temperature)

    def as_scored(self, library: list[np.ndarray]) -> np.ndarray:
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
    layers: bool = False
    """Whether a second layer may correct the mean."""

    def chosen(self, scorer: Scorer, library: list[np.ndarray], out_of_time: Callable[[], bool]) -> Choice:
        weights = self.prescribed
        if weights is None:
            weights = trimmed(self._selected(scorer, library, out_of_time), self.sizes)
        choice = self._layered(scorer, library, weights) if self.layers else Choice(weights)
        blended = choice.predictions(library)
        temperature = fit_temperature(blended, scorer.target, scorer.weights) if self.calibrates else 1.0
        return replace(choice, temperature=temperature, decision=tuned_factors(scorer, blended))

    def _layered(self, scorer: Scorer, library: list[np.ndarray], weights: np.ndarray) -> Choice:
        room = MOST_BYTES - np.sum(self.sizes * (weights > 0))
        offered = np.broadcast_to(self.sizes <= room / MOST_HELPERS, len(library))
        if not (layer := fit_layer(library, weights, offered, scorer.target, scorer.weights)):
            return Choice(weights)
        tokens = _TOKEN_WEIGHT * ((weights == 0) & (layer.coefficients[:-1] != 0))
        return Choice(weights * (1 - tokens.sum()) + tokens if tokens.any() else weights, layer=layer)

    def _selected(
        self, scorer: Scorer, library: list[np.ndarray], out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        offered, weights = np.arange(len(library)), np.zeros(len(library))
        if self.budget_shares is not None:
            deciding = np.array(list(map(scorer.deciding, library)))
            offered = affordable_models(deciding, scorer.surrogate_losses, self.budget_shares, 1)
        weights[offered] = selected(
            scorer, [library[each] for each in offered], self.how, self.seed, out_of_time
        )
        return weights

    @property
    def quicker(self) -> "Chooser":
        """A chooser for resamples, whose one bag overfits more than many, and so errs on the safe side."""
        how = replace(self.how, size=min(self.how.size, _MOST_PICKS_AGAIN), bags=1, inclusion=1)
        return replace(self, how=how, calibrates=False)
