"""A template's fold models as one model: their mean, less what they only repeat."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.fitted.base import Fitted, Step, T
from game.fitted.composite import Average, Layered, Piped, Tempered
from game.fitted.forest import Forest
from game.fitted.kernel import Neighbours
from game.fitted.packing import pack

_FORESTS_WORTH = 3
"""A forest is scored with its own number of trees, and more than a few times as many add next to nothing."""
_FEWEST_TREES = 10


def pooled(folds: Sequence[Fitted]) -> Average:
    if forests := _after_one_step(folds, Forest):
        step, grown = forests
        most = math.ceil(_FORESTS_WORTH * max(len(each.roots) for each in grown) / len(grown))
        return Average.of([Piped(step, each.first(max(most, _FEWEST_TREES))) for each in grown])
    if (voters := _after_one_step(folds, Neighbours)) and len({each.holds_rows for each in voters[1]}) == 1:
        return Average.of([Piped(voters[0], _of_all_rows(voters[1]))])
    return Average.of(folds)


def _after_one_step(models: Sequence[Fitted], kind: type[T]) -> tuple[Step, list[T]] | None:
    """Return the step and the models after it, if there are several, all of this kind and with equal steps."""
    piped = [each for each in models if isinstance(each, Piped)]
    inner = [each.model for each in piped if isinstance(each.model, kind)]
    if len(inner) == len(models) > 1 and len({repr(pack(each.step, {})) for each in piped}) == 1:
        return piped[0].step, list[T](inner)
    return None


def first_folds(ensemble: Fitted) -> Fitted:
    """Return an ensemble of pooled members with only the first fold model of each."""
    if isinstance(ensemble, Tempered):
        return replace(ensemble, model=first_folds(ensemble.model))
    if not isinstance(ensemble, Average | Layered):
        return ensemble
    firsts = (each.members[0] if isinstance(each, Average) else each for each in ensemble.members)
    return replace(ensemble, members=tuple(firsts))


def _of_all_rows(folds: Sequence[Neighbours]) -> Neighbours:
    """Join the folds' points, each as often as any one fold has it. k grows with them, to reach as far."""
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
