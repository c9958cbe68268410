"""The result of a search for formulas: the best one of each size, with its held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from game.dataset import Dataset
from game.expressions.expression import Expression


@dataclass(frozen=True, eq=False)
class Member:
    """One formula of the front."""

    scores: tuple[Expression, ...]
    """The whole right-hand side for each raw score, with rounded weights that were fitted on all rows."""
    link: str
    """How raw scores become predictions: `identity`, `log`, `log1p` or `logit`."""
    size: int
    loss: float
    """The mean of the dataset's loss, on rows that took no part in breeding or fitting what predicted them."""
    standard_error: float
    held_out: np.ndarray
    """The predictions behind that loss, for `Front.held_out_rows`."""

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

    @staticmethod
    def of(candidates: Sequence[Member], held_out_rows: np.ndarray, data: Dataset) -> "Front":
        """Return the front of some formulas, whose `held_out` predictions are for these rows of `data`."""
        held_out = HeldOut(data.per_exposure, held_out_rows)
        members: list[Member] = []
        for member in sorted(
            map(held_out.judged, candidates), key=lambda each: (each.reads_columns, each.size, each.loss)
        ):
            if not members or member.loss < members[-1].loss:
                members.append(member)
        best = members[-1]
        least = held_out.losses(best.held_out)

        def is_as_good(member: Member) -> bool:
            # Both are judged on the same rows, so their difference is usually far surer than either loss.
            paired = held_out.standard_error(held_out.losses(member.held_out) - least)
            return member.loss - best.loss <= min(paired, best.standard_error)

        return Front(tuple(members), next(filter(is_as_good, members), best), held_out_rows)

    def within(self, size: int) -> Member:
        """Return the best formula of at most this size, or the constant if there is none."""
        return next((each for each in reversed(self.members) if each.size <= size), self.members[0])


class HeldOut:
    """The rows on which formulas are judged."""

    def __init__(self, data: Dataset, rows: np.ndarray) -> None:
        self.rows = rows
        self._loss, self._target = data.loss, data.target[rows]
        self._shares = data.row_weights[rows] / data.row_weights[rows].sum()
        together = data.groups if data.groups is not None else data.entities
        self._clusters = np.unique(rows if together is None else together[rows], return_inverse=True)[1]

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return self._loss.per_row(self._target, predictions)

    def mean(self, losses: np.ndarray) -> float:
        return float(self._shares @ losses)

    def standard_error(self, losses: np.ndarray) -> float:
        """Return the standard error of the mean, in which the rows of a group count together."""
        sums = np.bincount(self._clusters, self._shares * (losses - self.mean(losses)))
        return float(np.sqrt(sums @ sums * len(sums) / max(1, len(sums) - 1)))

    def judged(self, member: Member) -> Member:
        """Return the member with the loss and the standard error of its held-out predictions."""
        losses = self.losses(member.held_out)
        return replace(member, loss=self.mean(losses), standard_error=self.standard_error(losses))
