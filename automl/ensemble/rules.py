"""Whether a forecasting ensemble beats the simple forecasting rules by more than selection bias explains."""

from dataclasses import replace

import numpy as np

from automl.ensemble.final import FinalEnsemble
from automl.ensemble.library import Library
from evolution.forecasts import is_simple_rule
from game.anonymity import row_hashes
from game.dataset import Dataset

_LEAST_ERRORS = 2.5
"""The ensemble must beat the best simple forecasting rule by this many standard errors."""
_LEAST_UNITS = 16
"""With fewer pairs of series and fold than this, the rows are also cut into this many periods of time."""


def beats_the_rules(final: FinalEnsemble, library: Library, data: Dataset) -> bool:
    """Return whether the ensemble's loss is significantly below that of the best simple forecasting rule.

    The standard error is clustered by series and fold, whose rows err together, and by period too if series are
    few. The test matters after a jump that no model foresaw: all models are then about equal, and the one that
    wins by chance would learn the jump, in its refit, as a recurring pattern.
    """
    scorer, schedule = library.scorers[final.stage], library.schedule
    offered = zip(final.splits, final.library, strict=True)
    rules = [own for trial, own in offered if is_simple_rule(trial.template)]
    if not rules:
        return True
    ours, theirs = (
        scorer.metric.surrogate(scorer.target, scorer.scored_values(each).astype(float))
        for each in (final.predictions, min(rules, key=scorer.surrogate_loss))
    )
    splits = schedule.stages[final.stage]
    rows = schedule.scored_rows(splits)
    keys = [data.values[rows, place] for place, each in enumerate(data.columns) if each.names_series]
    keys.append(np.arange(len(splits)).repeat([len(schedule.splits[split][1]) for split in splits]))
    if len(np.unique(row_hashes(keys))) < _LEAST_UNITS and data.times is not None:
        keys.append(np.sort(data.times[rows]).searchsorted(data.times[rows]) * _LEAST_UNITS // len(rows))
    units = np.unique(row_hashes(keys), return_inverse=True)[1]
    gains = np.bincount(units, scorer.weights * (theirs - ours))
    shares = np.bincount(units, scorer.weights) / scorer.weights.sum()
    return bool(gains.sum() > _LEAST_ERRORS * np.linalg.norm(gains - shares * gains.sum()))


def with_even_folds(final: FinalEnsemble, library: Library) -> FinalEnsemble:
    """Select again with each fold's rows weighed by the inverse of its mean loss.

    Otherwise the fold of a jump or a turn, in which one rule happens to be less wrong, would decide alone.
    """
    scorer, schedule = library.scorers[final.stage], library.schedule
    sizes = [len(schedule.splits[split][1]) for split in schedule.stages[final.stage]]
    losses = np.mean(
        [scorer.metric.surrogate(scorer.target, scorer.scored_values(each)) for each in final.library], axis=0
    )
    fold_losses = np.bincount(np.arange(len(sizes)).repeat(sizes), losses) / sizes
    even = replace(
        scorer, weights=scorer.weights / (fold_losses / (fold_losses.max() or 1) + 1e-3).repeat(sizes)
    )
    return replace(final, choice=final.chooser.chosen(even, final.library, lambda: False))
