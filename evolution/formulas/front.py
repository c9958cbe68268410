"""The result of a search for formulas: the best one of each size, with its held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolution.formulas.smoothing import falling
from game.dataset import Dataset
from game.expressions.expression import Expression

_MOST_EXCESS = 2.0
"""A loss of more than this multiple of a smaller formula's is not put down to luck, however unsure it is."""


@dataclass(frozen=True, eq=False)
class Member:
    """One formula of the front."""

    scores: tuple[Expression, ...]
    """The whole right-hand side for each raw score, with rounded weights that were fitted on all rows."""
    link: str
    """How raw scores become predictions: `identity`, `log`, `log1p` or `logit`."""
    size: int
    loss: float
    """The mean of the dataset's loss, on rows that took no part in breeding or fitting what predicted them.

    Under cross-validation, it is smoothed over the sizes.
    """
    standard_error: float
    held_out: np.ndarray
    """The predictions behind that loss, for `Front.held_out_rows`. They are NaN in a fold that was lost."""

    @property
    def reads_columns(self) -> bool:
        return any(score.columns or score.reads_related_tables for score in self.scores)


@dataclass(frozen=True, eq=False)
class Front:
    """The Pareto front of held-out loss and size."""

    members: tuple[Member, ...]
    """The formulas by rising size and falling loss. The first is the constant."""
    chosen: Member
    """The smallest formula whose loss is within one standard error of the best."""
    held_out_rows: np.ndarray
    is_cross_validated: bool

    @staticmethod
    def of(
        candidates: Sequence[Member], held_out_rows: np.ndarray, data: Dataset, is_cross_validated: bool = False
    ) -> "Front":
        """Return the front of some formulas, whose `held_out` predictions are for these rows of `data`."""
        candidates = _on_common_rows(candidates)
        held_out = HeldOut(data.per_exposure, held_out_rows, _is_predicted(candidates[0]))
        ordered = sorted(
            map(held_out.judged, candidates), key=lambda each: (each.reads_columns, each.size, each.loss)
        )
        members: list[Member] = []
        for member in _smoothed(ordered, held_out) if is_cross_validated else ordered:
            if not members or member.loss < members[-1].loss:
                members.append(member)
        best = members[-1]

        def is_as_good(member: Member) -> bool:
            return member.loss - best.loss <= min(held_out.paired_error(member, best), best.standard_error)

        return Front(tuple(members), next(filter(is_as_good, members), best), held_out_rows, is_cross_validated)


def _smoothed(ordered: list[Member], held_out: "HeldOut") -> list[Member]:
    """Return the constant, and with smoothed losses each formula that no smaller one clearly beats."""
    constant, *others = ordered
    kept: list[Member] = []
    for member in others:
        lowest = min([constant, *kept], key=lambda each: each.loss)
        may_be_unlucky = (
            member.loss <= lowest.loss + held_out.paired_error(member, lowest)
            and member.loss <= _MOST_EXCESS * lowest.loss
        )
        # Two formulas that stand on the same predictions cannot be told apart, so the smaller is enough.
        is_new = not kept or (member.size > kept[-1].size and member.loss != kept[-1].loss)
        if member.reads_columns and member.loss < constant.loss and may_be_unlucky and is_new:
            kept.append(member)
    losses = falling([each.loss for each in kept]).tolist()
    return [constant, *(replace(each, loss=loss) for each, loss in zip(kept, losses, strict=True))]


def _is_predicted(member: Member) -> np.ndarray:
    return ~np.isnan(member.held_out).any(axis=1)


def _on_common_rows(candidates: Sequence[Member]) -> list[Member]:
    """Return the candidates with predictions only for the rows that all of them have, so that they compare.

    A candidate that shares no row with the earlier ones is left out.
    """
    is_common = np.ones(len(candidates[0].held_out), dtype=bool)
    kept = []
    for candidate in candidates:
        is_shared = is_common & _is_predicted(candidate)
        if is_shared.any():
            is_common = is_shared
            kept.append(candidate)
    if is_common.all():
        return kept
    return [replace(each, held_out=np.where(is_common[:, None], each.held_out, np.nan)) for each in kept]


class HeldOut:
    """Judges predictions for some rows of a table, on those of the rows that a mask selects."""

    def __init__(self, data: Dataset, rows: np.ndarray, is_judged: np.ndarray) -> None:
        self._is_judged = is_judged
        rows = rows[is_judged]
        self._loss, self._target = data.loss, data.target[rows]
        self._shares = data.row_weights[rows] / data.row_weights[rows].sum()
        together = data.groups if data.groups is not None else data.entities
        self._clusters = np.unique(rows if together is None else together[rows], return_inverse=True)[1]

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return self._loss.per_row(self._target, predictions[self._is_judged])

    def mean(self, losses: np.ndarray) -> float:
        return float(self._shares @ losses)

    def standard_error(self, losses: np.ndarray) -> float:
        """Return the standard error of the mean, in which the rows of a group count together."""
        sums = np.bincount(self._clusters, self._shares * (losses - self.mean(losses)))
        return float(np.sqrt(sums @ sums * len(sums) / max(1, len(sums) - 1)))

    def paired_error(self, one: Member, other: Member) -> float:
        """Return the standard error of a difference in loss. It is usually far surer than either loss."""
        return self.standard_error(self.losses(one.held_out) - self.losses(other.held_out))

    def judged(self, member: Member) -> Member:
        """Return the member with the loss and the standard error of its held-out predictions."""
        losses = self.losses(member.held_out)
        return replace(member, loss=self.mean(losses), standard_error=self.standard_error(losses))
