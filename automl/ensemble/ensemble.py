"""The current ensemble during a search: its candidates, their weights, and what a new trial would add."""

from collections.abc import Collection, Mapping
from types import MappingProxyType

import numpy as np

from automl.ensemble.latency import Latency
from automl.ensemble.library import Library
from automl.ensemble.searched_trials import is_searched
from automl.ensemble.selection import MOST_BYTES, Selection, blend, surrogate_weights
from evolution.gain import Gain, blend_gain
from evolution.trial import Trial

_MOST_CANDIDATES = 48
"""The most finished trials that are kept for the final ensemble selection."""
_MOST_IN_RESERVE = 4
"""The most unfinished trials that are kept in case one is far better than all finished ones."""
_EARLIEST = 12
"""How many of the first finished trials keep their predictions, for the estimate of selection bias."""
_QUICK = Selection(size=12, bags=1, inclusion=1)


def has_features(trial: Trial) -> bool:
    """Return whether a trial has expressions that were searched for on some of its held-out rows."""
    return any(part.features or part.formula for part in trial.template.walk())


def least_needed(candidates: list[Trial], members: Collection[Trial]) -> Trial:
    """Return the worst candidate without weight: of the portfolio or of the search, whichever has more.

    Otherwise a long search would fill the library with variants of its luckiest trial, and a long portfolio
    would leave no room for what the search finds.
    """
    search_has_more = 2 * sum(map(is_searched, candidates)) > len(candidates)
    unused = [each for each in candidates if each not in members]
    of_that_kind = [each for each in unused if is_searched(each) == search_has_more]
    return max(of_that_kind or unused, key=lambda each: each.result.stage_losses[-1])


class Ensemble:
    """The candidates for the final selection, and their weights for now.

    A candidate is a trial that has predicted every held-out row. The best few trials that ran out of time
    before that are kept as a reserve, in case one of them is far better than all candidates.
    """

    def __init__(self, library: Library, latency: Latency) -> None:
        self.library = library
        self.latency = latency
        self.candidates: list[Trial] = []
        self.reserve: list[Trial] = []
        self.earliest: list[np.ndarray] = []
        """The predictions of the first candidates without searched features, kept even if those are dropped."""
        self.weights: Mapping[Trial, float] = MappingProxyType({})
        """The candidates that have weight."""
        self.loss = float("nan")
        self._blends: dict[int, np.ndarray] = {}
        self._gains: dict[tuple[Trial, int, bool], Gain] = {}

    def excess(self, trial: Trial) -> str:
        """Return why a trial is too large or too slow for any ensemble, or an empty string if it is neither."""
        splits, folds = self.library.last_splits(trial), self.library.schedule.folds
        if self.library.size(trial, splits) * len(folds) / len(splits) > MOST_BYTES:
            return "too large for the model file"
        return self.latency.excess(trial, splits[0])

    def _blended(self, stage: int) -> np.ndarray | None:
        """Return the weighted mean of the members' scored values at a stage, or None if none has that stage."""
        if stage not in self._blends:
            library = self.library
            members = [each for each in self.weights if library.has_stage(each, stage)]
            if not members:
                return None
            scorer, splits = library.scorers[stage], library.schedule.stages[stage]
            columns = [scorer.scored_values(library.predictions(member, splits)) for member in members]
            self._blends[stage] = np.average(columns, axis=0, weights=[self.weights[each] for each in members])
        return self._blends[stage]

    def gain(self, trial: Trial, past_first_fold: bool = False) -> Gain | None:
        """Return what a trial would add to the members, on the rows of its last stage; None without members.

        With `past_first_fold`, the first fold's rows are left out if there are others. The trial was promoted
        for doing well on those rows, so they overstate its gain.
        """
        library, stage = self.library, trial.stages_done - 1
        scorer, splits = library.scorers[stage], library.schedule.stages[stage]
        blended = self._blended(stage)
        if blended is None:
            return None
        skips_first_fold = past_first_fold and len(splits) > 1
        key = (trial, stage, skips_first_fold)
        if key not in self._gains:
            newcomer = scorer.scored_values(library.predictions(trial, splits))
            rows = np.arange(len(newcomer))
            if scorer.untouched_rows is not None and any(map(has_features, [trial, *self.weights])):
                # Searched features look too good on the rows that they were found on.
                rows = scorer.untouched_rows
            if skips_first_fold:
                later = rows[rows >= len(library.schedule.splits[splits[0]][1])]
                rows = later if len(later) else rows
            own = scorer.target[rows], scorer.weights[rows], blended[rows], newcomer[rows]
            self._gains[key] = blend_gain(scorer.metric.surrogate, *own, scorer.units[rows])
        return self._gains[key]

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the members' mean prediction for these rows, or NaN for one that is never held out."""
        library, scored = self.library, self.library.schedule.scored_rows(self.library.schedule.folds)
        if not self.weights or not np.isin(rows, scored).any():
            return None
        own = [library.predictions(trial, library.last_splits(trial)) for trial in self.weights]
        by_row = np.full((max(scored.max(), rows.max()) + 1, own[0].shape[1]), np.nan)
        by_row[scored] = blend(own, np.array(list(self.weights.values())))
        return by_row[rows]

    def admit(self, trial: Trial) -> None:
        """Add an ended trial to the candidates and reweigh them, or to the reserve if it is unfinished."""
        library = self.library
        if not (library.is_finished(trial) or len(library.schedule.folds) == 1):
            self.reserve.append(trial)
            if len(self.reserve) > _MOST_IN_RESERVE:
                self._evict(max(self.reserve, key=self.first_fold_loss), self.reserve)
            return
        self.candidates.append(trial)
        if len(self.earliest) < _EARLIEST and not has_features(trial):
            self.earliest.append(library.predictions(trial, library.last_splits(trial)))
        self._reweigh([*self.weights, trial])
        if len(self.candidates) > _MOST_CANDIDATES:
            self._evict(least_needed(self.candidates, self.weights), self.candidates)

    def first_fold_loss(self, trial: Trial) -> float:
        return trial.result.stage_losses[self.library.first_fold_stage(trial)]

    def _evict(self, trial: Trial, shelf: list[Trial]) -> None:
        shelf.remove(trial)
        self.library.drop(trial)

    def _reweigh(self, trials: list[Trial]) -> None:
        """Run a quick selection among these trials, and forget the cached gains if the weights have changed."""
        scorer = self.library.scorers[-1]
        predictions = [self.library.predictions(trial, self.library.last_splits(trial)) for trial in trials]
        weights = surrogate_weights(scorer, predictions, _QUICK, 0, lambda: False)
        members = {trial: float(weight) for trial, weight in zip(trials, weights, strict=True) if weight}
        if members != self.weights:
            self.weights, self.loss = MappingProxyType(members), scorer.loss(blend(predictions, weights))
            self._blends.clear()
            self._gains.clear()
