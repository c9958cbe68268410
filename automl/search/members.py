"""Which of a member's fitted models the final model is made of."""

from collections.abc import Mapping, Sequence
from functools import partial

from automl.ensemble.allocation import model_counts
from automl.ensemble.ensemble import Ensemble
from automl.ensemble.final import FinalEnsemble
from automl.ensemble.library import Library
from automl.ensemble.selection import MOST_BYTES
from automl.model.model import Finish
from automl.search.extra_fits import ExtraFits
from automl.search.plan import SearchPlan
from evolution.trial import Trial


def members_splits(
    final: FinalEnsemble, ensemble: Ensemble, extra: ExtraFits, plan: SearchPlan
) -> tuple[Finish, Mapping[Trial, Sequence[int]]]:
    """Return whether the final model is made of refits or of fold models, and which each member averages.

    A model is identified by the number of the split that it was fitted on. Refits have the numbers after those
    of the folds.
    """
    library, latency = ensemble.library, ensemble.latency
    folds = {trial: list(final.splits[trial]) for trial in final.weights}
    if plan.refits:  # In time order, a member that was not refitted in time keeps its latest fold's model.
        return "refit", {trial: extra.finished(trial) or folds[trial][:1] for trial in folds}

    extra_fits_have_all_rows = not any(len(scored) for _, scored in plan.extra_splits)
    refits = {trial: extra.finished(trial) if extra_fits_have_all_rows else [] for trial in folds}
    offered = {}
    for turn, trial in enumerate(folds):
        # Members start at different folds, so that together they have learned from every row.
        splits = refits[trial] or _rotated(folds[trial] + extra.finished(trial), turn)
        if latency.is_limited:  # Selection counted on one model, so the cheapest has to come first.
            splits = sorted(splits, key=partial(latency.row_us, trial))
        if refits[trial] and len(folds[trial]) > 1:
            splits = splits + folds[trial]
        offered[trial] = splits

    costs = {trial: [latency.row_us(trial, split) for split in splits] for trial, splits in offered.items()}
    variances = final.variances(library.scorers[final.stage])
    kept = {}
    for trial, count in model_counts(variances, costs, final.chooser.price, latency.limit).items():
        if refits[trial] and count < len(offered[trial]):
            # Only all folds together have learned from every row, and so are as good as a refit.
            count = min(count, len(refits[trial]))
        kept[trial] = sorted(offered[trial][:count])
    _shrink_to_the_file_size(kept, library)

    if plan.max_latency_us:
        return "thinned", kept
    if any(refits.values()):
        return "refit", kept
    return "folds" if len(library.schedule.stages[final.stage]) > 1 else "holdout", kept


def _rotated(splits: list[int], steps: int) -> list[int]:
    first = steps % len(splits)
    return splits[first:] + splits[:first]


def _shrink_to_the_file_size(kept: dict[Trial, list[int]], library: Library) -> None:
    """Drop models from the largest members until the model file is small enough, or each has only one."""
    while sum(library.size(trial, splits) for trial, splits in kept.items()) > MOST_BYTES:
        with_several = [trial for trial in kept if len(kept[trial]) > 1]
        if not with_several:
            return
        largest = max(with_several, key=lambda trial: library.size(trial, kept[trial]))
        del kept[largest][0]
