"""All that is chosen on held-out predictions: weights, a stacking layer, a temperature and a decision rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from automl.ensemble.decision import tuned_factors
from automl.ensemble.pricing import profitable_weights
from automl.ensemble.searched_trials import SearchedTrials
from automl.ensemble.selection import MOST_BYTES, Selection, blend, mixed, selected, shrunk, trimmed
from automl.faults import surviving
from automl.validation.scorer import Scorer
from ensemble_selection import affordable_models, fit_temperature, temper
from ensemble_selection.second_layer import MOST_HELPERS, Layer, fit_layer

_MOST_PICKS_AGAIN = 15
"""The most greedy steps of ensemble selection when it is repeated on a bootstrap resample."""
_TOKEN_WEIGHT = 1e-4
"""A model that only the second layer uses gets this weight, so that it is kept and refitted as a member."""


@dataclass(frozen=True, eq=False)
class Combination:
    """How the models' predictions are combined into the ensemble's."""

    weights: np.ndarray
    temperature: float = 1.0
    decision: np.ndarray | None = None
    layer: Layer | None = None
    untouched: np.ndarray | None = None
    """If members use searched features, the rows that the feature search never saw. Only these are unbiased."""

    def predictions(self, library: list[np.ndarray]) -> np.ndarray:
        blended = blend(library, self.weights).astype(float)
        blended = self.layer.applied(blended, library) if self.layer else blended
        return blended if self.temperature == 1 else temper(blended, self.temperature)

    def as_scored(self, library: list[np.ndarray]) -> np.ndarray:
        """Return the ensemble's predictions, times the decision rule's class factors if there are any."""
        return self.predictions(library) * (1 if self.decision is None else self.decision)


@dataclass(frozen=True, eq=False)
class Chooser:
    """Fits a `Combination` of models on their held-out predictions. Each array has an entry for each model."""

    how: Selection
    seed: int
    calibrates: bool = False
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """Each model's bytes."""
    prescribed: np.ndarray | None = None
    """Fixed ensemble weights. If given, no selection is run."""
    layers: bool = False
    """Whether a stacking model (the second layer) may correct the members' weighted mean."""
    layer_multiplies: bool = field(default=False, kw_only=True)
    """Whether that layer corrects the logarithm of a numeric prediction, as counts and amounts need."""
    has_features: np.ndarray | None = None
    """Mask of the models that use searched features. Their out-of-fold loss is optimistic, except on the rows
    that the feature search never saw."""
    row_us: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """The microseconds that each model takes to predict a row."""
    price: float = 0.0
    """A member has to lower the loss by this share for each of its microseconds."""
    most_us: float = math.inf
    """The members together may take this many microseconds."""
    shrinks: bool = False
    """Whether the selected weights are moved towards a plain mean of the good models, as suits forecasts."""
    searched: SearchedTrials | None = None
    """After many trials, the models that were searched for on these rows, whose gain may be luck."""

    def chosen(self, scorer: Scorer, library: list[np.ndarray], out_of_time: Callable[[], bool]) -> Combination:
        """Choose the weights, the second layer, the temperature and the decision rule, in that order."""
        offered = np.ones(len(library), dtype=bool)
        has_features = ~offered if self.has_features is None else self.has_features
        weights, untouched = self.prescribed, scorer.untouched_rows
        if weights is None:
            weights = self._weights(scorer, library, has_features, out_of_time)
        if untouched is not None and not weights[has_features].any():
            # With no searched features in the ensemble all rows count, so the second layer may add none.
            untouched, offered = None, ~has_features
        choice, blended = self._corrected(scorer, library, Combination(weights, untouched=untouched), offered)
        temperature = fit_temperature(blended, scorer.target, scorer.weights) if self.calibrates else 1.0
        return replace(choice, temperature=temperature, decision=tuned_factors(scorer, blended))

    def _weights(
        self,
        scorer: Scorer,
        library: list[np.ndarray],
        has_features: np.ndarray,
        out_of_time: Callable[[], bool],
    ) -> np.ndarray:
        """Select the members, and drop those that are too large or not worth their latency."""
        untouched = scorer.untouched_rows
        weights = self._selected(scorer, library, np.ones(len(library), dtype=bool), out_of_time)
        if untouched is not None and weights[has_features].any() and not has_features.all():
            # The unbiased rows decide between this selection and one without searched features.
            plain = self._selected(scorer, library, ~has_features, out_of_time)
            weights = mixed(scorer.of(untouched), [each[untouched] for each in library], plain, weights)
        if self.searched and weights[self.searched.mask].any():
            # Searched features that the unbiased rows have refused must not come back with the portfolio.
            among = ~self.searched.mask & (~has_features | weights[has_features].any())
            if among.any():
                of_portfolio = self._selected(scorer, library, among, out_of_time)
                with surviving("the test of the ensemble's gain"):
                    weights = self.searched.shrunk(scorer, library, weights, of_portfolio)
        if self.how.size == 1:  # The user asks for one model, so of a mixture only the heavier part stays.
            weights = (np.arange(len(weights)) == weights.argmax()).astype(float)
        weights = trimmed(weights, self.sizes)
        if self.most_us < math.inf:  # Each of two selections keeps the limit, but their mixture need not.
            weights = trimmed(weights, self.row_us, self.most_us)
        if not self.price:
            return weights
        rows = (
            untouched
            if untouched is not None and weights[has_features].any()
            else np.arange(len(scorer.target))
        )
        own = [each[rows] if weight else each for each, weight in zip(library, weights, strict=True)]
        return profitable_weights(scorer.of(rows), own, weights, self.price * self.row_us)

    def _corrected(
        self, scorer: Scorer, library: list[np.ndarray], mean: Combination, offered: np.ndarray
    ) -> tuple[Combination, np.ndarray]:
        """Return the choice with a second layer if one is allowed and works, and its predictions."""
        if self.layers:
            untouched_library = library
            if mean.untouched is not None:
                scorer, untouched_library = (
                    scorer.of(mean.untouched),
                    [each[mean.untouched] for each in library],
                )
            with surviving("the second layer"):
                layered = self._layered(scorer, untouched_library, mean.weights, offered)
                predictions = layered.predictions(library)
                if not np.isfinite(predictions).all():
                    raise FloatingPointError("some predictions are not finite")
                return replace(layered, untouched=mean.untouched), predictions
        return mean, mean.predictions(library)

    def _layered(
        self, scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, offered: np.ndarray
    ) -> Combination:
        """Fit the second layer. It may use models without weight, if they are small and worth their price."""
        room = MOST_BYTES - np.sum(self.sizes * (weights > 0))
        offered = offered & (self.sizes <= room / MOST_HELPERS)
        spare_us = self.most_us - np.sum(self.row_us * (weights > 0))
        offered = offered & (self.row_us <= spare_us / MOST_HELPERS)
        prices = self.price * self.row_us
        loss = scorer.metric.surrogate if self.layer_multiplies else None
        layer = fit_layer(library, weights, offered, scorer.target, scorer.weights, prices, loss)
        if not layer:
            return Combination(weights)
        tokens = _TOKEN_WEIGHT * ((weights == 0) & (layer.coefficients[:-1] != 0))
        return Combination(weights * (1 - tokens.sum()) + tokens if tokens.any() else weights, layer=layer)

    def _selected(
        self, scorer: Scorer, library: list[np.ndarray], among: np.ndarray, out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        """Run Caruana's selection on the masked models, or on the best subset of them that keeps the limit."""
        offered, weights = np.flatnonzero(among), np.zeros(len(library))
        if self.most_us < math.inf:
            values = np.array([scorer.scored_values(library[each]) for each in offered])
            affordable = affordable_models(values, scorer.surrogate_losses, self.row_us[offered], self.most_us)
            offered = offered[affordable]
        own = [library[each] for each in offered]
        weights[offered] = selected(scorer, own, self.how, self.seed, out_of_time)
        if self.shrinks:
            weights[offered] = shrunk(scorer, own, weights[offered])
        return weights

    @property
    def quicker(self) -> "Chooser":
        """A cheaper copy for bootstrap resamples, with fewer selection steps, no bagging and no calibration.

        It overfits more than the full selection, so the bias that is estimated with it errs on the safe side.
        """
        how = replace(self.how, size=min(self.how.size, _MOST_PICKS_AGAIN), bags=1, inclusion=1)
        return replace(self, how=how, calibrates=False)
