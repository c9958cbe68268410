"""Which of a member's fitted models the final model is made of."""

from collections.abc import Mapping, Sequence

import numpy as np

from automl.ensemble.ensemble import Ensemble
from automl.ensemble.final import FinalEnsemble
from automl.ensemble.selection import MOST_BYTES
from automl.model.model import Finish
from automl.search.extra_fits import ExtraFits
from automl.search.plan import SearchPlan
from evolution.trial import Trial


def members_splits(
    final: FinalEnsemble, ensemble: Ensemble, extra: ExtraFits, plan: SearchPlan
) -> tuple[Finish, Mapping[Trial, Sequence[int]]]:
    """Return how the members are finished, and the splits whose models each is the mean of."""
    library, folds = ensemble.library, {trial: final.splits[trial] for trial in final.weights}
    if plan.refits:  # One that was not refitted in time keeps its latest fold's model.
        return "refit", {trial: extra.finished(trial) or splits[:1] for trial, splits in folds.items()}
    on_all_rows = not any(len(scored) for _, scored in plan.extra_splits)
    refits = {trial: extra.finished(trial) * on_all_rows for trial in folds}
    offered = {trial: refits[trial] or [*splits, *extra.finished(trial)] for trial, splits in folds.items()}
    if ensemble.latency:
        return "thinned", ensemble.latency.thinned(offered, final.weights)
    counts, kept, turn = final.worthwhile_counts(library.scorers[final.stage]), {}, 0
    for trial, splits in offered.items():
        # Only all folds together have learned from every row, and so can stand beside refits.
        if refits[trial] and 1 < len(folds[trial]) <= counts[trial] - len(splits):
            splits = [*splits, *folds[trial]]
        kept[trial] = sorted(np.roll(splits, -turn)[: counts[trial]].tolist())
        turn += counts[trial]  # Members start at different folds.
    while sum(library.size(*each) for each in kept.items()) > MOST_BYTES and (
        several := [trial for trial in kept if len(kept[trial]) > 1]
    ):
        del kept[max(several, key=lambda trial: library.size(trial, kept[trial]))][0]
    if any(refits.values()):
        return "refit", kept
    return "folds" if len(library.schedule.stages[final.stage]) > 1 else "holdout", kept
