"""Ensembles in which members answer for different rows."""

import numpy as np

from game.fitted.base import Fitted, Step, form
from game.fitted.kernel import Points, in_blocks, nearest


@form("routed")
class Routed:
    """`gate` gives each row a share per member."""

    gate: Step
    members: tuple[Fitted, ...]
    outputs: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros((len(values), self.outputs))
        for member, shares in zip(self.members, self.gate.transform(values).T, strict=True):
            if len(rows := np.flatnonzero(shares)):
                total[rows] += shares[rows, None] * member.predict(values[rows])
        return total


@form("nearest_vote")
class NearestVote:
    """In this gate, each of the k nearest points votes for its member."""

    points: np.ndarray
    votes: np.ndarray
    k: int
    members: int
    holds_rows: bool

    def transform(self, values: np.ndarray) -> np.ndarray:
        ballots, points = np.eye(self.members)[self.votes], Points(self.points)
        width = max(len(self.points), self.k * self.members)
        return in_blocks(lambda rows: ballots[nearest(rows, points, self.k)].mean(axis=1), values, width)


@form("referees")
class Referees:
    """In this gate, all goes to the member whose referee is surest that it is right."""

    referees: tuple[Fitted, ...]

    def transform(self, values: np.ndarray) -> np.ndarray:
        trust = np.column_stack([referee.predict(values)[:, 1] for referee in self.referees])
        return np.eye(len(self.referees))[trust.round(9).argmax(axis=1)]


@form("first_sure")
class FirstSure:
    """The first member whose likeliest class reaches the threshold answers, or else the surest."""

    members: tuple[Fitted, ...]
    threshold: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        answers = self.members[0].predict(values).copy()
        for member in self.members[1:]:
            if len(rows := np.flatnonzero(answers.max(axis=1) < self.threshold)):
                offered = member.predict(values[rows])
                surer = offered.max(axis=1) > answers[rows].max(axis=1) + 1e-9
                answers[rows[surer]] = offered[surer]
        return answers


@form("hard_vote")
class HardVote:
    """A class's probability is the share of members that choose it."""

    members: tuple[Fitted, ...]

    def predict(self, values: np.ndarray) -> np.ndarray:
        answers = (member.predict(values) for member in self.members)
        return np.mean([np.eye(each.shape[1])[each.argmax(axis=1)] for each in answers], axis=0)
