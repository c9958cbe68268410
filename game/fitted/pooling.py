"""Combines the cross-validation fold models of a template into one averaged model, without redundant parts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted, Step, T
from game.fitted.composite import Average, Layered, Piped, Tempered
from game.fitted.forest import Forest
from game.fitted.kernel import Neighbours
from game.fitted.packing import pack

_FORESTS_WORTH = 3
"""How many times one forest's number of trees is kept in all, when the folds' forests are pooled.

More trees add almost no accuracy.
"""
_FEWEST_TREES = 10


def pooled(folds: Sequence[Fitted]) -> Average:
    """Return the average of a template's fold models.

    If they share their preprocessing, forests are cut to fewer trees, and nearest-neighbour models are merged
    into one.
    """
    if forests := _after_one_step(folds, Forest):
        step, grown = forests
        most = math.ceil(_FORESTS_WORTH * max(len(each.roots) for each in grown) / len(grown))
        return Average.of([Piped(step, each.first(max(most, _FEWEST_TREES))) for each in grown])
    if voters := _after_one_step(folds, Neighbours):
        step, models = voters
        if len({each.holds_rows for each in models}) == 1:
            return Average.of([Piped(step, _of_all_rows(models))])
    return Average.of(folds)


def _after_one_step(models: Sequence[Fitted], kind: type[T]) -> tuple[Step, list[T]] | None:
    """Return the preprocessing step that all the models share, and the inner model of each.

    The result is None unless there are several models, each an equal step followed by a model of class `kind`.
    """
    piped = [each for each in models if isinstance(each, Piped)]
    inner = [each.model for each in piped if isinstance(each.model, kind)]
    if len(inner) == len(models) > 1 and len({repr(pack(each.step, {})) for each in piped}) == 1:
        return piped[0].step, list[T](inner)
    return None


def first_folds(ensemble: Fitted) -> Fitted:
    """Return an ensemble of pooled members with only the first fold model of each."""
    if isinstance(ensemble, Tempered | Rescaled):
        return replace(ensemble, model=first_folds(ensemble.model))
    if not isinstance(ensemble, Average | Layered):
        return ensemble
    firsts = (each.members[0] if isinstance(each, Average) else each for each in ensemble.members)
    return replace(ensemble, members=tuple(firsts))


def _of_all_rows(folds: Sequence[Neighbours]) -> Neighbours:
    """Merge the folds' nearest-neighbour models into one, over the union of their stored rows.

    A duplicate row is kept as often as any one fold has it. k grows in proportion to the rows, so that a
    neighbourhood keeps its size.
    """
    kept = Counter[tuple[bytes, float, float]]()
    for each in folds:
        contents = (row.tobytes() for row in each.rows)
        kept |= Counter(zip(contents, each.targets.tolist(), each.weights.tolist(), strict=True))
    rows, targets, weights = zip(*kept.elements(), strict=True)
    return replace(
        folds[0],
        rows=np.frombuffer(b"".join(rows), folds[0].rows.dtype).reshape(len(rows), -1),
        targets=np.array(targets),
        weights=np.array(weights),
        k=max(1, round(len(rows) * float(np.mean([each.k / len(each.rows) for each in folds])))),
        prior=np.mean([each.prior for each in folds], axis=0),
    )
