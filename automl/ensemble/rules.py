"""Whether a forecast is better than a simple rule by more than luck."""

import numpy as np

from automl.ensemble.final import FinalEnsemble
from automl.ensemble.library import Library
from evolution.portfolio import is_simple_rule
from game.anonymity import row_hashes
from game.dataset import Dataset

_LEAST_ERRORS = 2.5
_LEAST_UNITS = 16


def beats_the_rules(final: FinalEnsemble, library: Library, data: Dataset) -> bool:
    """The rows of one series in one fold err together, so they count once. Few series are cut into periods.

    A jump or a turn that no model foresaw makes all about equal, and then the best by luck would learn it, in
    its refit, as a thing that comes again.
    """
    scorer, schedule = library.scorers[final.stage], library.schedule
    offered = zip(final.splits, final.library, strict=True)
    if not (rules := [own for trial, own in offered if is_simple_rule(trial.template)]):
        return True
    ours, theirs = (
        scorer.metric.surrogate(scorer.target, scorer.deciding(each).astype(float))
        for each in (final.predictions, min(rules, key=scorer.surrogate_loss))
    )
    rows, folds = schedule.scored_rows(splits := schedule.stages[final.stage]), len(splits)
    keys = [data.values[rows, place] for place, each in enumerate(data.columns) if each.names_series]
    keys.append(np.arange(folds).repeat([len(schedule.splits[split][1]) for split in splits]))
    if len(np.unique(row_hashes(keys))) < _LEAST_UNITS and data.times is not None:
        keys.append(np.sort(data.times[rows]).searchsorted(data.times[rows]) * _LEAST_UNITS // len(rows))
    units = np.unique(row_hashes(keys), return_inverse=True)[1]
    gains = np.bincount(units, scorer.weights * (theirs - ours))
    shares = np.bincount(units, scorer.weights) / scorer.weights.sum()
    return bool(gains.sum() > _LEAST_ERRORS * np.linalg.norm(gains - shares * gains.sum()))
