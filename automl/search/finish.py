"""The end of a run: the final selection, and the fold models put together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from automl.search.library import Library
from automl.search.store import Store
from automl.validation.choice import Choice, Chooser
from automl.validation.selection import blend
from evolution.racing import blend_gain
from evolution.trial import Trial
from game.forms.base import Fitted
from game.forms.composite import Average, Layered, Tempered
from game.forms.pooling import pooled
from game.templates.tree import Template


@dataclass(frozen=True)
class Ensemble:
    parts: dict[Trial, range]
    """For each trial that was on offer, the splits whose models it is made of."""
    stage: int
    """The stage whose rows it is judged on."""
    library: list[np.ndarray]
    chooser: Chooser
    choice: Choice

    @cached_property
    def members(self) -> dict[Trial, float]:
        return {
            trial: float(weight)
            for trial, weight in zip(self.parts, self.choice.weights, strict=True)
            if weight
        }

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.choice.predictions(self.library)

    def fitted(self, store: Store, parts: Mapping[Trial, Sequence[int]]) -> Fitted:
        members = [pooled([store.get(trial.number, split) for split in parts[trial]]) for trial in self.members]
        weights = np.array(list(self.members.values()))
        model: Fitted = Average(tuple(members), weights)
        if self.choice.layer:
            layer = self.choice.layer.only(np.flatnonzero(self.choice.weights))
            model = Layered(tuple(members), weights, layer.coefficients, layer.limits, layer.centre)
        return model if self.choice.temperature == 1 else Tempered(model, self.choice.temperature)


def chosen_ensemble(
    library: Library, chooser: Chooser, recipe: Mapping[Template, float] | None, out_of_time: Callable[[], bool]
) -> Ensemble | None:
    """Of the finished trials; or, if time ran out on a clearly better one, of all that have the first fold."""
    parts = {trial: library.last_splits(trial) for trial in library.candidates}
    stage = len(library.judges) - 1
    if recipe and parts:
        weights = np.array([recipe[trial.template] for trial in parts])
        chooser = replace(chooser, prescribed=weights / weights.sum())
    elif _reserve_is_better(library):
        stage, trials = library.schedule.samples, library.candidates + library.reserve
        parts = {trial: library.schedule.stages[library.first_fold_stage(trial)] for trial in trials}
    if not parts:
        return None
    predictions = [library.predictions(trial, splits) for trial, splits in parts.items()]
    chooser = replace(chooser, sizes=np.array([library.size(trial, splits) for trial, splits in parts.items()]))
    if latency := library.latency:
        costs = np.array([latency.of(trial, splits[0]) for trial, splits in parts.items()])
        chooser = replace(chooser, budget_shares=costs / latency.budget)
    return Ensemble(
        parts, stage, predictions, chooser, chooser.chosen(library.judges[stage], predictions, out_of_time)
    )


def _reserve_is_better(library: Library) -> bool:
    members = [trial for trial in library.candidates if trial.weight]
    if not (members and library.reserve):
        return bool(library.reserve)
    judge = library.judges[library.schedule.samples]

    def on_first_fold(trial: Trial) -> np.ndarray:
        return judge.deciding(
            library.predictions(trial, library.schedule.stages[library.first_fold_stage(trial)])
        )

    ensemble = blend(list(map(on_first_fold, members)), np.array([trial.weight for trial in members]))
    best = on_first_fold(min(library.reserve, key=library.first_fold_loss))
    gain = blend_gain(judge.metric.guide, judge.target, judge.weights, ensemble, best)
    return gain.mean > max(0.05, 3 * gain.error)
