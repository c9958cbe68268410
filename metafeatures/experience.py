"""What is kept of one known table: figures, and never rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from game.losses import Loss, plain_loss


def loss_of(metafeatures: Mapping[str, float]) -> Loss:
    """Return the plain loss of the table that has these meta-features."""
    return plain_loss(round(metafeatures["classes"]))


@dataclass(frozen=True, eq=False)
class Experience:
    name: str
    family: str
    metafeatures: dict[str, float]
    optima: dict[str, dict[str, float]]
    """These are TPE's best values, by node and parameter."""
    winners: tuple[str, ...]
    """These templates carry most of the table's ensemble."""
    seconds: np.ndarray
    """One fit of each template of the pool took this long; NaN if it did not suit the table, or failed."""
    products: np.ndarray
    """These are the error products of the constant and the pool: on the rows that select, and on others."""
    rows: int
    """The pool learned from so many rows. The meta-features and the optima are those of a smaller sample."""
    has_codes: bool
    payoffs: dict[str, float] | None
    """Evolved features of each kind took away this share of a booster's loss; None if none were tried."""

    @property
    def kind(self) -> str:
        return loss_of(self.metafeatures).kind
