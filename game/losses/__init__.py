"""Losses. Whatever depends on the kind of target, or on what is predicted of it, is a member of one."""

from game.losses.base import TINY, Loss, Scaling
from game.losses.classes import BinaryLogLoss, LogLoss
from game.losses.deviances import TweedieDeviance
from game.losses.numbers import SquaredError, SquaredLogError
from game.losses.quantiles import AbsoluteError, Pinball

__all__ = [
    "TINY",
    "AbsoluteError",
    "BinaryLogLoss",
    "LogLoss",
    "Loss",
    "Pinball",
    "Scaling",
    "SquaredError",
    "SquaredLogError",
    "TweedieDeviance",
    "log_loss",
    "plain_loss",
    "suited_loss",
]


def log_loss(classes: int) -> LogLoss:
    """Return the log loss of a target with this many classes."""
    return BinaryLogLoss() if classes == 2 else LogLoss(classes)


def plain_loss(classes: int) -> Loss:
    """Return log loss for a target with this many classes, or squared error if it has none."""
    return log_loss(classes) if classes else SquaredError()


def suited_loss(wanted: Loss | None, classes: int, lowest_target: float) -> Loss:
    """Return the wanted loss if it is defined for such a target, and otherwise the plain one.

    A node may give its member another target, such as residuals, which a Poisson deviance cannot score.
    """
    if wanted is None or not wanted.is_defined_for(classes, lowest_target):
        return plain_loss(classes)
    return wanted
