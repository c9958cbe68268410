"""The end of a run: the final selection, and the fold models put together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from automl.search.library import Library
from automl.search.selection import Selection, blend
from automl.search.store import Store
from ensemble_selection import fit_temperature, temper
from evolution.racing import blend_gain
from evolution.trial import Trial
from game.forms.base import Fitted
from game.forms.composite import Average, Tempered
from game.templates.tree import Template


@dataclass(frozen=True)
class Ensemble:
    parts: dict[Trial, range]
    """For each member, the splits whose models it is made of."""
    weights: np.ndarray
    stage: int
    """The stage whose rows it is judged on."""
    predictions: np.ndarray
    temperature: float = 1.0

    @staticmethod
    def of(parts: dict[Trial, range], weights: np.ndarray, stage: int, library: list[np.ndarray]) -> "Ensemble":
        kept = {trial: parts[trial] for trial, weight in zip(parts, weights, strict=True) if weight}
        return Ensemble(kept, weights[weights > 0], stage, blend(library, weights).astype(float))

    def fitted(self, store: Store) -> Fitted:
        members = [
            Average.of([store.get(trial.number, split) for split in splits])
            for trial, splits in self.parts.items()
        ]
        model = Average(tuple(members), self.weights)
        return model if self.temperature == 1 else Tempered(model, self.temperature)


def selected(library: Library, how: Selection, seed: int, out_of_time: Callable[[], bool]) -> Ensemble | None:
    """Of the finished trials; or, if time ran out on a clearly better one, of all that have the first fold."""
    last, first = len(library.judges) - 1, library.schedule.samples

    def over(parts: dict[Trial, range], stage: int) -> Ensemble:
        weights, predictions = library.select(parts, library.judges[stage], how, seed, out_of_time)
        return Ensemble.of(parts, weights, stage, predictions)

    if _reserve_is_better(library):
        trials = library.candidates + library.reserve
        return over(
            {trial: library.schedule.stages[library.first_fold_stage(trial)] for trial in trials}, first
        )
    return (
        over({trial: library.last_splits(trial) for trial in library.candidates}, last)
        if library.candidates
        else None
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


def prescribed(library: Library, recipe: Mapping[Template, float]) -> Ensemble:
    """The finished trials, with the weights that they are given."""
    parts = {trial: library.last_splits(trial) for trial in library.candidates}
    weights = np.array([recipe[trial.template] for trial in parts])
    predictions = [library.predictions(trial, splits) for trial, splits in parts.items()]
    return Ensemble.of(parts, weights / weights.sum(), len(library.judges) - 1, predictions)


def calibrated(ensemble: Ensemble, library: Library) -> Ensemble:
    judge = library.judges[ensemble.stage]
    temperature = fit_temperature(ensemble.predictions, judge.target, judge.weights)
    predictions = temper(ensemble.predictions, temperature)
    return Ensemble(ensemble.parts, ensemble.weights, ensemble.stage, predictions, temperature)
