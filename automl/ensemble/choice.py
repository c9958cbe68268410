"""All that is chosen on held-out predictions: weights, a second layer, a temperature, and a decision."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from automl.ensemble.decision import tuned_factors
from automl.ensemble.pricing import earning
from automl.ensemble.selection import MOST_BYTES, Selection, blend, mixed, selected, trimmed
from automl.faults import surviving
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
    fresh: np.ndarray | None = None
    """If members have evolved features, these are the only rows that show how well the choice does."""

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
    is_bred: np.ndarray | None = None
    """This marks the models with evolved features, which flatter all rows but the scorer's fresh ones."""
    price: float = 0.0
    """This share of the loss is asked for each microsecond that a row takes."""
    row_us: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """The modelled microseconds of one of each model's fold models."""

    def chosen(self, scorer: Scorer, library: list[np.ndarray], out_of_time: Callable[[], bool]) -> Choice:
        weights, offered = self.prescribed, np.ones(len(library), dtype=bool)
        fresh, is_bred = scorer.fresh_rows, ~offered if self.is_bred is None else self.is_bred
        if weights is None:
            weights = self._selected(scorer, library, offered, out_of_time)
            if fresh is not None and weights[is_bred].any() and not is_bred.all():
                plain = self._selected(scorer, library, ~is_bred, out_of_time)
                weights = mixed(scorer.of(fresh), [each[fresh] for each in library], plain, weights)
            weights = trimmed(weights, self.sizes)
            if self.price:
                rows = np.arange(len(scorer.target)) if fresh is None or not weights[is_bred].any() else fresh
                own = [each[rows] if weight else each for each, weight in zip(library, weights, strict=True)]
                weights = earning(scorer.of(rows), own, weights, self.price * self.row_us)
        if fresh is not None and not weights[is_bred].any():
            # With no searched features in the ensemble all rows count, so the second layer may add none.
            fresh, offered = None, ~is_bred
        choice, blended = self._corrected(scorer, library, Choice(weights, fresh=fresh), offered)
        temperature = fit_temperature(blended, scorer.target, scorer.weights) if self.calibrates else 1.0
        return replace(choice, temperature=temperature, decision=tuned_factors(scorer, blended))

    def _corrected(
        self, scorer: Scorer, library: list[np.ndarray], mean: Choice, offered: np.ndarray
    ) -> tuple[Choice, np.ndarray]:
        """Return the choice with a second layer if one is allowed and works, and its predictions."""
        if self.layers:
            fair_library = library
            if mean.fresh is not None:
                scorer, fair_library = scorer.of(mean.fresh), [each[mean.fresh] for each in library]
            with surviving("the second layer"):
                layered = self._layered(scorer, fair_library, mean.weights, offered)
                predictions = layered.predictions(library)
                if not np.isfinite(predictions).all():
                    raise FloatingPointError("some predictions are not finite")
                return replace(layered, fresh=mean.fresh), predictions
        return mean, mean.predictions(library)

    def _layered(
        self, scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, offered: np.ndarray
    ) -> Choice:
        room = MOST_BYTES - np.sum(self.sizes * (weights > 0))
        offered = offered & (self.sizes <= room / MOST_HELPERS)
        prices = self.price * self.row_us
        layer = fit_layer(library, weights, offered, scorer.target, scorer.weights, prices)
        if not layer:
            return Choice(weights)
        tokens = _TOKEN_WEIGHT * ((weights == 0) & (layer.coefficients[:-1] != 0))
        return Choice(weights * (1 - tokens.sum()) + tokens if tokens.any() else weights, layer=layer)

    def _selected(
        self, scorer: Scorer, library: list[np.ndarray], among: np.ndarray, out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        offered, weights = np.flatnonzero(among), np.zeros(len(library))
        if self.budget_shares is not None:
            deciding = np.array([scorer.deciding(library[each]) for each in offered])
            offered = offered[
                affordable_models(deciding, scorer.surrogate_losses, self.budget_shares[offered], 1)
            ]
        weights[offered] = selected(
            scorer, [library[each] for each in offered], self.how, self.seed, out_of_time
        )
        return weights

    @property
    def quicker(self) -> "Chooser":
        """A chooser for resamples, whose one bag overfits more than many, and so errs on the safe side."""
        how = replace(self.how, size=min(self.how.size, _MOST_PICKS_AGAIN), bags=1, inclusion=1)
        return replace(self, how=how, calibrates=False)
