"""The final selection, and its members' fold models put together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from automl.ensemble.choice import Chooser, Combination
from automl.ensemble.ensemble import Ensemble, has_features
from automl.ensemble.pricing import member_variances
from automl.ensemble.searched_trials import SearchedTrials
from automl.ensemble.selection import blend
from automl.execution.store import Store
from automl.faults import surviving
from automl.validation.scorer import Scorer
from evolution.gain import blend_gain
from evolution.trial import Trial
from game.fitted.base import Fitted
from game.fitted.composite import Average, Layered, Tempered
from game.fitted.pooling import pooled
from game.template import Template


@dataclass(frozen=True)
class FinalEnsemble:
    """The result of the final ensemble selection: the trials on offer, their predictions and their weights."""

    splits: dict[Trial, range]
    """For each trial that was on offer, the splits whose models it is made of."""
    stage: int
    """The stage whose held-out rows the trials have predicted."""
    library: list[np.ndarray]
    chooser: Chooser
    choice: Combination

    @cached_property
    def weights(self) -> dict[Trial, float]:
        pairs = zip(self.splits, self.choice.weights.tolist(), strict=True)
        return {trial: weight for trial, weight in pairs if weight}

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.choice.predictions(self.library)

    @property
    def untouched_rows(self) -> np.ndarray:
        """The positions of the held-out rows that played no part in finding the members' features."""
        return np.arange(len(self.library[0])) if self.choice.untouched is None else self.choice.untouched

    def variances(self, scorer: Scorer) -> dict[Trial, float]:
        """Return the share of the loss that each member adds by having one model, and not the mean of many."""
        choice, members = self.choice, np.flatnonzero(self.choice.weights)
        influences = choice.weights + choice.layer.coefficients[:-1] if choice.layer else choice.weights
        own = member_variances(scorer, [self.library[each] for each in members], choice.weights[members])
        return dict(zip(self.weights, (influences[members] ** 2 * own).tolist(), strict=True))

    def fitted(self, store: Store, splits: Mapping[Trial, Sequence[int]]) -> Fitted:
        """Return the model in which each member is the mean of its models on these splits."""
        members = [pooled([store.get(each.number, split) for split in splits[each]]) for each in self.weights]
        weights = np.array(list(self.weights.values()))
        model: Fitted = Average(tuple(members), weights)
        if self.choice.layer:
            layer = self.choice.layer.only(np.flatnonzero(self.choice.weights))
            model = Layered(
                tuple(members), weights, layer.coefficients, layer.limits, layer.centre, layer.multiplies
            )
        return model if self.choice.temperature == 1 else Tempered(model, self.choice.temperature)


def final_ensemble(
    ensemble: Ensemble,
    chooser: Chooser,
    recipe: Mapping[Template, float] | None,
    is_late: Callable[[], bool],
    is_eligible: Callable[[Trial], bool] = lambda trial: True,
) -> FinalEnsemble | None:
    """Run the final ensemble selection on the finished trials, and return None if there is no model.

    If an unfinished trial is clearly better, all trials are compared on the first fold instead. Only eligible
    trials are taken, unless there are none.
    """
    library, stage = ensemble.library, len(ensemble.library.scorers) - 1
    splits = {trial: library.last_splits(trial) for trial in ensemble.candidates}
    if recipe and splits:
        weights = np.array([recipe[trial.template] for trial in splits])
        chooser = replace(chooser, prescribed=weights / weights.sum())
    elif _reserve_is_better(ensemble):
        stage, trials = library.schedule.samples, ensemble.candidates + ensemble.reserve
        splits = {trial: library.schedule.stages[library.first_fold_stage(trial)] for trial in trials}
    if not splits:
        return None
    if not recipe:
        splits = {trial: own for trial, own in splits.items() if is_eligible(trial)} or splits
    predictions = [library.predictions(trial, own) for trial, own in splits.items()]
    chooser = replace(
        chooser,
        sizes=np.array([library.size(trial, own) for trial, own in splits.items()]),
        has_features=np.array(list(map(has_features, splits))),
        row_us=np.array([ensemble.latency.row_us(trial, own[0]) for trial, own in splits.items()]),
        most_us=ensemble.latency.limit,
    )
    # The test of a gain is on the surrogate loss. Forecasts are shrunk in a way of their own.
    metric = library.scorers[stage].metric
    if (metric.follows_surrogate or metric.tunes_decision) and not chooser.shrinks:
        chooser = replace(chooser, searched=SearchedTrials.among(list(splits)))
    return FinalEnsemble(
        splits, stage, predictions, chooser, chooser.chosen(library.scorers[stage], predictions, is_late)
    )


def _reserve_is_better(ensemble: Ensemble) -> bool:
    """Return whether the best unfinished trial clearly improves on the finished ones, on the first fold."""
    if not (ensemble.weights and ensemble.reserve):
        return bool(ensemble.reserve)
    library = ensemble.library
    scorer = library.scorers[library.schedule.samples]

    def on_first_fold(trial: Trial) -> np.ndarray:
        splits = library.schedule.stages[library.first_fold_stage(trial)]
        return scorer.scored_values(library.predictions(trial, splits))

    blended = blend(list(map(on_first_fold, ensemble.weights)), np.array(list(ensemble.weights.values())))
    best = on_first_fold(min(ensemble.reserve, key=ensemble.first_fold_loss))
    with surviving("the estimate of a trial's gain"):
        gain = blend_gain(scorer.metric.surrogate, scorer.target, scorer.weights, blended, best, scorer.units)
        return gain.mean > max(0.05, 3 * gain.error)
    return False
