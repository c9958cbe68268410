"""Fitted ensembles that choose among their members row by row, or let them vote."""

from functools import reduce

import numpy as np

from game.fitted.base import Fitted, Step, form
from game.fitted.kernel import Points, in_order_of_points
from game.program.operations import in_blocks, nearest_sums


def _first_largest(scores: np.ndarray) -> np.ndarray:
    """Return 1 in each row's first largest column, and 0 in the others."""
    return (scores.argmax(axis=1, keepdims=True) == np.arange(scores.shape[1])).astype(float)


@form("routed")
class Routed:
    """A mixture of experts: `gate` gives each member a weight for each row, and the predictions are blended."""

    gate: Step
    members: tuple[Fitted, ...]
    outputs: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        shares = self.gate.transform(values)
        parts = [
            np.where(shares[:, [place]] > 0, shares[:, [place]] * member.predict(values), 0.0)
            for place, member in enumerate(self.members)
        ]
        return reduce(np.add, parts)


@form("nearest_vote")
class NearestVote:
    """A gate for `Routed` that weights each member by its share of the votes of the k nearest stored points."""

    points: np.ndarray
    votes: np.ndarray
    k: int
    members: int
    holds_rows: bool

    def transform(self, values: np.ndarray) -> np.ndarray:
        ballots, points = np.eye(self.members)[self.votes], Points(self.points)

        def shares(rows: np.ndarray) -> np.ndarray:
            distances = in_order_of_points(points.squared_distances(rows))
            votes = nearest_sums(distances, self.k, ballots, by_distance=False, slack=0.0)
            return votes / votes.sum(axis=1, keepdims=True)

        return in_blocks(shares, values, len(self.points))


@form("referees")
class Referees:
    """A gate for `Routed` that gives each row to the member most likely to be right.

    Each member has a referee, which is a classifier that predicts whether that member is right.
    """

    referees: tuple[Fitted, ...]

    def transform(self, values: np.ndarray) -> np.ndarray:
        trust = np.hstack([referee.predict(values)[:, [1]] for referee in self.referees])
        # Nine decimals count, so that rounding does not decide between referees that agree.
        return _first_largest(np.floor(trust * 1e9 + 0.5))


@form("first_sure")
class FirstSure:
    """A cascade of classifiers: the first whose top probability reaches `threshold` predicts the row.

    If none reaches it, the most confident member does.
    """

    members: tuple[Fitted, ...]
    threshold: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        answers = self.members[0].predict(values)
        for member in self.members[1:]:
            offered, sureness = member.predict(values), answers.max(axis=1, keepdims=True)
            surer = np.where(offered.max(axis=1, keepdims=True) > sureness + 1e-9, offered, answers)
            answers = np.where(sureness < self.threshold, surer, answers)
        return answers


@form("hard_vote")
class HardVote:
    """A majority vote, in which a class's probability is the share of the members that predict it."""

    members: tuple[Fitted, ...]

    def predict(self, values: np.ndarray) -> np.ndarray:
        votes = (_first_largest(member.predict(values)) for member in self.members)
        return reduce(np.add, votes) / len(self.members)
